"""Points from the vertices of an OBJ file."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.scan import Scan
from surfrecon.formats.text import decode, padded_rows


def read(path: Path) -> Iterator[Scan]:
    """Yield the vertices, with their colours and normals."""
    # A backslash continues a line. The break moves to its end, so that line numbers hold.
    text = decode(path.read_bytes())
    if "\\\n" in text:
        text = re.sub(r"(?m)^[ \t]*[vfp](?:.*\\\n)+.*", _joined, text)
    # x y z, with a weight, a colour, or a colour and alpha.
    vertices = _statements(text, "v", (3, 4, 6, 7))
    if not len(vertices):
        raise InputError("it holds no points: no line starts with 'v'")
    colors = vertices[:, 3:6] if vertices.shape[1] >= 6 else None
    yield Scan(vertices[:, :3], _normals(text, len(vertices)), colors)


def _joined(lines: re.Match[str]) -> str:
    return lines[0].replace("\\\n", " ") + "\n" * lines[0].count("\n")


def _statements(text: str, keyword: str, widths: tuple[int, ...]) -> np.ndarray:
    pattern = re.compile(rf"(?m)^[ \t]*{keyword}(?![^ \t\n])([^#\n]*)")

    def line_number(row: int) -> int:
        return 1 + text.count("\n", 0, next(islice(pattern.finditer(text), row, None)).start())

    return padded_rows(pattern.findall(text), widths, line_number)


def _normals(text: str, count: int) -> np.ndarray | None:
    """Return a normal for each vertex: as the faces pair them, else in their order."""
    normals = _statements(text, "vn", (3,))
    if not len(normals):
        return None
    faces = " ".join(re.findall(r"(?m)^[ \t]*[fp][ \t]([^#\n]*)", text))
    corners = re.findall(r"(-?[0-9]{1,15})/-?[0-9]*/(-?[0-9]{1,15})", faces)
    if not corners:
        return normals if len(normals) == count else None
    pairs = np.array(corners, np.int64) - 1
    # Indices that count back from their own line are rare; normals are then estimated instead.
    if pairs.min() < 0:
        return None
    if (pairs >= (count, len(normals))).any():
        raise InputError("truncated or damaged: a face names a vertex or normal that is not there")
    if len(normals) == count and (pairs[:, 0] == pairs[:, 1]).all():
        return normals
    sums = np.zeros((count, 3))
    np.add.at(sums, pairs[:, 0], normals[pairs[:, 1]])
    return sums
