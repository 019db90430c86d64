"""The one way in which loops are compiled."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numba.core.types import unliteral
from numba.extending import is_jitted

from surfrecon._support.code_cache import code_cache
from surfrecon._support.compiler import QuickCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering lets sums use vector instructions. NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}


def jit(function: Function, **options: Any) -> Function:
    """Compile `function` on first use. It runs without the GIL."""
    # numba files a cached loop under its name, and watches only the loop's own file. A name that
    # holds a digest of all that can be inlined makes a change anywhere else count too.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    compiler: Callable[..., Any] = numba.njit
    options |= OPTIONS | {"nogil": True, "no_cfunc_wrapper": True}
    loop = compiler(pipeline_class=QuickCompiler, **options)(function)
    loop._cache = code_cache(function)
    return loop


def uncounted(function: Function) -> Function:
    """`jit` for a loop that makes no array: without reference counts, which threads contend for."""
    return jit(function, _nrt=False)


def inner(function: Function) -> Function:
    """Mark a helper that only compiled loops call, and that makes no array. It is inlined."""
    hidden = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    compiler: Callable[..., Any] = numba.njit
    helper = compiler(pipeline_class=QuickCompiler, forceinline=True, **hidden, **OPTIONS)(function)
    # numba would compile it anew for each constant that it is given, such as a counter's first 0.
    typed = helper.get_call_template
    helper.get_call_template = lambda kinds, named: typed(tuple(map(unliteral, kinds)), named)
    return helper


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile `function` now, as a C function. Its name must hold a digest of what it inlines."""
    compiled: Any = CFunc(function, (signature.args, signature.return_type), {}, dict(OPTIONS))
    compiled._cache = code_cache(function)
    compiled.compile()
    return compiled


@cache
def _digest(module: str) -> str:
    """A hash of this file, of `module`, and of all that its compiled code can take from others.

    A module with loops is hashed at its first one, by when it has made all its imports.
    """
    parts = [Path(__file__).read_bytes(), *_inlinable(module)]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


def _inlinable(module: str) -> Iterator[bytes]:
    """A module's source, its constants, and the digests of the modules that it compiles from."""
    names = vars(sys.modules[module])
    yield Path(names["__file__"]).read_bytes()
    for name, value in names.items():
        home = getattr(value, "__module__", module)
        intrinsic = type(value).__name__ == "_Intrinsic"
        if is_jitted(value) or intrinsic or hasattr(value, "_fields"):
            if home != module:
                yield _digest(home).encode()
        elif name.isupper() and isinstance(value, int | float | tuple | np.ndarray):
            yield value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
