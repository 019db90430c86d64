"""The ground of one tile: seeds, grown over all that joins them smoothly.

A cell joins when its lowest point is near the plane of the ground cells around it, within a
tolerance that grows where the ground is steep, rough or seldom seen (after Hu et al. 2014). That
climbs a pile or a bank, and stops at the step up to a roof or a car. It also runs out onto a bridge
or a roof that meets a hillside, so what ends in a drop on opposite sides is taken away again.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.terrain.ground.cells import Cells, Pieces, gather
from surfrecon.terrain.ground.planes import Planes, fit_planes
from surfrecon.terrain.ground.seeds import find_seeds

OTHER, GROUND, LOW_NOISE = 1, 2, 7  # LAS classes


class _Tolerance(NamedTuple):
    """How far above a plane the ground may be: a constant, and factors of what `Planes` has."""

    upright: float  # of the fit
    least: float
    slope: float
    gap: float
    roughness: float

    def of(self, planes: Planes) -> np.ndarray:
        terms = self.slope * planes.slope, self.gap * planes.gap, self.roughness * planes.roughness
        return self.least + terms[0] + terms[1] + terms[2]


# The factors were fitted to five sites of the ISPRS filter test. See docs/ground.md.
_SEED = _Tolerance(0.0, 0.3, 0.15, 0.05, 0.0)
_JOIN = _Tolerance(3.0, 0.35, 0.2, 0.05, 0.4)
_POINT = _Tolerance(1.0, 0.3, 0.25, 0.05, 0.8)
_WEEDINGS = 3  # of the seeds: each takes the outer cells off a low shrub
_DEEPEST = 1.0  # under its plane: a cell that is lower is a false point
_NOISE = 0.5  # under all the ground around it: a point that is lower is false
_NOISIEST = 0.8  # from the lowest point of a bare cell to the highest: more is plants
_WALL, _WALL_PER_RUN = 1.0, 0.1  # a step between two ground cells, beyond what their slopes explain
_CLEAR = 0.7  # above all the ground around it: a point that is higher is on no bank or crest
_REPOSE = 0.9  # the steepest slope of loose material, which may hide in a gap between points
_BESIDE = 3.0  # the distance from the ground within which a step up from it can be seen
_CLUMP, _CLOSE = 4, 8.0  # so many such cells, so close together, are a thing and not a bird
_RETRY = 4.0  # the distance from new ground within which a cell is tried again


class Limits(NamedTuple):
    """Between which heights a point is ground, in each occupied cell of a tile."""

    corner: np.ndarray  # x and y of the first cell
    rows: np.ndarray  # (width, depth): each cell's row of `table`
    table: np.ndarray  # the floor, the face, and the ceiling's height at the corner and its slopes

    def classes(self, points: np.ndarray) -> np.ndarray:
        """The class of each of (n, 3) float32 points."""
        within = points[:, :2] - (whole := np.floor(points[:, :2]))
        x, y = (
            (whole[:, axis].astype(int) - self.corner[axis]).clip(0, self.rows.shape[axis] - 1)
            for axis in (0, 1)
        )
        floor, face, height, slope_x, slope_y = self.table.take(self.rows[x, y], axis=0).T
        ceiling = np.maximum(face, height + slope_x * within[:, 0] + slope_y * within[:, 1])
        classes = np.where(points[:, 2] <= ceiling, GROUND, OTHER).astype(np.uint8)
        classes[points[:, 2] < floor] = LOW_NOISE
        return classes


class Tile(NamedTuple):
    """The limits of a tile, and counts of its cells that tell whether anything stands on it."""

    limits: Limits
    occupied: int
    rejected: int  # whose highest point is not ground
    covered: int  # those of them on which something stands clear of the ground


def classify_tile(pieces: Pieces, side: int, building: float, deck: float) -> Tile:
    """Find the ground among points. The tile is from 0 to `side`, and the rest are its halo.

    `building` and `deck` are the widths of the largest building and of the widest bridge.
    """
    cells = gather(pieces)
    seeds = _weeded(cells, find_seeds(cells, building))
    ground = _grown(cells, seeds)
    raised = _raised(cells, ground, seeds, building, deck)
    ground[raised] = False
    plan = cells.highs[:, :2]
    own = ((plan >= 0) & (plan < side)).all(axis=1)
    numbers, highs = cells.occupied[own], cells.highs[own]
    planes = fit_planes(cells, ground, numbers, _POINT.upright)
    limits = _limits(cells, ground, numbers, highs, planes)
    # The ground at the ends of a deck, or a cell of it that was missed, must not vouch for it.
    limits.table[limits.rows.ravel()[raised], 1:] = np.nan
    is_other = limits.classes(highs) == OTHER
    return Tile(limits, len(numbers), *_evidence(cells, numbers, highs[:, 2], planes, is_other))


def _evidence(
    cells: Cells, numbers: np.ndarray, tops: np.ndarray, planes: Planes, is_other: np.ndarray
) -> tuple[int, int]:
    """The counts `rejected` and `covered` of a `Tile`.

    A smooth sheet far from the ground counts for neither. It may be a roof, but it may as well be
    more ground, beyond a gap in the scan.
    """
    tops, beside = tops - cells.lows[numbers, 2], planes.gap < _BESIDE
    around = np.maximum(planes.top, planes.crest) + _REPOSE * (planes.gap - 1).clip(0)
    clear = numbers[is_other & (tops > np.where(beside, around, 0) + _CLEAR)]
    is_clear = cells.near(clear, 0)
    company = sum(is_clear[clear + step].astype(int) for step in (0, *cells.steps(_CLOSE)))
    return int(np.sum(is_other & (beside | is_clear[numbers]))), int(np.sum(company >= _CLUMP))


def _weeded(cells: Cells, seeds: np.ndarray) -> np.ndarray:
    """The seeds without those that stand out from the others. One on a roof would spread."""
    numbers = np.flatnonzero(seeds)
    for _ in range(_WEEDINGS):
        planes = fit_planes(cells, seeds, numbers, _SEED.upright)
        sunk = planes.height > _DEEPEST + planes.gap / 2
        weeds = numbers[(-planes.height > _SEED.of(planes)) | sunk]
        seeds[weeds] = False
        cells.slopes[numbers] = np.nan_to_num(np.column_stack([planes.slope_x, planes.slope_y]))
        numbers = np.flatnonzero(seeds & cells.near(weeds, _RETRY))
    return seeds


def _grown(cells: Cells, seeds: np.ndarray) -> np.ndarray:
    """The mask of the ground. All cells of a round are judged at once, so their order is moot."""
    ground, waiting, steps = (
        seeds.copy(),
        cells.near(cells.occupied, 0) & ~seeds,
        cells.steps(_RETRY),
    )
    numbers = np.flatnonzero(waiting)
    while len(numbers):
        planes = fit_planes(cells, ground, numbers, _JOIN.upright)
        tolerance = _JOIN.of(planes)
        fits = (-planes.crest < tolerance) & (planes.height < tolerance + _DEEPEST)
        joined = numbers[fits]
        cells.slopes[joined] = np.column_stack([planes.slope_x[fits], planes.slope_y[fits]])
        ground[joined], waiting[joined] = True, False
        again = np.zeros_like(waiting)
        for step in steps:
            again[joined + step] = True
        numbers = np.flatnonzero(again & waiting)
    return ground


def _raised(
    cells: Cells, ground: np.ndarray, seeds: np.ndarray, building: float, deck: float
) -> np.ndarray:
    """The ground cells that are on a deck or a roof (after Sithole and Vosselman 2005).

    Each row, column and diagonal of the ground is cut at its walls. A stretch is raised if it is
    higher than what follows at both ends. A deck is raised in two directions at least. A hall that
    is so wide and low that its roof has seeds is raised in all four.
    """
    numbers = np.flatnonzero(ground)
    planes = fit_planes(cells, ground, numbers, _JOIN.upright)
    table = np.vstack([cells.lows[numbers].T, planes.slope_x, planes.slope_y])
    narrow, wide, cut_off = np.zeros((3, len(numbers)), np.int8)
    x, y = np.divmod(numbers, cells.shape[1])
    for lines in (x, y, x + y, x - y):
        order = np.argsort(lines.astype(np.int16), kind="stable")
        lengths, drops = _stretches(lines[order], *table.take(order, axis=1))
        fits = lengths < 1.5 * building  # a diagonal is longer than a side
        narrow[order] += (drops == 2) & (lengths < deck)
        wide[order] += (drops == 2) & fits
        cut_off[order] += (drops == 1) & fits
    halls = (wide >= 2) & (wide + cut_off == 4)
    return numbers[halls | ((narrow >= 2) & ~seeds[numbers])]


def _stretches(lines: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """For cells in order along their lines: their stretches' lengths, and drops less rises."""
    x, y, z, slope_x, slope_y = columns
    dx, dy, dz = np.diff(x), np.diff(y), np.diff(z)
    before, after = (slope_x[ends] * dx + slope_y[ends] * dy for ends in (np.s_[:-1], np.s_[1:]))
    steps = dz - dz.clip(np.minimum(before, after).clip(max=0), np.maximum(before, after).clip(0))
    goes_on = np.diff(lines) == 0
    walls = goes_on & (np.abs(steps) > _WALL + _WALL_PER_RUN * np.sqrt(dx * dx + dy * dy))
    cuts = np.flatnonzero(walls | ~goes_on)
    rises = np.concatenate([[0], walls[cuts] * np.sign(steps[cuts]), [0]])
    first, last = np.append(0, cuts + 1)[: len(x)], np.append(cuts, len(x) - 1)[: len(x)]
    lengths = np.hypot(x[last] - x[first], y[last] - y[first])
    drops = (rises[:-1] - rises[1:])[: len(x)]
    return [np.repeat(values, last - first + 1) for values in (lengths, drops)]


def _limits(
    cells: Cells, ground: np.ndarray, numbers: np.ndarray, highs: np.ndarray, planes: Planes
) -> Limits:
    # A ground cell with no other in reach, such as a spot height, can only vouch for itself.
    alone = ground[numbers] & np.isnan(planes.height)
    for column in planes:
        column[alone] = 0
    x, y, z = cells.lows[numbers].T
    # The lowest of many noisy points lies well under the rest. The barest cells show by how much.
    dx, dy, dz = (highs - cells.lows[numbers]).T
    spans = (dz - planes.slope_x * dx - planes.slope_y * dy)[ground[numbers]]
    noise = float(np.quantile(spans, 0.25)) if len(spans) else 0.0
    tolerance = _POINT.of(planes) + (noise if 0 < noise < _NOISIEST else 0)
    floor = z + np.minimum(planes.bottom - _NOISE, planes.height - tolerance - planes.slope)
    ceiling = z + planes.crest + tolerance - planes.slope_x * (x % 1) - planes.slope_y * (y % 1)
    table = np.column_stack([floor, z + planes.face, ceiling, planes.slope_x, planes.slope_y])
    rows = np.full(len(cells.lows), len(numbers), np.int32)
    rows[numbers] = np.arange(len(numbers))
    nothing = np.full((1, table.shape[1]), np.nan, np.float32)
    return Limits(cells.corner, rows.reshape(cells.shape), np.vstack([table, nothing]))
