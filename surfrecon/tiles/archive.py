"""Arrays in a file from which only the pages that are touched come into memory. No pickle.

The arrays come first, then a JSON description of the value, then where that starts.
"""

import json
import mmap
from pathlib import Path
from typing import Any

import numpy as np

from surfrecon.formats.atomic import replacing

_ALIGNMENT = 64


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
                return {"tuple": type(item).__name__, "fields": [described(part) for part in item]}
            if isinstance(item, list):
                return [described(part) for part in item]
            return {"value": item.item() if isinstance(item, np.generic) else item}

        text = json.dumps(described(value)).encode()
        file.write(text + file.tell().to_bytes(8, "little"))


def load(path: Path, *kinds: type) -> Any:
    """The value that was saved, whose named tuples are of `kinds`.

    The file stays mapped for as long as any of its arrays is held.
    """
    with path.open("rb") as file:
        # Compiled loops would compile again for arrays that cannot be written to.
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    description = json.loads(content[int.from_bytes(content[-8:], "little") : -8])
    return _built(description, content, {kind.__name__: kind for kind in kinds})


def _built(item: Any, content: mmap.mmap, kinds: dict[str, type]) -> Any:
    # Not a closure: one that calls itself is a cycle, which would keep the file in memory.
    if isinstance(item, list):
        return [_built(part, content, kinds) for part in item]
    if "array" in item:
        shape, dtype, offset = item["array"]
        return np.ndarray(shape, dtype, content, offset)
    if "tuple" in item:
        return kinds[item["tuple"]](*_built(item["fields"], content, kinds))
    return item["value"]
