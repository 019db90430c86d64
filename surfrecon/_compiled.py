"""The one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering lets sums use vector instructions. NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}


def cached(compiler: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    """Apply a numba decorator with its disk cache, or without where no folder is writable."""
    try:
        return compiler(cache=True, **options)(function)
    except RuntimeError:
        return compiler(**options)(function)


def jit(function: Function, **options: Any) -> Function:
    """Compile `function` on first use. It runs without the GIL."""
    return cached(numba.njit, function, nogil=True, no_cfunc_wrapper=True, **OPTIONS, **options)


def bare(function: Function) -> Function:
    """`jit` for a loop that makes no array: without reference counts, which threads contend for."""
    return jit(function, _nrt=False)


def inner(function: Function) -> Function:
    """Mark a helper that only compiled loops call, and that makes no array. It is inlined."""
    hidden = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    compiler: Callable[..., Any] = numba.njit
    return compiler(forceinline=True, **hidden, **OPTIONS)(function)
