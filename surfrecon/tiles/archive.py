"""Arrays in a file from which only the pages that are touched come into memory. No pickle.

The arrays come first, then a JSON description of the value, then where that starts, and
last a mark by which a file that was cut short is known.
"""

import io
import json
import mmap
import sys
from pathlib import Path
from typing import Any

import numpy as np

from surfrecon.formats.atomic import errors_naming, replacing

_ALIGNMENT = 64
END = b"complete"


def save(path: Path, value: Any) -> None:
    """Write arrays and plain values, nested in lists and named tuples, whole or not at all."""
    with replacing(path) as file:

        def described(item: Any) -> Any:
            if isinstance(item, np.ndarray):
                file.write(bytes(-file.tell() % _ALIGNMENT))
                place = [item.shape, item.dtype.str, file.tell()]
                file.write(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
                return {"array": place}
            if isinstance(item, tuple):
                kind = [type(item).__module__, type(item).__name__]
                return {"tuple": kind, "fields": [described(part) for part in item]}
            if isinstance(item, list):
                return [described(part) for part in item]
            return {"value": item.item() if isinstance(item, np.generic) else item}

        text = json.dumps(described(value)).encode()
        file.write(text + file.tell().to_bytes(8, "little") + END)


def append(path: Path, content: np.ndarray | bytes) -> None:
    """Add bytes, or an array in NumPy's format, to the end of a file."""
    if isinstance(content, np.ndarray):
        # Straight into the file, NumPy would report a full disk as a mere count of items.
        np.save(buffer := io.BytesIO(), content)
        content = buffer.getvalue()
    with errors_naming(path), path.open("ab") as file:
        file.write(content)


def is_complete(path: Path) -> bool:
    """Whether a file ends as it was written."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(END), 0))
        return file.read() == END


def load(path: Path) -> Any:
    """The value that was saved.

    The file stays mapped for as long as any of its arrays is held, and Windows cannot delete it
    until then. Use `read` for a value that is held to the end of the run.
    """
    with path.open("rb") as file:
        # Compiled loops would compile again for arrays that cannot be written to.
        return _value(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


def read(path: Path) -> Any:
    """The value that was saved, all of it in memory."""
    return _value(bytearray(path.read_bytes()))


def _value(content: mmap.mmap | bytearray) -> Any:
    stop = -8 - len(END)
    description = json.loads(content[int.from_bytes(content[stop : stop + 8], "little") : stop])
    return _built(description, content)


def _built(item: Any, content: mmap.mmap | bytearray) -> Any:
    # Not a closure: one that calls itself is a cycle, which would keep the file in memory.
    if isinstance(item, list):
        return [_built(part, content) for part in item]
    if "array" in item:
        shape, dtype, offset = item["array"]
        return np.ndarray(shape, dtype, content, offset)
    if "tuple" in item:
        module, name = item["tuple"]
        # Only a named tuple has `_make`, so a file cannot have anything else called.
        return getattr(sys.modules[module], name)._make(_built(item["fields"], content))
    return item["value"]
