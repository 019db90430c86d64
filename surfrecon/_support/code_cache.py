"""numba's disk cache of machine code, made safe against damaged files and full disks, and quick.

numba trusts what it finds there. A file that a crash or a power cut has damaged would end every
later run with an error, or with a fault in the machine code itself. So each file ends in a
checksum, and one that fails it counts as absent: the loop is compiled and saved again.

numba also loads a loop as if more were about to be compiled. It imports all that it can compile,
with SciPy's BLAS, and parses the loop's LLVM code for callers to inline. That takes longer than a
small job, so here it waits until something is compiled.
"""

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba.cpython.hashing  # noqa: F401  (cached code that hashes text links to its symbols)
from llvmlite import binding as llvm
from numba.core.caching import (
    CompileResultCacheImpl,
    FunctionCache,
    IndexDataCacheFile,
    NullCache,
)
from numba.core.environment import Environment
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature


def code_cache(function: Callable[..., Any]) -> Any:
    """The cache of `function`, or one that keeps nothing if no folder is writable."""
    try:
        return _Cache(function)
    except RuntimeError:
        return NullCache()


class _Contents(CompileResultCacheImpl):
    """What is saved of a compiled loop, and how it is brought back."""

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        *payload, environments = super().reduce(compiled)
        return *payload, tuple(map(_without_globals, environments))

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        (name, kind, (machine_code, bitcode)), function, *rest = payload
        # numba would read these names from the bitcode.
        entries = function.llvm_cpython_wrapper_name, function.llvm_cfunc_wrapper_name
        target_context.codegen()._engine._defined_symbols.update(entries)
        library = name, kind, (machine_code, _empty_bitcode())
        compiled = super().rebuild(target_context, (library, function, *rest))
        compiled.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, bitcode))
        return compiled


def _without_globals(environment: Any) -> Any:
    """The constants of a function that a loop calls, under a module that is always imported.

    Unpickling would import the function's own module for its globals, which machine code never
    looks at.
    """
    twin: Any = Environment({"__name__": "numba"})
    twin.consts[:], twin.env_name = environment.consts, environment.env_name
    return twin


@cache
def _empty_bitcode() -> bytes:
    return llvm.parse_assembly("").as_bitcode()


class _Cache(FunctionCache):
    _impl_class = _Contents

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        # Cached code may name a user's module that is not importable here. On Windows, another
        # process may be replacing the file.
        with suppress(ImportError, PermissionError):
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # The run can go on without saving its code.
            super().save_overload(sig, data)


class _CheckedFiles(IndexDataCacheFile):
    """The files are pickles, whose reader stops before the checksum."""

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(filepath) as file:
            file.write(content.getvalue() + _checksum(content.getvalue()))

    def load(self, key: Any) -> Any:
        # Two processes that save a loop for different types at once can both pick the same file.
        data = super().load(key)
        return data if data and data[3].args == normalize_signature(key[0])[0] else None

    def _load_index(self) -> dict[Any, str]:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None


def _checksum(content: bytes) -> bytes:
    return b"crc:%08x" % zlib.crc32(content)


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return content.endswith(_checksum(content[: -len(_checksum(b""))]))
