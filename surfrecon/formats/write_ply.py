"""PLY output: coordinates as doubles, binary or ASCII.

A file is `header`, `vertex_records` and `face_records` in a row. The last two can be called once
per piece of a mesh that is never whole in memory.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_text import (
    BLOCK,
    comment_lines,
    header_text,
    position_format,
    text_rows,
)

_NAME_LENGTH = 200  # Open3D refuses a word of 256 bytes.
_TYPES = {
    "|i1": "char",
    "|u1": "uchar",
    "<i2": "short",
    "<u2": "ushort",
    "<i4": "int",
    "<u4": "uint",
    "<f4": "float",
    "<f8": "double",
}


class _Column(NamedTuple):
    """Properties of the vertices that share an array."""

    names: Sequence[str]
    values: np.ndarray
    kind: str  # one of `_TYPES`
    text: str  # their format in a text file


def encode_ply(geometry: Geometry, ascii: bool) -> Iterator[bytes]:
    """The whole file, in blocks."""
    faces = geometry.faces
    yield header(geometry, len(geometry.vertices), None if faces is None else len(faces), ascii)
    yield from vertex_records(geometry, ascii)
    if faces is not None:
        yield from face_records(faces, ascii)


def header(like: Geometry, vertex_count: int, face_count: int | None, ascii: bool = False) -> bytes:
    """The header of a file with the fields and notes of `like`. A cloud has no `face_count`."""
    text = f"ply\nformat {'ascii' if ascii else 'binary_little_endian'} 1.0\n"
    text += comment_lines("comment", like.notes)
    text += f"element vertex {vertex_count}\n"
    for column in _columns(like, False):
        text += "".join(f"property {_TYPES[column.kind]} {name}\n" for name in column.names)
    if face_count is not None:
        text += f"element face {face_count}\nproperty list uchar int vertex_indices\n"
    return f"{text}end_header\n".encode()


def vertex_records(geometry: Geometry, ascii: bool = False) -> Iterator[bytes]:
    """The vertices with their properties, in blocks."""
    columns = _columns(geometry, ascii)
    if ascii:
        return text_rows(" ".join(c.text for c in columns), [c.values for c in columns])
    return _packed([(column.values, column.kind) for column in columns])


def face_records(faces: np.ndarray, ascii: bool = False) -> Iterator[bytes]:
    """The triangles, in blocks. Their indices count from the file's first vertex."""
    if ascii:
        return text_rows("3 %d %d %d", [faces])
    return _packed([(np.broadcast_to(np.uint8(3), len(faces)), "u1"), (faces, "<i4")])


def _columns(geometry: Geometry, ascii: bool) -> list[_Column]:
    vertices, _, normals, colors, quality = geometry[:5]
    columns = [_Column("xyz", vertices, "<f8", position_format(vertices) if ascii else "")]
    if normals is not None:
        columns.append(_Column(("nx", "ny", "nz"), normals, "<f4", "%.6f %.6f %.6f"))
    if colors is not None:
        columns.append(_Column(("red", "green", "blue"), colors, "|u1", "%d %d %d"))
    if quality is not None and "quality" not in dict(geometry.fields):
        columns.append(_Column(("quality",), quality, "<f4", "%.6g"))
    for name, values in geometry.fields:
        word = re.sub(r"[^!-~]|\\", "_", header_text(name))[:_NAME_LENGTH] or "_"
        while any(word in list(column.names) for column in columns):
            word += "_"
        kind = values.dtype.newbyteorder("<").str
        if kind not in _TYPES:  # PLY has no booleans, and no integers of 64 bits.
            kind = "<i4" if kind[1] != "f" and (values.astype("<i4") == values).all() else "<f8"
        columns.append(_Column((word,), values, kind, "%.9g" if kind == "<f4" else "%.17g"))
    return columns


def _packed(columns: list[tuple[np.ndarray, str]]) -> Iterator[bytes]:
    """Blocks of records, from arrays and the types to store them as."""
    for start in range(0, len(columns[0][0]), BLOCK):
        # Each row is copied as one opaque item, several times faster than number by number.
        items = []
        for values, kind in columns:
            rows = np.ascontiguousarray(values[start : start + BLOCK], kind)
            items.append(rows.reshape(-1).view(f"V{rows.nbytes // len(rows)}"))
        records = np.empty(len(items[0]), [("", item.dtype) for item in items])
        for number, item in enumerate(items):
            records[f"f{number}"] = item
        yield records.tobytes()
