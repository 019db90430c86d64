"""h(x, y) by local universal kriging, on overlapping patches that are blended.

The patches sit on the cells of a quadtree, which are small among the points and large in gaps.
Each fits a plane and a kernel to the points around it. The marginal likelihood tells it how much to
smooth, and whether the ground has a grain, as along a bank or a ditch.

Only the patches that a call needs are fitted, and none is kept. So the memory is that of the
points, and any part of the plan can be worked on by itself.
"""

import copy
import math
from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import map_blocks
from surfrecon.kernels import radial
from surfrecon.solvers.local import fit_local
from surfrecon.solvers.predict import predict_batch
from surfrecon.solvers.variances import posterior_variances
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.terrain.given_contours import (
    among_contours,
    contour_interval,
    headroom,
    spread_search,
)
from surfrecon.terrain.overlaps import add_entries, find_entries
from surfrecon.terrain.search import OCTANTS, Ground, flat


@radial(order=1)
def taut(r: float) -> float:
    """Smooth within r = 1. Beyond, it is −r, which carries no slope on into a gap."""
    return -(r + math.exp(-r))


_KERNEL = taut(scale=0.6)  # in spacings: half or twice this is worse at withheld points
_PLANE = 2  # the order of the tail
_EACH = 4  # points from each octant: three lose accuracy, and six gain none
_NOISES = np.array([0.01, 0.3, 10.0])  # over the amplitude: from interpolation to nearly a plane
_GRAIN = 3.0  # the most by which a patch looks further along a grain than across it
_PROBES = np.radians([0, 60, 120])  # the grains that are tried, to find the direction between
_LOW_NOISE = np.array([0.1])  # for trying grains, where a bank must not pass for noise
_CLEAR = 8.0  # the swing of −2 log likelihood with direction at which a grain is mostly believed
# A cell is split if its side is over 1.3 times the distance from its centre to the 22nd point.
# Any factor under √2 splits every cell that holds so many, even in a corner.
_SPLIT, _CELL_POINTS = 1.3, 22
_TYPICAL_CELL = 3.0  # in spacings: the largest that evenly spread points seldom split
_SUPPORT = 1.0  # in sides of a cell: every place is well inside some patch
_ACROSS = 4.0  # among contours, the spacing that the kernel gets, over the distance to most points
_DRAWN = 0.03  # times the noise: a contour was smoothed when it was drawn
_QUERIES, _PATCHES = 1 << 15, 512  # at a time
_CHILDREN = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])


class Estimates(NamedTuple):
    """What is known of the ground at some places."""

    heights: np.ndarray
    noises: np.ndarray  # the standard deviation of a point about the ground
    deviations: np.ndarray  # the standard deviation of the height, if it was asked for


class Kriging:
    """The height of the ground anywhere in the plane. Beyond the points it soon levels off."""

    def __init__(self, ground: Ground, steepness: float = 1.0) -> None:
        """`steepness` is the length in the plan of one unit of height."""
        self.ground, self.steepness = ground, steepness
        self.spacing = float(np.median(ground.spacings(ground.sample[:, :2])))
        self.interval = contour_interval(ground)
        # Dense, noisy points differ from their neighbours by several spacings. But they all differ
        # alike, and by little. Points that differ by more than this are at different levels.
        closest = ground.take(ground.search(ground.sample[:, :2], 1, 1)[0][:, 0])[1]
        steps = np.abs(closest - ground.sample[:, 2])
        self.roughness = min(
            11 * np.quantile(steps, 0.25), np.sqrt(ground.hull.area) / steepness / 100
        )

    def heights(self, places: np.ndarray) -> np.ndarray:
        """h at (n, 2) places."""
        return self.estimate(places, deviations=False).heights

    def unsmoothed(self, places: np.ndarray) -> np.ndarray:
        """h with little smoothing, for sums: noise cancels in those, and a rounded top does not."""
        return self.estimate(places, deviations=False, noises=_LOW_NOISE).heights

    def estimate(
        self, places: np.ndarray, *, deviations: bool = True, noises: np.ndarray = _NOISES
    ) -> Estimates:
        """The blend of the patches at (n, 2) places. Deviations take several times as long."""
        result, tree = np.empty((3, len(places))), build_tree(flat(places))

        def blend(start: int, stop: int) -> None:
            queries = build_tree(tree.points[start:stop], sort=False)
            (centres, sides), sums = self._cover(queries), np.zeros((stop - start, 6))
            for first in range(0, len(centres), _PATCHES):
                some = slice(first, first + _PATCHES)
                beyond = np.zeros_like(sides[some])
                fitted = _Patches(self.ground, centres[some], beyond, noises, self.interval)
                supports = _SUPPORT * sides[some]
                found = find_entries(queries, centres[some], supports, fitted.maps, fitted.radii)
                own = fitted.estimate(found.patches, found.places, found.tail_places, deviations)
                add_entries(found, own, fitted.constants, sums)
            result[:, tree.order[start:stop]] = _bounded(*sums.T[:5] / (sums[:, 5] + 1e-300))

        map_blocks(blend, len(places), _QUERIES)
        return Estimates(*result)

    def left_out(self, places: np.ndarray, radii: np.ndarray | float = 0.0) -> Estimates:
        """At each place, the estimate of one patch that sees no point within its radius."""
        beyond, result = np.broadcast_to(radii, len(places)), np.empty((5, len(places)))
        if beyond.any():  # A plane needs three points, which the hull's corners vouch for.
            corners = np.array(self.ground.hull.exterior.coords[:-1]) @ [1, 1j]
            corners = corners[:: len(corners) // 16 + 1]
            outside = np.abs(corners - (places @ [1, 1j])[:, None]) > 1.01 * beyond[:, None]
            beyond = beyond * (outside.sum(axis=1) >= 3)

        def fit(start: int, stop: int) -> None:
            some, middles = slice(start, stop), np.zeros((stop - start, 2))
            fitted = _Patches(self.ground, places[some], beyond[some], _NOISES, self.interval)
            result[:2, some] = fitted.estimate(np.arange(len(middles)), middles, middles, False)
            result[2:, some] = fitted.constants.T

        map_blocks(fit, len(places), _PATCHES)
        return _bounded(*result)

    def taut(self, places: np.ndarray) -> np.ndarray:
        """The heights by one patch each, if contours were points like any others."""
        plain = copy.copy(self)
        plain.interval = 0.0
        return plain.left_out(places).heights

    def _cover(self, queries: Tree) -> tuple[np.ndarray, np.ndarray]:
        """The centres and sides of the quadtree's leaves whose patches reach the queries."""
        west, south, east, north = self.ground.hull.bounds
        # The root holds the points with a wide margin, and has leaves of the typical size.
        side = _TYPICAL_CELL * self.spacing
        side *= 2 ** np.ceil(np.log2(4 * max(east - west, north - south) / side + 8))
        centres, leaves, sides = np.array([[west + east, south + north]]) / 2, [], []
        # A survey of a few points needs several patches too, or their centres would lie outside it.
        count = int(np.clip(self.ground.count // 16, 2, _CELL_POINTS))
        while len(centres):
            split = self.ground.are_crowded(centres, side / _SPLIT, count)
            split &= side > 1e-6 * self.spacing
            leaves.append(centres[~split])
            sides.append(np.full(len(leaves[-1]), side))
            centres, side = (centres[split, None] + side / 4 * _CHILDREN).reshape(-1, 2), side / 2
            centres = centres[nearest(queries, flat(centres), 1)[1] < _SUPPORT * side]
        cells = build_tree(flat(np.concatenate(leaves)))
        return cells.points[:, :2].copy(), np.concatenate(sides)[cells.order]


class _Patches:
    """The fits around some centres, each in a plan that is shrunk along the ground's grain.

    constants: (patches, 3), the deviation of the noise, and the least and the greatest height.
    """

    def __init__(
        self,
        ground: Ground,
        centres: np.ndarray,
        beyond: np.ndarray,
        noises: np.ndarray,
        interval: float,
    ) -> None:
        numbers, distances = ground.search(centres, OCTANTS, _EACH, beyond=beyond[:, None])
        contoured = np.zeros(len(centres), bool)
        if interval:
            wide, far = spread_search(ground, centres, _EACH, beyond[:, None])
            contoured = among_contours(ground, wide, interval)
            numbers[contoured], distances[contoured] = wide[contoured], far[contoured]
        rows, absent = np.arange(len(centres)), numbers < 0
        closest = distances.argmin(axis=1)
        places, heights, repeats = ground.take(
            np.where(absent, numbers[rows, closest, None], numbers)
        )
        limits = np.array([heights.min(axis=1), heights.max(axis=1)])
        self.radii = np.where(absent, 0, distances).max(axis=1)
        steps = (places - centres[:, None]).mT
        self._tail_sites = steps / self.radii[:, None, None]

        # The kernel's scale follows the spacing of the points, and not the width of a gap.
        spacings = ground.spacings(places[rows, closest])[:, None, None]
        if contoured.any():
            limits[:, contoured] += headroom(heights[contoured], absent[contoured], interval)
            lengths = np.where(absent, np.nan, distances)[contoured]
            spacings[contoured, 0, 0] = _ACROSS * np.nanmedian(lengths, axis=1)
        noise = np.where(absent, np.inf, 1 / repeats)
        noise[contoured] *= _DRAWN
        self.maps = _grain(steps / spacings, heights, noise, self._tail_sites) / spacings
        self._sites = self.maps @ steps
        self._weights, self._amplitudes, factors, _ = fit_local(
            _KERNEL, self._sites, heights, noise, noises, order=_PLANE, tail_sites=self._tail_sites
        )
        self._noise = noise * factors[:, None]
        factors[contoured] *= _DRAWN
        self.constants = np.column_stack([np.sqrt(self._amplitudes * factors), *limits])

    def estimate(
        self, patches: np.ndarray, places: np.ndarray, tail_places: np.ndarray, deviations: bool
    ) -> np.ndarray:
        """(2, n): the heights at places as `Entries` has them, and their deviations if asked."""
        result = np.zeros((2, len(patches)))
        result[0] = predict_batch(
            _KERNEL, self._sites, self._weights, patches, places,
            order=_PLANE, tail_queries=tail_places,
        )  # fmt: skip
        if deviations:
            variances = posterior_variances(
                _KERNEL, self._sites, self._noise, patches, places,
                order=_PLANE, tail_sites=self._tail_sites, tail_queries=tail_places,
            )  # fmt: skip
            result[1] = np.sqrt(self._amplitudes[patches] * variances)
        return result


def _bounded(*rows: np.ndarray) -> Estimates:
    """Held within what the points around allow, the ground neither rings at a bank nor sags."""
    heights, deviations, noises, lowest, highest = rows
    return Estimates(heights.clip(lowest, highest), noises, deviations)


def _grain(
    sites: np.ndarray, heights: np.ndarray, noise: np.ndarray, tail_sites: np.ndarray
) -> np.ndarray:
    """Each patch's geometric anisotropy, as a (2, 2) map.

    The cost of a fit swings with the direction φ of the grain as cos 2(φ − φ₀), which three trials
    determine. The deeper the swing, the stronger the grain.
    """
    probes = _stretches(_PROBES, np.full(len(_PROBES), _GRAIN))
    heights, noise, tail_sites = (
        np.concatenate([part] * len(probes)) for part in (heights, noise, tail_sites)
    )
    sites = np.concatenate(probes[:, None] @ sites)
    fits = fit_local(
        _KERNEL, sites, heights, noise, _LOW_NOISE, order=_PLANE, tail_sites=tail_sites
    )
    costs = fits.cost.reshape(len(probes), -1)
    swing = -(np.exp(2j * _PROBES)[:, None] * costs).sum(axis=0) * 2 / len(_PROBES)
    return _stretches(np.angle(swing) / 2, _GRAIN ** np.tanh(np.abs(swing) / _CLEAR))


def _stretches(angles: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """(n, 2, 2) maps that keep areas, and bring points closer along a direction than across it."""
    cos, sin, root = np.cos(angles), np.sin(angles), np.sqrt(ratios)
    return np.column_stack([cos / root, sin / root, -sin * root, cos * root]).reshape(-1, 2, 2)
