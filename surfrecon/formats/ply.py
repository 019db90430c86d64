"""Points from PLY, as text or binary of either byte order."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from surfrecon.formats.colors import unpack
from surfrecon.formats.ply_body import Rows, check_size, read_rows
from surfrecon.formats.ply_header import read_header
from surfrecon.formats.scan import Scan, assemble, side_by_side

# Gaussian splats store colour as the coefficient of the constant spherical harmonic, 1/(2√π).
_HARMONIC = 0.5 / np.sqrt(np.pi)
_SPLAT = ("f_dc_0", "f_dc_1", "f_dc_2")


def read(path: Path, chunk: int | None = None) -> Iterator[Scan]:
    """Yield the vertices, whole or `chunk` at a time."""
    with path.open("rb") as file:
        header = read_header(file)
        for rows in read_rows(file, header, [header.vertices.name], chunk):
            yield vertex_scan(rows)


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
