"""The points of a file in any format."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from surfrecon.formats import e57, las, meshes, obj, pcd, ply, ptx, xyz
from surfrecon.formats.colors import full_scale, to_bytes
from surfrecon.formats.files import identify
from surfrecon.formats.rounding import float32_damage
from surfrecon.formats.scan import Scan

_STREAMING = {"ply": ply, "las": las}
_WHOLE = {"ptx": ptx, "obj": obj, "pcd": pcd, "e57": e57} | dict.fromkeys(
    ("stl", "glb", "off"), meshes
)


def count_rows(path: Path) -> int | None:
    """Return the rows that the header declares, or None if the file does not stream."""
    reader = _STREAMING.get(identify(path))
    return None if reader is None else reader.count(path)


def read_scans(path: Path, chunk: int | None, columns: dict[str, int] | None) -> Iterator[Scan]:
    """Yield the parts of a file with uint8 colours, all on one scale, and each remark once."""
    kept = None if chunk else list(_parts(path, None, columns))
    scale = 0
    for scan in _parts(path, chunk, columns) if kept is None else kept:
        scale = max(scale, full_scale(scan.colors))
        # A stream looks ahead only until the scale can grow no more.
        if chunk and (
            scan.colors is None or scale >= (255 if scan.colors.itemsize == 1 else 65535)
        ):
            break
    has_remarked = False
    for scan in _parts(path, chunk, columns) if kept is None else kept:
        remarks = [] if has_remarked else [scan.remark, float32_damage(scan.points)]
        remark = "; also, ".join(filter(None, remarks)) or None
        has_remarked |= remark is not None
        yield replace(scan, colors=to_bytes(scan.colors, scale), remark=remark)


def _parts(path: Path, chunk: int | None, columns: dict[str, int] | None) -> Iterator[Scan]:
    name = identify(path)
    if name in _STREAMING:
        parts = _STREAMING[name].read(path, chunk)
    else:
        parts = xyz.read(path, columns) if name == "xyz" else _WHOLE[name].read(path)
    while True:
        # Any bits may stand in a file's floats; what is not finite is dropped later.
        with np.errstate(all="ignore"):
            scan = next(parts, None)
        if scan is None:
            return
        yield scan
