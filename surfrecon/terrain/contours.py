"""Contour lines of h, traced window by window and joined.

The lines are made smooth by blurring the heights, and not by bending each line. So all are level
lines of one surface, and no two can cross.
"""

import math
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import shapely

from surfrecon._support.rounding import round_above
from surfrecon.errors import InputError
from surfrecon.formats.write_lines import Line
from surfrecon.terrain.kriging import Kriging
from surfrecon.terrain.windows import Each, Window, window_over

_BLUR = np.array([1, 4, 6, 4, 1]) / 16  # a Gaussian whose deviation is one cell
_MARGIN = 5  # cells beyond the outline: for the blur, and for lines to reach the outline
_SHORTEST = 6.0  # cells: a shorter line is noise
_MOST_LEVELS = 10_000
_ABOVE = (
    1e-6  # of the interval: a lake exactly at a level has one line, and not its rounding errors
)
_MAJOR = 5  # every so many lines are drawn bolder
_USUAL_LEVELS = 25


def round_interval(relief: float, error: float) -> float:
    """1, 2 or 5 times a power of ten, for some tens of levels that the error does not blur."""
    return round_above(max(relief / _USUAL_LEVELS, 4 * error) or 1.0)


def trace(
    model: Kriging, outline: shapely.Geometry, interval: float, cell_size: float, each: Each
) -> list[Line]:
    """The lines at the multiples of `interval`, from the lowest up, with higher z on the left."""
    _check_levels(np.ptp(model.ground.sample[:, 2]), interval)
    area = outline.buffer(_MARGIN * cell_size, quad_segs=2)
    work, pieces = partial(_in_window, model, area, interval), defaultdict(list)
    for levels, counts, places in each("Contouring", work, window_over(area, cell_size).parts()):
        for level, piece in zip(levels.tolist(), np.split(places, counts.cumsum()), strict=False):
            pieces[level].append(shapely.linestrings(piece))
    lines, inside = [], shapely.from_wkb(outline.wkb)  # a copy, to be prepared
    shapely.prepare(inside)
    for level in sorted(pieces):
        height = float(f"{level * interval:.12g}")
        layer = "CONTOUR_MINOR" if level % _MAJOR else "CONTOUR_MAJOR"
        for whole in _joined(pieces.pop(level)):
            line = shapely.transform(whole, lambda cells: cells * cell_size)
            parts = [line] if inside.contains(line) else _joined([line.intersection(outline)])
            for part in parts:
                if part.length > _SHORTEST * cell_size:
                    points = shapely.get_coordinates(part)
                    points = np.column_stack([points, np.full(len(points), height)])
                    lines.append(Line(points, {"elevation": height}, layer))
    return lines


def _joined(pieces: list[shapely.Geometry]) -> np.ndarray:
    parts = shapely.get_parts(pieces)
    lines = shapely.multilinestrings(parts[shapely.length(parts) > 0])
    return shapely.get_parts(shapely.line_merge(lines, directed=True))


def _check_levels(relief: float, interval: float) -> None:
    if relief > _MOST_LEVELS * interval:
        raise InputError(
            f"an interval of {interval:g} gives {relief / interval:.2g} levels, and "
            f"{_MOST_LEVELS:,} is the most; {round_interval(relief, 0):g} would suit this ground"
        )


def _in_window(
    model: Kriging, area: shapely.Geometry, interval: float, window: Window
) -> list[np.ndarray]:
    """Pieces of lines: their levels in intervals, their counts of points, and those, in cells."""
    from contourpy import contour_generator

    # One more row and column reach to the first of the next window.
    columns, rows = (range(cells.start - 2, cells.stop + 3) for cells in window[1:])
    wide = Window(window.cell_size, columns, rows)
    heights, inside = np.full(wide.shape, np.nan), wide.inside(wide.clip(area))
    heights[inside] = model.heights(wide.centres()[inside]) / interval - _ABOVE
    for _ in range(2):
        heights = (np.lib.stride_tricks.sliding_window_view(heights, len(_BLUR), 1) @ _BLUR).T
    levels: list[int] = []
    pieces: list[Any] = []
    if len(known := heights[np.isfinite(heights)]):
        _check_levels(np.ptp(known) * interval, interval)
        x, y = np.array(columns[2:-2]) + 0.5, -np.array(rows[2:-2])[::-1] - 0.5
        generator = contour_generator(
            x, y, np.ma.masked_invalid(heights[::-1]), line_type="Separate"
        )
        for level in range(math.ceil(known.min()), math.floor(known.max()) + 1):
            pieces += (found := list(generator.lines(level)))
            levels += [level] * len(found)
    # Rounding makes the ends that two windows share equal to the last bit.
    places = np.concatenate([np.empty((0, 2)), *pieces]).round(4)
    return [np.array(levels, int), np.array(list(map(len, pieces)), int), places]
