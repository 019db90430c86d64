"""Load the compiler quickly: on a small cloud that takes longer than the work."""

import gc
import sys
from importlib import import_module


def load_numba() -> None:
    """Import numba without the garbage collector's passes over its many lasting objects."""
    if "numba" in sys.modules:
        return
    gc.disable()
    try:
        import_module("numba.np.arraymath")
    finally:
        gc.freeze()
        gc.enable()
