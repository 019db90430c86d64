"""How each sample compares with its neighbours: the measures by which clutter is found."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.samples.table import Table
from surfrecon.spatial.tree import gap
from surfrecon.spatial.triples import dot, minus, row, unsigned


class Comparison(NamedTuple):
    lifts: np.ndarray  # its mean height over their planes
    slopes: np.ndarray  # that height over its mean distance from them
    sparseness: np.ndarray  # its reach over the shortest of theirs
    third_heaviest: np.ndarray  # the mass of that one, among them and itself


def compare_with_neighbours(table: Table) -> Comparison:
    """The measures of each sample."""
    found = Comparison(*np.empty((4, len(table.masses))))
    arrays = table.points, table.normals, table.masses, table.neighbours, table.reach, found
    map_blocks(lambda start, stop: _compare(*arrays, start, stop), len(table.masses), 8192)
    return found


def mutual_neighbours(table: Table, apart: np.ndarray) -> np.ndarray:
    """A mask of the earlier neighbours that reach back to each sample. None of them is `apart`."""
    linked = np.empty(table.neighbours.shape, bool)
    arrays = table.points, table.neighbours, np.where(apart, -1, table.reach**2), linked
    map_blocks(lambda start, stop: _link(*arrays, start, stop), len(linked), 8192)
    return linked


@uncounted
def _compare(
    points: np.ndarray,
    normals: np.ndarray,
    masses: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    found: Comparison,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        lift, distance, shortest, here = 0.0, 1e-300, reach[i], row(points, i)
        first = second = third = 0.0
        for k in range(rows.shape[1]):
            j = unsigned(rows[i, k])
            step = minus(here, row(points, j))
            lift += abs(dot(step, row(normals, j)))
            distance += np.sqrt(dot(step, step))
            shortest = min(shortest, reach[j])
            third = max(third, min(second, masses[j]))
            first, second = max(first, masses[j]), max(second, min(first, masses[j]))
        found.lifts[i], found.slopes[i] = lift / (rows.shape[1] - 1), lift / distance
        found.sparseness[i], found.third_heaviest[i] = reach[i] / shortest, third


@uncounted
def _link(
    points: np.ndarray,
    rows: np.ndarray,
    limits: np.ndarray,
    linked: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        x, y, z = row(points, i)
        for k in range(rows.shape[1]):
            j = unsigned(rows[i, k])
            linked[i, k] = (j < i) & (limits[i] >= 0) & (gap(points, j, x, y, z) <= limits[j])
