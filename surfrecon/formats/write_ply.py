"""PLY output: coordinates as doubles, binary or ASCII.

A file is `header`, `vertex_records` and `face_records` in a row. The last two can be called once
per piece of a mesh that is never whole in memory.
"""

from collections.abc import Iterator

import numpy as np

from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_text import BLOCK, comment_lines, position_format, text_rows

# For each field of a Geometry: its PLY properties, their PLY type, and that type in NumPy.
_PROPERTIES = {
    "vertices": (("x", "y", "z"), "double", "<f8"),
    "normals": (("nx", "ny", "nz"), "float", "<f4"),
    "colors": (("red", "green", "blue"), "uchar", "u1"),
    "quality": (("quality",), "float", "<f4"),
}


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
    for field in _fields(like):
        names, kind, _ = _PROPERTIES[field]
        text += "".join(f"property {kind} {name}\n" for name in names)
    if face_count is not None:
        text += f"element face {face_count}\nproperty list uchar int vertex_indices\n"
    return f"{text}end_header\n".encode()


def vertex_records(geometry: Geometry, ascii: bool = False) -> Iterator[bytes]:
    """The vertices with their properties, in blocks."""
    fields = _fields(geometry)
    if ascii:
        formats = {
            "vertices": position_format(geometry.vertices),
            "normals": "%.6f %.6f %.6f",
            "colors": "%d %d %d",
            "quality": "%.6g",
        }
        return text_rows(" ".join(formats[field] for field in fields), list(fields.values()))
    return _packed([(values, _PROPERTIES[field][2]) for field, values in fields.items()])


def face_records(faces: np.ndarray, ascii: bool = False) -> Iterator[bytes]:
    """The triangles, in blocks. Their indices count from the file's first vertex."""
    if ascii:
        return text_rows("3 %d %d %d", [faces])
    return _packed([(np.broadcast_to(np.uint8(3), len(faces)), "u1"), (faces, "<i4")])


def _fields(geometry: Geometry) -> dict[str, np.ndarray]:
    return {f: values for f in _PROPERTIES if (values := getattr(geometry, f)) is not None}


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
