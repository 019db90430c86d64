"""One sheet: points of any thickness and density become one thin layer of weighted means.

Points climb to the ridge of their density by subspace-constrained mean shift (Ozertem and Erdogmus
2011): each moves to the mean height of those in its column that face its way. Those that arrive
close together are averaged where they were. Clustering them without the climb would join points of
like height, whose mean is no nearer to the middle of the sheet.
"""

from functools import partial

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.lanes import WIDTH, Lanes, greater, lesser, load, splat, store
from surfrecon._support.parallel import map_blocks, together
from surfrecon.samples.roughness import NEIGHBOURS
from surfrecon.samples.table import Table
from surfrecon.spatial.clusters import cluster_within, label_means
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.planes import gather, plus_outer, principal_axes, vectors_at
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.triples import Vector, dot, minus, plus_scaled
from surfrecon.spatial.vectors import dots
from surfrecon.views.beams import GRAZING

_BAND = 2.2  # times the depth of a sheet: further from its ridge, points hardly count
_PLACE, _SIDE, _MASS, _COLUMNS = 0, 3, 6, 7  # where each neighbour's values are gathered


def one_sheet(table: Table, depths: np.ndarray) -> Table:
    """The means of the rows within their `radii`. Those climb first that have a depth.

    A depth is the standard deviation of the heights that are to become one.
    """
    # Climbing in small clusters keeps the cost from growing with the density.
    radii = np.where(depths > 0, 0.7 * table.radii, table.radii)
    labels = cluster_within(table.tree, radii, _sides(table))
    mean = partial(label_means, labels, weights=table.masses)
    table, thick, depths = together(
        partial(table.merged, labels), partial(mean, depths > 0), partial(mean, depths)
    )
    depths = np.where(thick > 0.5, depths / (thick + 1e-300), 0)[table.tree.order]
    if not depths.any():
        return table
    ridge, sides = _climbed(table.tree, _sides(table), table, depths)
    ridge, sides = _climbed(build_tree(ridge, sort=False), sides, table, depths)
    labels = cluster_within(build_tree(ridge, sort=False), table.radii * (depths > 0), sides)
    # Student's weights keep the long tails of photogrammetry and splats from pulling on a mean.
    steps = ridge - table.points
    climbs = dots(steps, steps) / (np.square(_BAND * depths) + 1e-300)
    return table._replace(masses=table.masses / (1 + (climbs / 2) ** 2)).merged(labels)


def _sides(table: Table) -> np.ndarray | None:
    return table.towards if table.given is None else table.given


def _climbed(
    tree: Tree, sides: np.ndarray | None, table: Table, depths: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The points after a step towards the ridge, and their sides averaged over that step."""
    moved, climbing = tree.points.copy(), np.flatnonzero(depths)
    known = np.empty((0, 3)) if sides is None else sides
    averaged, masses, are_beams = known.copy(), table.masses.reshape(-1, 1), table.given is None

    def climb(start: int, stop: int) -> None:
        chosen = climbing[start:stop]
        # So many clusters reach about as far as the band. The first stands for the climber.
        rows = nearest(tree, tree.points.take(chosen, axis=0), 2 * NEIGHBOURS)[0]
        rows[:, 0], work = chosen, np.zeros((rows.shape[1], _COLUMNS, WIDTH))
        bands = np.resize(np.square(_BAND * depths[chosen]), len(chosen) + WIDTH)
        _climb(tree.points, masses, known, are_beams, rows, bands, moved, averaged, work)

    map_blocks(climb, len(climbing), 2048)
    return moved, None if sides is None else averaged


@uncounted
def _climb(
    points: np.ndarray,
    masses: np.ndarray,
    sides: np.ndarray,
    are_beams: bool,
    rows: np.ndarray,
    bands: np.ndarray,
    moved: np.ndarray,
    averaged: np.ndarray,
    work: np.ndarray,
) -> None:
    """Eight points climb at a time. Their `bands` are squared."""
    for first in range(0, len(rows), WIDTH):
        gather(points, 3, rows, first, work, _PLACE)
        gather(masses, 1, rows, first, work, _MASS)
        if len(sides):
            gather(sides, 3, rows, first, work, _SIDE)
        here = vectors_at(work, 0, _PLACE)
        last = minus(vectors_at(work, len(work) - 1, _PLACE), here)
        widest = dot(last, last) + splat(1e-300)
        normal = _plane(work, widest)
        if are_beams and len(sides):
            _face_sensors(work, normal)
        height, side = _ridge(work, normal, widest, load(bands, first))
        for axis in range(3):
            store(work, (_PLACE + axis) * WIDTH, here[axis] + height * normal[axis])
            store(work, (_SIDE + axis) * WIDTH, side[axis])
        for lane in range(min(WIDTH, len(rows) - first)):
            for axis in range(3):
                moved[rows[first + lane, 0], axis] = work[0, _PLACE + axis, lane]
                if len(sides):
                    averaged[rows[first + lane, 0], axis] = work[0, _SIDE + axis, lane]


@inner
def _plane(work: np.ndarray, widest: Lanes) -> Vector:
    """The normal of the neighbours that face the climber's way. The nearest count most."""
    zero, total, falloff = splat(0.0), splat(1e-300), splat(1.0) / widest
    moment, sums = (zero, zero, zero), (zero, zero, zero, zero, zero, zero)
    for k in range(len(work)):
        step = minus(vectors_at(work, k, _PLACE), vectors_at(work, 0, _PLACE))
        weight = _say(work, k) * (splat(1.0) - dot(step, step) * falloff)
        total, moment = total + weight, plus_scaled(moment, weight, step)
        sums = plus_outer(sums, weight, step)
    return principal_axes(plus_outer(sums, splat(-1.0) / total, moment))[0]


@inner
def _face_sensors(work: np.ndarray, normal: Vector) -> None:
    """Replace each direction to a sensor by the normal on its side, shorter if the beam grazed.

    Two sensors can look at one floor from opposite ends, or at both sides of a wall from above.
    """
    for k in range(len(work)):
        cosine = dot(vectors_at(work, k, _SIDE), normal) * splat(1 / GRAZING)
        length = lesser(greater(cosine, splat(-1.0)), splat(1.0))
        for axis in range(3):
            store(work, (k * _COLUMNS + _SIDE + axis) * WIDTH, length * normal[axis])


@inner
def _ridge(work: np.ndarray, normal: Vector, widest: Lanes, band: Lanes) -> tuple[Lanes, Vector]:
    """The mean height and side in the climber's column, after two steps of mean shift."""
    zero, one = splat(0.0), splat(1.0)
    height, sideways, upward = zero, one / lesser(widest, band + band), one / band
    for _ in range(2):
        total, rise, side = splat(1e-300), zero, (zero, zero, zero)
        for k in range(len(work)):
            step = minus(vectors_at(work, k, _PLACE), vectors_at(work, 0, _PLACE))
            above = dot(step, normal)
            along = greater(one - (dot(step, step) - above * above) * sideways, zero)
            across = greater(one - (above - height) * (above - height) * upward, zero)
            weight = _say(work, k) * along * across
            total, rise = total + weight, rise + weight * above
            side = plus_scaled(side, weight, vectors_at(work, k, _SIDE))
        height = rise / total
    return height, (side[0] / total, side[1] / total, side[2] / total)


@inner
def _say(work: np.ndarray, k: int) -> Lanes:
    """A neighbour's mass, or nothing if it is on the far side of a wall from the climber."""
    alike = splat(1.0) + dot(vectors_at(work, 0, _SIDE), vectors_at(work, k, _SIDE))
    mass = load(work, (k * _COLUMNS + _MASS) * WIDTH)
    return mass * greater(lesser(alike, splat(1.0)), splat(0.0))
