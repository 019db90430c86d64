"""Load the compiler quickly: on a small cloud that takes longer than the work."""

import gc
import sys
from importlib import import_module


def load_numba() -> None:
    """Import numba without SciPy and without the garbage collector's passes over its tables.

    numba imports `scipy.linalg` only to see whether `np.convolve` can use BLAS. Whatever needs
    SciPy later, in numba too, imports it then.
    """
    if "numba" in sys.modules or "scipy" in sys.modules:
        return
    sys.modules["scipy"] = None  # type: ignore[assignment]
    gc.disable()
    try:
        import_module("numba.np.arraymath")
    finally:
        del sys.modules["scipy"]
        gc.freeze()
        gc.enable()
