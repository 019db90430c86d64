"""Load modules quickly: on a small cloud that takes longer than the work."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def load(module: str) -> ModuleType:
    """Import `module` without the garbage collector's passes over its many lasting objects.

    They are spared all later passes too, such as those that end the process.
    """
    if module in sys.modules:
        return sys.modules[module]
    gc.disable()
    try:
        return import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def collect_seldom() -> None:
    """For a process that compiles, in which the collector would else take a tenth of the time."""
    gc.set_threshold(20_000)
