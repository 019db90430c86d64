"""One sheet: points of any thickness and density become one thin layer of weighted means.

Points climb to the ridge of their density by subspace-constrained mean shift (Ozertem and Erdogmus
2011): each moves to the mean height of those in its column that face its way. Those that arrive
close together are averaged where they were. Clustering them without the climb would join points of
like height, whose mean is no nearer to the middle of the sheet.
"""

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.samples.roughness import NEIGHBOURS
from surfrecon.samples.table import Table
from surfrecon.spatial.clusters import cluster_within, label_means
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.planes import plus_outer, principal_axes
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.triples import Vector, dot, minus, plus_scaled, row
from surfrecon.spatial.vectors import inverse
from surfrecon.views.beams import GRAZING

_BAND = 2.2  # times the depth of a sheet: further from its ridge, points hardly count


def one_sheet(table: Table, depths: np.ndarray) -> Table:
    """The means of the rows within their `radii`. Those climb first that have a depth.

    A depth is the standard deviation of the heights that are to become one.
    """
    # Climbing in small clusters keeps the cost from growing with the density.
    radii = np.where(depths > 0, 0.7 * table.radii, table.radii)
    labels = cluster_within(table.tree, radii, _sides(table))
    thick, depths = (label_means(labels, values, table.masses) for values in (depths > 0, depths))
    table = table.merged(labels)
    depths = np.where(thick > 0.5, depths / (thick + 1e-300), 0)[table.tree.order]
    if not depths.any():
        return table
    ridge, sides = table.points, _sides(table)
    for _ in range(2):
        ridge, sides = _climbed(ridge, sides, table, depths)
    tree = build_tree(ridge)
    sides = None if sides is None else sides[tree.order]
    radii = (table.radii * (depths > 0))[tree.order]
    labels = cluster_within(tree, radii, sides)[inverse(tree.order)]
    # Student's weights keep the long tails of photogrammetry and splats from pulling on a mean.
    climbs = np.square(ridge - table.points).sum(axis=1) / (np.square(_BAND * depths) + 1e-300)
    return table._replace(masses=table.masses / (1 + (climbs / 2) ** 2)).merged(labels)


def _sides(table: Table) -> np.ndarray | None:
    return table.towards if table.given is None else table.given


def _climbed(
    points: np.ndarray, sides: np.ndarray | None, table: Table, depths: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The points after a step towards the ridge, and their sides averaged over that step."""
    tree, moved, climbing = build_tree(points), points.copy(), np.flatnonzero(depths)
    known = np.zeros_like(points) if sides is None else sides
    averaged, arrays = known.copy(), (points, table.masses, _BAND * depths, known)

    def climb(start: int, stop: int) -> None:
        chosen = climbing[start:stop]
        # So many clusters reach about as far as the band.
        rows, reach = nearest(tree, points[chosen], 2 * NEIGHBOURS)
        _climb(*arrays, table.given is None, chosen, tree.order[rows], reach, moved, averaged)

    map_blocks(climb, len(climbing), 8192)
    return moved, None if sides is None else averaged


@uncounted
def _climb(
    points: np.ndarray,
    masses: np.ndarray,
    bands: np.ndarray,
    sides: np.ndarray,
    are_beams: bool,
    chosen: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    moved: np.ndarray,
    averaged: np.ndarray,
) -> None:
    for entry in range(len(chosen)):
        i, total, widest = chosen[entry], 1e-300, reach[entry] ** 2 + 1e-300
        here, side, moment = row(points, i), row(sides, i), (0.0, 0.0, 0.0)
        sums = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        for j in rows[entry]:
            step = minus(row(points, j), here)
            weight = masses[j] * (1 - dot(step, step) / widest) * _alike(side, row(sides, j))
            total, moment = total + weight, plus_scaled(moment, weight, step)
            sums = plus_outer(sums, weight, step)
        normal = principal_axes(plus_outer(sums, -1 / total, moment))[0]
        side = _front(side, normal) if are_beams else side
        height, band = 0.0, bands[i] ** 2
        for _ in range(2):
            total, rise, mean_side = 1e-300, 0.0, (0.0, 0.0, 0.0)
            for j in rows[entry]:
                step = minus(row(points, j), here)
                above = dot(step, normal)
                along = max(1 - (dot(step, step) - above * above) / min(widest, 2 * band), 0.0)
                across = max(1 - (above - height) ** 2 / band, 0.0)
                other = _front(row(sides, j), normal) if are_beams else row(sides, j)
                weight = masses[j] * along * across * _alike(side, other)
                total, rise = total + weight, rise + weight * above
                mean_side = plus_scaled(mean_side, weight, other)
            height = rise / total
        for axis in range(3):
            moved[i, axis] = here[axis] + height * normal[axis]
            averaged[i, axis] = mean_side[axis] / total


@inner
def _front(towards: Vector, normal: Vector) -> Vector:
    """The normal on a sensor's side, shorter if its beam only grazed the plane.

    Two sensors can look at one floor from opposite ends, or at both sides of a wall from above.
    """
    return plus_scaled((0.0, 0.0, 0.0), min(max(dot(towards, normal) / GRAZING, -1.0), 1.0), normal)


@inner
def _alike(side: Vector, other: Vector) -> float:
    """1 for points on one side of a wall or of unknown side, and 0 for those on opposite sides."""
    return max(min(1 + dot(side, other), 1.0), 0.0)
