"""The sparse points of a COLMAP model: points3D.txt and points3D.bin.

Each point has a number, a position, a colour and an error, and then a track of any length: the
images that saw it.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.scan import Scan

COLUMNS = {"x": 1, "y": 2, "z": 3, "r": 4, "g": 5, "b": 6, "error": 7}
_POINT = np.dtype([("id", "<u8"), ("xyz", "<f8", 3), ("rgb", "u1", 3), ("error", "<f8")])
_COUNT = struct.Struct("<Q")
_TRACK_ENTRY = 8  # bytes: an image's number, and the point's number in it
_ROW = r"(?m)^(\d+(?: \S+){3}(?: \d+){3} \S+)(?: -?\d+ -?\d+)* ?$"


def without_tracks(text: str, path: Path) -> str | None:
    """The text as a table of `COLUMNS`, or None unless its header or its name says COLMAP."""
    head = text[:4096]
    named = path.stem.lower() == "points3d" and re.search(_ROW, head)
    return re.sub(_ROW, r"\1", text) if named or "POINT3D_ID, X, Y, Z, R, G, B" in head else None


def read(path: Path) -> Iterator[Scan]:
    """Yield the points of the binary file."""
    data, rows, at = path.read_bytes(), [], _COUNT.size
    try:
        for _ in range(*_COUNT.unpack_from(data)):
            rows.append(data[at : (at := at + _POINT.itemsize)])
            at += _COUNT.size + _TRACK_ENTRY * _COUNT.unpack_from(data, at)[0]
    except (struct.error, OverflowError):
        at = -1
    if at != len(data):
        raise InputError("truncated or not COLMAP's: its points do not end where the file does")
    points = np.frombuffer(bytearray().join(rows), _POINT)
    yield Scan(points["xyz"], colors=points["rgb"], fields={"error": points["error"]})
