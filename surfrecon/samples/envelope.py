"""The envelope of points that form no skin: splats that fill an object, or a thin limb in noise.

It is a level set of the distance to a measure (Chazal, Cohen-Steiner and Mérigot 2011): the root
mean square distance to the nearest few points, by weight. The level is far enough out to bridge the
gaps between points, and the places on it then move back in, as in a morphological closing.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.cloud import PointCloud
from surfrecon.samples.opaque import find_opaque
from surfrecon.samples.roughness import NEAR, NEIGHBOURS
from surfrecon.samples.table import Table
from surfrecon.spatial.clusters import cluster_within, label_means
from surfrecon.spatial.neighbours import average, nearest
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import dots, follow, spread_rows, unit

_MARGIN = 1.3  # over the points' own distance, which in the gaps between them is larger
_BRIDGED = 0.97  # the share of the splats whose gaps one level for all of them closes
_FILLED, _CLEAN = 0.5, 0.8  # shares in sheets: splats fill their object, or are a clean skin
_SKIN = 0.1  # of the way from the points out to that level: keeps the sides of a thin part apart


class Envelope(NamedTuple):
    """Places on a level set of the distance to some points."""

    centres: np.ndarray  # (n, 3) of the points that are nearest to each place
    normals: np.ndarray  # (n, 3) from there towards the place
    heights: np.ndarray  # (n,) of the place over its centre
    levels: np.ndarray  # (n,) the distance that it lies at
    rows: np.ndarray  # (n,) of the nearest point

    def select(self, kept: np.ndarray) -> "Envelope":
        return Envelope(*(part[kept] for part in self))

    def places(self, heights: np.ndarray) -> np.ndarray:
        """The places at these heights over their centres."""
        return self.centres + heights[:, None] * self.normals

    def skin(self, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those places thinned to an even spacing, with their mean normals and their `rows`."""
        tree = build_tree(self.places(heights))
        normals, ones = self.normals[tree.order], np.ones(len(heights))
        labels = cluster_within(tree, self.levels[tree.order] / 3, normals)
        places, normals = (label_means(labels, values, ones) for values in (tree.points, normals))
        return places, normals, self.rows[tree.order[np.unique(labels, return_index=True)[1]]]


def splat_envelope(splats: Table, in_sheets: float, cloud: PointCloud | None) -> Table | None:
    """Even places around all splats, with outward normals, in the colours of those beneath them.

    If the `cloud` of the whole scan has their shapes, that is the surface that a viewer sees. None
    if so large a share of their centres lies `in_sheets` that those are the better surface.
    """
    if in_sheets >= _CLEAN or len(splats.masses) < NEIGHBOURS:
        return None
    tree, masses, colors = splats.tree, splats.masses, splats.colors
    some = spread_rows(len(masses), 10_000)
    own = bridging_levels(tree, masses, tree.points[some])
    level = np.quantile(own, _BRIDGED, weights=masses[some], method="inverted_cdf")
    envelope = None if cloud is None else _seen_envelope(cloud, level)
    if envelope is None:
        if not 0 < in_sheets < _FILLED:
            return None
        levels = np.full(len(masses), level)
        seeds = np.unique(cluster_within(tree, levels / 2), return_index=True)[1]
        envelope = find_envelope(tree, masses, levels, seeds)
    points, normals, _ = envelope.skin(_SKIN * envelope.heights)
    skin, ones = build_tree(points), np.ones(len(points))
    if colors is not None:
        rows = nearest(tree, skin.points, NEAR)[0]
        colors = average(masses[:, None] * colors, rows) / average(masses, rows)[:, None]
    places = follow(splats.places, nearest(skin, tree.points, 1)[0][:, 0])
    heights = _SKIN * envelope.levels[0] * ones
    return Table(
        skin, places, ones, normals[skin.order], None, colors, heights / 2, heights, 0 * ones
    )


def _seen_envelope(cloud: PointCloud, level: float) -> Envelope | None:
    """The splats' opaque surface as an envelope without height, if they have one."""
    if (seen := find_opaque(cloud, level)) is None:
        return None
    zeros = np.zeros(len(seen.places))
    levels = zeros + 4.5 * seen.step  # which `skin` thins to a step and a half
    return Envelope(seen.places, seen.normals, zeros, levels, zeros.astype(int))


def find_envelope(
    tree: Tree, masses: np.ndarray, levels: np.ndarray, seeds: np.ndarray
) -> Envelope:
    """Places all around the points in the rows `seeds`, at the `levels` of their nearest points."""

    def land(start: int, stop: int) -> Envelope:
        rows = seeds[start:stop].repeat(NEAR)
        steps = unit(np.random.default_rng(start).normal(size=(len(rows), 3)))
        places = tree.points[rows] + levels[rows, None] * steps
        for _ in range(4):
            near, centres, squares = _measure(tree, masses, places)
            level, steps = average(levels, near), places - centres
            # The squared distance is that to the centre, plus the variance of the points.
            heights = np.sqrt((level**2 - squares + dots(steps, steps)).clip(0))
            envelope = Envelope(centres, unit(steps), heights, level, near[:, 0])
            places = envelope.places(heights)
        # Places that start deep among the points never settle.
        return envelope.select(
            (np.abs(np.sqrt(squares) / level - 1) < 0.05) & (heights > level / 2)
        )

    return Envelope(*map(np.concatenate, zip(*map_blocks(land, len(seeds), 1024), strict=True)))


def bridging_levels(tree: Tree, masses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each of these points of the tree, a level that passes over the gaps around it."""

    def measure(start: int, stop: int) -> np.ndarray:
        return _measure(tree, masses, points[start:stop])[2]

    return _MARGIN * np.sqrt(np.concatenate(map_blocks(measure, len(points), 8192)))


def _measure(tree: Tree, masses: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows of the points nearest to each place, their centre, and their squared distance."""
    rows = nearest(tree, places, NEIGHBOURS)[0]
    shares = masses[rows] / masses[rows].sum(axis=1, keepdims=True)
    steps = tree.points.take(rows, axis=0) - places[:, None]
    offsets = (shares[:, None] @ steps)[:, 0]
    return rows, places + offsets, dots(shares, dots(steps, steps))
