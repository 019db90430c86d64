"""Optional dependencies."""

from importlib import import_module
from types import ModuleType

from surfrecon.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise InputError with the command that installs its `extra`."""
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        absent = error.name if isinstance(error, ModuleNotFoundError) else None
        if absent and f"{module}.".startswith(f"{absent}."):
            state = "is not installed"
        else:
            # Open3D without libGL, for one: installing it again would not help.
            state = f"failed to load ({error}). Supply what it lacks"
        raise InputError(
            f'this needs {module}, which {state}. To install it: pip install "surfrecon[{extra}]"'
        ) from error
