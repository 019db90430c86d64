"""Points from PLY, as text or binary of either byte order."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from surfrecon.formats.colors import unpack
from surfrecon.formats.ply_body import Rows, check_size, read_rows
from surfrecon.formats.ply_header import Header, read_header
from surfrecon.formats.scan import Scan, assemble, side_by_side

# Gaussian splats store colour as the coefficient of the constant spherical harmonic, 1/(2√π).
_HARMONIC = 0.5 / np.sqrt(np.pi)
_SPLAT = ("f_dc_0", "f_dc_1", "f_dc_2")


def read(path: Path, chunk: int | None = None) -> Iterator[Scan]:
    """Yield the vertices, whole or `chunk` at a time."""
    with path.open("rb") as file:
        header = read_header(file)
        name, crs, remark = header.vertices.name, _crs(header), _surplus(file, header)
        for rows in read_rows(file, header, [name], chunk):
            yield replace(vertex_scan(rows), crs=crs, remark=remark)


def count(path: Path) -> int | None:
    """Return the vertex count of a binary file, or None for text."""
    with path.open("rb") as file:
        header = read_header(file)
        if header.is_text:
            return None
        check_size(file, header)
        return header.vertices.count


def vertex_scan(rows: Rows) -> Scan:
    """Return the scan that rows of vertices hold."""
    columns = rows.columns
    scan = assemble(columns)
    if scan.colors is not None:
        return scan
    if columns.keys() >= set(_SPLAT):
        shades = 0.5 + _HARMONIC * side_by_side([columns[name] for name in _SPLAT])
        return replace(scan, colors=shades.clip(0, 1))
    packed = columns.get("rgb", columns.get("rgba"))
    return scan if packed is None or packed.itemsize < 4 else replace(scan, colors=unpack(packed))


def _crs(header: Header) -> str | None:
    """Return the system that surfrecon's comments name, unless the points were moved out of it."""
    if any(line.startswith(("origin ", "scale ")) for line in header.comments):
        return None
    # A long value goes on in further comments of the same name.
    return "".join(line[4:] for line in header.comments if line.startswith("crs ")).strip() or None


def _surplus(file: BinaryIO, header: Header) -> str | None:
    """Remark on bytes that the header does not explain, beyond a closing line end."""
    properties = [p for element in header.elements if element.count for p in element.properties]
    if header.is_text or any(p.length is not None for p in properties):
        return None
    if (spare := check_size(file, header)) <= 2:
        return None
    return (
        f"it has {spare:,} bytes more than its header declares, so points may be missing or "
        "misread; a transfer in text mode does that"
    )
