"""θ from its levels, wherever they are kept: in memory, or in the files of tiles."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon.kernels import Kernel
from surfrecon.samples.samples import Samples
from surfrecon.solvers.patches import Patches, deviation_sums, weighted_sums
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.vectors import dots, taken
from surfrecon.spatial.winding import (
    OPENING,
    SOFTENING,
    Dipoles,
    build_dipoles,
    surface_winding,
    winding_numbers,
)
from surfrecon.views.beams import Beams, seen_through

Sums = Callable[[Patches, Kernel, np.ndarray], np.ndarray]
Level = Callable[[np.ndarray], Iterable[Patches]]
"""For some points, those parts of a level that can hold any of them."""


class Blending(NamedTuple):
    """The constants that θ's values depend on, besides its patches. A saved surface holds them."""

    # The sum of weights, about 1 on the data, from which a level leaves the next nothing. At the
    # corner of a scan, a sample can have as little as 0.05.
    full: float = 0.03
    # How far from ½ the winding number starts to have a say, and where it decides alone.
    guard_from: float = 0.15
    guard_to: float = 0.35
    least_winding: float = 0.15  # keeps the guard's scale sane when a flat scan is forced closed
    opening: float = OPENING
    softening: float = SOFTENING
    # In spacings from the samples: the guard's say over the finest level grows from half of this.
    trusted: float = 1.8


class Closest(NamedTuple):
    """The sample nearest to each of some places, and its distance."""

    gaps: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    areas: np.ndarray
    variances: np.ndarray
    solid: np.ndarray

    def select(self, rows: np.ndarray) -> "Closest":
        return Closest(*(taken(values, rows) for values in self))


def closest_in(samples: Samples, rows: np.ndarray, gaps: np.ndarray) -> Closest:
    """The `rows` of the samples, at these distances."""
    arrays = samples.tree.points, samples.normals, samples.areas, samples.variances, samples.solid
    return Closest(gaps, *(taken(values, rows) for values in arrays))


def in_the_air(beams: Beams | None, places: np.ndarray, closest: Closest) -> np.ndarray:
    """A mask of the places by a sheet that more views saw through than saw."""
    if beams is None:
        return np.zeros(len(places), bool)
    noise = np.sqrt(closest.variances)
    return ~closest.solid & (seen_through(beams, places, closest.normals, noise, closest.areas) > 0)


def surely_seen(beams: Beams | None, places: np.ndarray, closest: Closest) -> np.ndarray:
    """A mask of the places around which all beams ended, in more views than saw through them."""
    if beams is None:
        return np.zeros(len(places), bool)
    noise = np.sqrt(closest.variances)
    return seen_through(beams, places, closest.normals, noise, closest.areas, pixels=4) < 0


def find_closest(samples: Samples, points: np.ndarray) -> Closest:
    """The sample nearest to each point."""
    rows, gaps = nearest(samples.tree, points, 1)
    return closest_in(samples, rows[:, 0], gaps)


class Guard(NamedTuple):
    """What tells a solid's inside from its outside, far from the samples."""

    dipoles: Dipoles
    winding: float  # on the surface
    blending: Blending

    def opinion(self, places: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """θ as ± the distance to the samples, and its say, which is 0 at a winding number of ½."""
        # One bad patch can start a sheet that runs on for ever. The winding number is global.
        side = 0.5 - winding_numbers(self.dipoles, places) / (2 * self.winding)
        say = np.interp(np.abs(side), (self.blending.guard_from, self.blending.guard_to), (0, 1))
        return 2 * side.clip(-0.5, 0.5) * distances, say * say * (3 - 2 * say)


def make_guard(samples: Samples, blending: Blending) -> Guard | None:
    """The guard of the solids among the samples, if there are any."""
    if not samples.solid.any():
        return None
    samples = samples if samples.solid.all() else samples.select(samples.solid)
    dipoles = build_dipoles(
        samples.tree, samples.normals, samples.areas, blending.opening, blending.softening
    )
    return Guard(dipoles, max(surface_winding(dipoles), blending.least_winding), blending)


def whole_level(parts: list[Patches], points: np.ndarray) -> list[Patches]:
    """The `Level` of parts that are all in memory."""
    return parts


class Blend(NamedTuple):
    """Levels, finest first, each of which takes its share of what the finer ones leave."""

    levels: list[Level]
    kernel: Kernel
    closest: Callable[[np.ndarray], Closest]
    guard: Guard | None  # of the solids
    blending: Blending

    def values(self, points: np.ndarray) -> np.ndarray:
        """θ. Where no patch reaches, it is the height over the nearest sample's plane."""
        values, left = self._shares(points, self.levels[:1], weighted_sums)
        rows = np.arange(len(points)) if self.guard else np.flatnonzero(left)
        if not rows.size:
            return values
        closest = self.closest(points[rows])
        doubts = self._doubts(values[rows], closest)
        chosen = np.flatnonzero(left[rows] + doubts)
        rows, closest, doubts = rows[chosen], closest.select(chosen), doubts[chosen]
        places, fine, left = points[rows], values[rows], left[rows]

        guess, say = dots(places - closest.points, closest.normals), np.zeros(len(rows))
        if self.guard and (solid := np.flatnonzero(closest.solid)).size:
            guess[solid], say[solid] = self.guard.opinion(places[solid], closest.gaps[solid])
        coarse, far = np.zeros(len(rows)), np.flatnonzero(left)
        coarse[far], unreached = self._shares(places[far], self.levels[1:], weighted_sums)
        coarse[far] += unreached * guess[far]
        coarse = np.where(closest.solid, coarse.clip(-closest.gaps, closest.gaps), coarse)
        fine += doubts * say * ((1 - left) * guess - fine)
        values[rows] = fine + left * (coarse + say * (guess - coarse))
        return values

    def finest(self, points: np.ndarray) -> np.ndarray:
        """(n, 4): the finest level's value and gradient, or NaN where it leaves others a share."""
        parts = [weighted_sums(part, self.kernel, points, True) for part in self.levels[0](points)]
        sums, cover = sum(parts[1:], parts[0])
        weights = np.where(cover[:, :1] < self.blending.full, np.nan, cover[:, :1])
        sums /= weights
        sums[:, 1:] -= sums[:, :1] * cover[:, 1:] / weights
        return sums

    def _doubts(self, values: np.ndarray, closest: Closest) -> np.ndarray:
        """From 0 where the surface that these values point to passes a solid's sample, to 1.

        Around a stray or a wrong normal, a patch can blow a balloon that no sample is on.
        """
        aside = np.sqrt((closest.gaps**2 - values**2).clip(0) / (closest.areas + 1e-300))
        return (2 * aside / self.blending.trusted - 1).clip(0, 1) * closest.solid

    def deviations(self, points: np.ndarray) -> np.ndarray:
        """The posterior standard deviation of θ."""
        deviations, left = self._shares(points, self.levels, deviation_sums)
        far = np.flatnonzero(left)
        deviations[far] += left[far] * self.closest(points[far]).gaps
        return deviations

    def _shares(
        self, points: np.ndarray, levels: list[Level], local: Sums
    ) -> tuple[np.ndarray, np.ndarray]:
        """The levels' shares of each value, finest first, and the share that none of them took."""
        values, left = np.zeros(len(points)), np.ones(len(points))
        rows = np.arange(len(points))
        for level in levels:
            if not rows.size:
                break
            places = points if len(rows) == len(points) else points.take(rows, axis=0)
            for_all = [local(patches, self.kernel, places) for patches in level(places)]
            if for_all:
                sums = sum(for_all[1:], for_all[0])
                rows = rows[: _take_share(sums, self.blending.full, rows, values, left)]
        return values, left


@uncounted
def _take_share(
    sums: np.ndarray, full: float, rows: np.ndarray, values: np.ndarray, left: np.ndarray
) -> int:
    """Add one level to the values of these rows. Keeps and counts the rows with a share left."""
    count = 0
    for entry in range(len(rows)):
        row, cover = rows[entry], sums[1, entry, 0]
        rest = (1 - min(cover / full, 1.0)) ** 2
        values[row] += left[row] * (1 - rest) * (sums[0, entry, 0] / (cover + 1e-300))
        left[row] *= rest
        rows[count] = row
        count += rest > 0
    return count
