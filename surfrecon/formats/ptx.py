"""Points from PTX: grids of returns, each under the pose of its scan."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.scan import Scan
from surfrecon.formats.text import decode, line_values, padded_rows, quote, whole_number

# Columns, rows, the scanner's position, its three axes, and a 4 × 4 matrix.
_HEADER = (1, 1, 3, 3, 3, 3, 4, 4, 4, 4)
# x y z, then intensity, r g b and a normal, as far as they go.
_WIDTHS = (3, 4, 6, 7, 10)


def read(path: Path) -> Iterator[Scan]:
    """Yield each scan, in the registered frame."""
    every_line = decode(path.read_bytes()).split("\n")
    numbers = np.flatnonzero([bool(line.strip()) for line in every_line]) + 1
    lines = [line for line in every_line if line.strip()]
    start = 0
    while start < len(lines):
        body = start + len(_HEADER)
        count, position, matrix = _header(lines[start:body], numbers[start:body].tolist())
        start = body + count
        if start > len(lines):
            raise InputError(
                f"truncated: it ends at line {numbers[-1]}, after {len(lines) - body:,} of the "
                f"{count:,} points that a scan declares"
            )
        rows = padded_rows(lines[body:start], _WIDTHS, numbers[body:start].item)
        if count and start == len(lines) and np.isnan(rows[-1, -1]) and rows[-1, :3].any():
            raise InputError(f"truncated: line {numbers[-1]} ends early")
        # A direction with no return keeps its place in the grid as 0 0 0.
        rows = rows[rows[:, :3].any(axis=1)]
        width = rows.shape[1]
        # The matrix multiplies row vectors, so the translation is its last row.
        yield Scan(
            rows[:, :3] @ matrix[:3, :3] + matrix[3, :3],
            normals=rows[:, 7:] @ matrix[:3, :3] if width == 10 else None,
            colors=rows[:, 3:] if width == 6 else rows[:, 4:7] if width > 6 else None,
            fields={"intensity": rows[:, 3]} if width in (4, 7, 10) else {},
            viewpoint=position if position.any() else matrix[3, :3],
        )


def _header(lines: list[str], numbers: list[int]) -> tuple[int, np.ndarray, np.ndarray]:
    values = []
    for index, (line, at, width) in enumerate(zip(lines, numbers, _HEADER, strict=False)):
        row = line_values(line, at)
        if (
            len(row) != width
            or not np.isfinite(row).all()
            or (index < 2 and whole_number(line) is None)
        ):
            wanted = "a count" if index < 2 else f"{width} numbers"
            raise InputError(f"line {at}: a PTX header has {wanted} here, not {quote(line)}")
        values.append(row)
    if len(values) < len(_HEADER):
        raise InputError(f"truncated: it ends at line {numbers[-1]}, inside a scan's header")
    return int(lines[0]) * int(lines[1]), np.array(values[2]), np.array(values[6:])
