"""θ from its levels, wherever they are kept: in memory, or in the files of tiles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from surfrecon.cloud.samples import Samples
from surfrecon.kernels import Kernel
from surfrecon.solvers.patches import (
    Overlaps,
    Patches,
    find_overlaps,
    local_deviations,
    local_values,
)
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.vectors import dots
from surfrecon.spatial.winding import Dipoles, build_dipoles, surface_winding, winding_numbers

Local = Callable[[Patches, Kernel, Overlaps], np.ndarray]
Level = Callable[[Local, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""`level_means` of one level's patches."""

_FULL = 0.2  # the sum of weights, about 1 on the data, from which a level leaves the next nothing
_GUARD = (0.15, 0.35)  # from where the winding number has a say, to where it decides alone
_LEAST_WINDING = 0.15  # keeps the guard's scale sane when a flat scan is forced closed


class Closest(NamedTuple):
    """The sample nearest to each of some places, and its distance."""

    gaps: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    areas: np.ndarray
    variances: np.ndarray

    def select(self, rows: np.ndarray) -> "Closest":
        return Closest(*(values.take(rows, axis=0) for values in self))


def closest_in(samples: Samples, rows: np.ndarray, gaps: np.ndarray) -> Closest:
    """The `rows` of the samples, at these distances."""
    arrays = samples.tree.points, samples.normals, samples.areas, samples.variances
    return Closest(gaps, *(values.take(rows, axis=0) for values in arrays))


def find_closest(samples: Samples, points: np.ndarray) -> Closest:
    """The sample nearest to each point."""
    rows, gaps = nearest(samples.tree, points, 1)
    return closest_in(samples, rows[:, 0], gaps)


class Guard(NamedTuple):
    """What tells a solid's inside from its outside, far from the samples."""

    dipoles: Dipoles
    winding: float  # on the surface


def make_guard(samples: Samples) -> Guard:
    """The guard of the solid that the samples bound."""
    dipoles = build_dipoles(samples.tree, samples.normals, samples.areas)
    return Guard(dipoles, max(surface_winding(dipoles), _LEAST_WINDING))


def level_means(
    patches: Patches, kernel: Kernel, local: Local, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At each point, the weighted mean of what the patches say, and the sum of their weights."""
    found = find_overlaps(patches, points)
    return found.mean(local(patches, kernel, found), len(points))


class Blend(NamedTuple):
    """Levels, finest first, each of which takes its share of what the finer ones leave."""

    levels: list[Level]
    closest: Callable[[np.ndarray], Closest]
    guard: Guard | None  # of a closed surface

    def values(
        self, points: np.ndarray, reach: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        """θ, or NaN outside the finest patches and the `reach` of the nearest sample's area."""
        values, left = self._shares(points, self.levels[:1], local_values)
        if not (far := np.flatnonzero(left)).size:
            return values
        closest = self.closest(points[far])
        if reach is not None:
            near = closest.gaps <= reach(closest.areas)
            values[far[~near]] = np.nan
            far, closest = far[near], closest.select(np.flatnonzero(near))
        places, distances = points[far], closest.gaps
        coarse, unreached = self._shares(places, self.levels[1:], local_values)
        if self.guard:
            # One bad patch can start a sheet that runs on for ever. The winding number is global.
            side = 0.5 - winding_numbers(self.guard.dipoles, places) / (2 * self.guard.winding)
            guess = 2 * side.clip(-0.5, 0.5) * distances
            say = ((np.abs(side) - _GUARD[0]) / (_GUARD[1] - _GUARD[0])).clip(0, 1)
            say *= say * (3 - 2 * say)
            coarse = (1 - say) * (coarse + unreached * guess).clip(-distances, distances)
            coarse += say * guess
        else:
            coarse += unreached * dots(places - closest.points, closest.normals)
        values[far] += left[far] * coarse
        return values

    def deviations(self, points: np.ndarray) -> np.ndarray:
        """The posterior standard deviation of θ."""
        deviations, left = self._shares(points, self.levels, local_deviations)
        far = np.flatnonzero(left)
        deviations[far] += left[far] * self.closest(points[far]).gaps
        return deviations

    @staticmethod
    def _shares(
        points: np.ndarray, levels: list[Level], local: Local
    ) -> tuple[np.ndarray, np.ndarray]:
        """The levels' shares of each value, finest first, and the share that none of them took."""
        values, left, rows = np.zeros(len(points)), np.ones(len(points)), np.arange(len(points))
        for level in levels:
            if not rows.size:
                break
            means, cover = level(local, points[rows])
            rest = (1 - np.minimum(cover / _FULL, 1)) ** 2
            values[rows] += left[rows] * (1 - rest) * means
            left[rows] *= rest
            rows = rows[rest > 0]
        return values, left
