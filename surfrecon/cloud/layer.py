"""Consolidated points with their neighbours and planes, which every later judgement needs."""

from typing import NamedTuple

import numpy as np

from surfrecon.cloud.consolidate import Means
from surfrecon.cloud.roughness import NEAR, NEIGHBOURS
from surfrecon.errors import InputError
from surfrecon.spatial.neighbours import Neighbourhoods, find_neighbourhoods
from surfrecon.spatial.planes import Planes, fit_planes
from surfrecon.spatial.vectors import dots, follow, inverse, renumbered


class Layer(NamedTuple):
    """Arrays are in the order of `hoods.tree`."""

    means: Means
    hoods: Neighbourhoods
    planes: Planes
    places: np.ndarray  # for each point that counts, the row of its mean, or -1

    def select(self, kept: np.ndarray) -> "Layer":
        """The layer of the means in a mask."""
        means = self.means.select(np.flatnonzero(kept))
        return make_layer(means, follow(self.places, renumbered(kept)))


def make_layer(means: Means, places: np.ndarray) -> Layer:
    """Sort the means into a tree, and find their neighbours and planes."""
    if (count := len(means.masses)) < NEAR:
        found = "1 distinct point" if count == 1 else f"{count} distinct points"
        raise InputError(f"the cloud has only {found}, and a surface needs {NEAR}")
    # In a tiny cloud, twenty neighbours would reach round to its other side.
    count = min(max(count // 6, 6), NEIGHBOURS)
    hoods = find_neighbourhoods(means.points, count, "Finding neighbours")
    means, places = means.select(hoods.tree.order), follow(places, inverse(hoods.tree.order))
    # At a rim half of a neighbourhood is empty, and its centroid lies 0.42 of its reach inward.
    offsets = hoods.offsets()
    planes = _one_sided_planes(hoods, np.sqrt(means.masses))
    offsets -= dots(offsets, planes.normals)[:, None] * planes.normals
    emptiness = np.interp(np.sqrt(dots(offsets, offsets)) / hoods.reach, (0.2, 0.42), (0, 0.5))
    if count == NEIGHBOURS:  # fewer neighbours are as lopsided by chance
        hoods = hoods._replace(areas=hoods.areas * (1 - emptiness))
    return Layer(means, hoods, planes, places)


def thick_sheets(hoods: Neighbourhoods, thickness: np.ndarray) -> np.ndarray:
    """A mask of the samples around which the points scatter by over a third of a spacing."""
    return hoods.average(9 * thickness**2 > hoods.areas) > 0.3


def sheet_areas(hoods: Neighbourhoods, thickness: np.ndarray) -> np.ndarray:
    """The areas that say how far a sheet reaches past its samples, which is further in two places.

    Points scatter along a thick sheet as far as across it. And where dense samples meet sparse
    ones, the gap between them is the sparse ones' to span.
    """
    areas = np.clip((2.5 * thickness) ** 2, hoods.areas, 3 * hoods.areas)
    sparse = np.flatnonzero(hoods.reach > 2 * hoods.average(hoods.reach))
    spans = hoods.reach[sparse] ** 2 / 12
    for rows in (hoods.rows[sparse], hoods.rows[hoods.rows[sparse], -1]):
        np.maximum.at(areas, rows[:, 1:], spans[:, None])
    return areas


def _one_sided_planes(hoods: Neighbourhoods, masses: np.ndarray) -> Planes:
    """A plane for each neighbourhood, or for its nearest few where it reaches through a wall."""
    planes = fit_planes(hoods.tree.points, hoods.rows, masses)
    rows = np.flatnonzero(planes.roughness > 0.4)
    near = fit_planes(hoods.tree.points, hoods.rows[rows, :8], masses)
    # So few points of a noisy sheet are seldom three times as flat by chance.
    better = 3 * near.roughness < planes.roughness[rows]
    for whole, part in zip(planes, near, strict=True):
        whole[rows[better]] = part[better]
    return planes
