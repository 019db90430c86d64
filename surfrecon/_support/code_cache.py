"""numba's disk cache of machine code, made safe against damaged files and full disks.

numba trusts what it finds there. A file that a crash or a power cut has damaged would end every
later run with an error, or with a fault in the machine code itself. So each file ends in a
checksum, and one that fails it counts as absent: the loop is compiled and saved again.
"""

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache


def code_cache(function: Callable[..., Any]) -> Any:
    """The cache of `function`, or one that keeps nothing if no folder is writable."""
    try:
        return _Cache(function)
    except RuntimeError:
        return NullCache()


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Cached code may name a user's module that is not importable here.
        with suppress(ImportError):
            return super().load_overload(sig, target_context)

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
