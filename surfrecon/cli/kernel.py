"""The value of `--kernel`."""

import importlib.util
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import TYPE_CHECKING

from surfrecon.errors import InputError

if TYPE_CHECKING:
    from surfrecon.kernels import Kernel


def kernel_files(text: str | None) -> list[Path]:
    """The file that `text` names, in a list, or nothing."""
    file = (text or "").rpartition(":")[0]
    return [Path(file)] if file.lower().endswith(".py") else []


def kernel_module(path: Path) -> str:
    """The name under which a file is run: not its bare name, which could hide a library."""
    return f"surfrecon_kernel_{path.stem.replace('.', '_')}"


def load_kernel(text: str | None) -> "Kernel | None":
    """The kernel named by an expression of built-ins, or by `file.py:expression`."""
    if text is None:
        return None
    if files := kernel_files(text):
        return _from_file(files[0], text.rpartition(":")[2])
    if text.lower().endswith(".py"):
        raise InputError(f"--kernel needs the kernel's name after the file, as in {text}:NAME")
    from surfrecon.kernels.parse import parse_kernel

    return parse_kernel(text)


def _from_file(path: Path, name: str) -> "Kernel":
    from surfrecon.kernels import Kernel
    from surfrecon.kernels.distance import Family
    from surfrecon.kernels.parse import parse_kernel

    def makes_kernel(value: object) -> bool:
        return isinstance(value, Family) or (isinstance(value, type) and issubclass(value, Kernel))

    if not path.is_file():
        raise InputError(f"{path}: no such file")
    module_name = kernel_module(path)
    loader = SourceFileLoader(module_name, str(path.resolve()))
    spec = importlib.util.spec_from_loader(module_name, loader)
    assert spec is not None
    # numba's cache and pickle look a function's module up by name.
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
        if not name.isidentifier():
            own = {
                k: v for k, v in vars(module).items() if isinstance(v, Kernel) or makes_kernel(v)
            }
            return parse_kernel(name, own)
        if not hasattr(module, name):
            raise InputError(f"it defines no {name!r}")
        kernel = getattr(module, name)
        if makes_kernel(kernel):
            kernel = kernel()
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == loader.path
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{place}: {cause}") from error
    if not isinstance(kernel, Kernel):
        raise InputError(
            f"{path}: {name} is a {type(kernel).__name__}, not a kernel; "
            "make one with surfrecon.kernels.radial"
        )
    return kernel
