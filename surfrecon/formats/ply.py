"""Points from PLY, as text or binary of either byte order."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from surfrecon.formats.colors import with_packed_colors
from surfrecon.formats.fields import as_declared
from surfrecon.formats.ply_body import Rows, check_size, read_rows
from surfrecon.formats.ply_header import Header, read_header
from surfrecon.formats.scan import Scan, assemble
from surfrecon.formats.splats import shape_of, unpack_splats, with_splats


def read(path: Path, chunk: int | None = None) -> Iterator[Scan]:
    """Yield the vertices, whole or `chunk` at a time."""
    with path.open("rb") as file:
        header = read_header(file)
        name, crs, remark = header.vertices.name, _crs(header), _surplus(file, header)
        is_packed = any(p.name == "packed_position" for p in header.vertices.properties)
        ranges, done = _splat_ranges(file, header) if is_packed else {}, 0
        for rows in read_rows(file, header, [name], chunk):
            scan = unpack_splats(rows.columns, ranges, done) if is_packed else vertex_scan(rows)
            done += len(scan.points)
            yield replace(scan, crs=crs, remark=remark)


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
    scan = with_packed_colors(with_splats(assemble(rows.columns), rows.columns))
    properties = {p.name: p for p in reversed(rows.element.properties)}
    fields = {
        properties[name].spelling: as_declared(values, properties[name].declared)
        for name, values in scan.fields.items()
        if name in properties
    }
    if set(names := ("sensor_x", "sensor_y", "sensor_z")) <= fields.keys():
        scan = replace(scan, viewpoint=np.column_stack([fields.pop(name) for name in names]))
    return replace(scan, fields=fields | shape_of(scan.fields))


def _splat_ranges(file: BinaryIO, header: Header) -> dict[str, np.ndarray]:
    start = file.tell()
    rows = next(read_rows(file, header, ["chunk"]), None)
    file.seek(start)
    return {} if rows is None else rows.columns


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
