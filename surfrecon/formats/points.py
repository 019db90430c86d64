"""The points of a file in any format."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from surfrecon.formats import (
    colmap,
    e57,
    las,
    meshes,
    npy,
    obj,
    pcd,
    ply,
    ptx,
    sog,
    splat,
    spz,
    xyz,
)
from surfrecon.formats.colors import full_scale, to_bytes
from surfrecon.formats.fields import FieldChoice
from surfrecon.formats.files import identify, unpacked
from surfrecon.formats.rounding import float32_damage
from surfrecon.formats.scan import Scan
from surfrecon.formats.splats import shape_of

_STREAMING = {"ply": ply, "las": las}
_WHOLE = {"ptx": ptx, "obj": obj, "pcd": pcd, "npy": npy, "colmap": colmap} | dict.fromkeys(
    ("stl", "glb", "off", "3mf"), meshes
)
_WHOLE |= {"spz": spz, "sog": sog, "splat": splat}


def count_rows(path: Path) -> int | None:
    """Return the rows that the header declares, or None if the file does not stream."""
    reader = _STREAMING.get(identify(path))
    return None if reader is None else reader.count(path)


def read_scans(
    path: Path, chunk: int | None, columns: dict[str, int] | None, wanted: FieldChoice
) -> Iterator[Scan]:
    """Yield the parts of a file with uint8 colours, all on one scale, and each remark once."""
    with unpacked(path) as plain:
        yield from _on_one_scale(plain, chunk, columns, wanted)


def _on_one_scale(
    path: Path, chunk: int | None, columns: dict[str, int] | None, wanted: FieldChoice
) -> Iterator[Scan]:
    kept = None if chunk else list(_parts(path, None, columns, wanted))
    scale = 0
    for scan in _parts(path, chunk, columns, wanted) if kept is None else kept:
        scale = max(scale, full_scale(scan.colors))
        # A stream looks ahead only until the scale can grow no more.
        if chunk and (
            scan.colors is None or scale >= (255 if scan.colors.itemsize == 1 else 65535)
        ):
            break
    has_remarked = False
    for scan in _parts(path, chunk, columns, wanted) if kept is None else kept:
        remark = None if has_remarked else _remark(scan)
        has_remarked |= remark is not None
        yield replace(scan, colors=to_bytes(scan.colors, scale), remark=remark)


def _remark(scan: Scan) -> str | None:
    remarks = scan.remark, float32_damage(scan.points)
    return "; also, ".join(filter(None, remarks)) or None


def _parts(
    path: Path, chunk: int | None, columns: dict[str, int] | None, wanted: FieldChoice
) -> Iterator[Scan]:
    match identify(path):
        case "ply":
            parts = ply.read(path, chunk)
        case "las":
            parts = las.read(path, chunk, wanted)
        case "e57":
            parts = e57.read(path, wanted)
        case "xyz":
            parts = xyz.read(path, columns, wanted)
        case name:
            parts = _WHOLE[name].read(path)
    while True:
        # Any bits may stand in a file's floats; what is not finite is dropped later.
        with np.errstate(all="ignore"):
            scan = next(parts, None)
        if scan is None:
            return
        # The colour of splats depends on their shapes, so those are kept even if not asked for.
        yield replace(scan, fields=wanted.take(scan.fields, scan.classes) | shape_of(scan.fields))
