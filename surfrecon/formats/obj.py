"""The vertices of an OBJ file as points, or with its faces as a mesh."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.colors import to_bytes
from surfrecon.formats.scan import Scan
from surfrecon.formats.scene import Part, fans
from surfrecon.formats.text import all_values, decode, padded_rows


def read(path: Path) -> Iterator[Scan]:
    """Yield the vertices, with their colours and normals."""
    vertices, colors = _vertices(text := _whole_lines(decode(path.read_bytes())))
    if not len(vertices):
        raise InputError("it holds no points: no line starts with 'v'")
    yield Scan(vertices, _normals(text, len(vertices)), colors)


def read_obj(text: str) -> list[Part]:
    """One part, whatever the groups and materials, or none if there is no face."""
    if not (rows := _pattern("f").findall(text := _whole_lines(text))):
        return []
    words, (vertices, colors) = re.sub(r"/\S*", "", "\n".join(rows)), _vertices(text)
    lengths = np.fromiter(map(len, map(str.split, words.split("\n"))), int)
    if len(short := np.flatnonzero(lengths < 3)):
        at = _line_number(text, "f", short[0])
        raise InputError(f"truncated or damaged: the face on line {at} lacks a corner")
    if odd := re.search(r"[^0-9 \t\n](?!(?<=\s[-+])[0-9])", words):
        at = _line_number(text, "f", words.count("\n", 0, odd.start()))
        raise InputError(f"damaged: the face on line {at} has a corner that is no whole number")
    corners = all_values(words).clip(-1e18, 1e18).astype(np.int64) - 1
    if corners.min() < -1:  # A negative index counts back from its own line.
        is_vertex = np.array(re.findall(r"\n[ \t]*([vf])(?![^ \t\n])", text)) == "v"
        corners += (corners < -1) * (np.cumsum(is_vertex)[~is_vertex] + 1).repeat(lengths)
    return [Part(vertices, fans(lengths, corners), to_bytes(colors))]


def _whole_lines(text: str) -> str:
    """The text with a break before each line, which a pattern finds much sooner than a start."""
    # A backslash continues a line. The break moves to its end, so that line numbers hold.
    if "\\\n" in text:
        text = re.sub(r"(?m)^[ \t]*[vfp](?:.*\\\n)+.*", _joined, text)
    return f"\n{text}"


def _vertices(text: str) -> tuple[np.ndarray, np.ndarray | None]:
    # x y z, with a weight, a colour, or a colour and alpha.
    rows = _statements(text, "v", (3, 4, 6, 7))
    return rows[:, :3], rows[:, 3:6] if rows.shape[1] >= 6 else None


def _joined(lines: re.Match[str]) -> str:
    return lines[0].replace("\\\n", " ") + "\n" * lines[0].count("\n")


def _pattern(keyword: str) -> re.Pattern[str]:
    return re.compile(rf"\n[ \t]*{keyword}(?![^ \t\n])([^#\n]*)")


def _line_number(text: str, keyword: str, row: int) -> int:
    return text.count("\n", 0, next(islice(_pattern(keyword).finditer(text), row, None)).end())


def _statements(text: str, keyword: str, widths: tuple[int, ...]) -> np.ndarray:
    rows = _pattern(keyword).findall(text)
    return padded_rows(rows, widths, partial(_line_number, text, keyword))


def _normals(text: str, count: int) -> np.ndarray | None:
    """Return a normal for each vertex: as the faces pair them, else in their order."""
    normals = _statements(text, "vn", (3,))
    if not len(normals):
        return None
    faces = " ".join(_pattern("[fp]").findall(text))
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
