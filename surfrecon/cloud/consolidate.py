"""Consolidation: a cloud of any thickness and density becomes one thin layer of weighted means.

Points climb to the ridge of their density by subspace-constrained mean shift (Ozertem and Erdogmus
2011), and those that arrive close together are averaged where they were. Clustering them without
the climb would join points of like height, whose mean is no nearer to the middle of the sheet.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks, report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.envelope import splat_envelope
from surfrecon.cloud.points import Points, sorted_points
from surfrecon.cloud.roughness import NEAR, NEIGHBOURS
from surfrecon.cloud.scale import find_scale
from surfrecon.spatial.clusters import cluster_within, label_means
from surfrecon.spatial.neighbours import average, nearest
from surfrecon.spatial.planes import plus_outer, principal_axes
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.triples import dot, minus, plus_scaled, row
from surfrecon.spatial.vectors import follow, inverse, unit

_PLAIN = 0.2  # a cluster's radius over that of plain surface, which leaves thirty samples across it
_BAND = 2.2  # thicknesses from the ridge, beyond which points hardly count
_PLENTY = 150_000  # points, beyond which samples grow slowly in number
_FILLED = 0.5  # splats with less than this share in sheets fill their object


class Means(NamedTuple):
    """Weighted means of the points of a cloud, with what those points knew."""

    points: np.ndarray
    masses: np.ndarray  # the sum of the points' weights
    thickness: np.ndarray  # of the sheet around them, before it was consolidated
    radii: np.ndarray  # within which points may be averaged
    normals: np.ndarray | None  # as given; shorter where they disagree, and zero where unknown
    towards: np.ndarray | None  # the same for the directions to the sensors
    colors: np.ndarray | None

    def select(self, rows: np.ndarray) -> "Means":
        return Means(*(None if part is None else part.take(rows, axis=0) for part in self))  # type: ignore[arg-type]

    def merged(self, labels: np.ndarray) -> "Means":
        means = [None if part is None else label_means(labels, part, self.masses) for part in self]
        return Means(*means)._replace(masses=np.bincount(labels, self.masses))  # type: ignore[arg-type]


def consolidate(
    cloud: PointCloud, noise: float | None, share: float
) -> tuple[Points, Means, np.ndarray]:
    """The points that count, their means, and for each of those points the row of its mean.

    The cloud is a `share` of its scan.
    A `noise` that is known limits the thickness, and at 0 nothing but near copies is averaged.
    """
    report("Finding the scale", 0, 0)
    points, rows, tree, levels = sorted_points(cloud)
    masses = points.masses
    normals, views, colors = (
        None if part is None else part.take(rows, axis=0)
        for part in (cloud.normals, cloud.viewpoints, cloud.colors)
    )
    thickness, radius, plain, smooth, in_sheets = find_scale(tree, masses, levels)
    del levels
    # Weights without sides are those of splats, which stand for a volume and need not form a skin.
    splats = cloud.weights is not None and np.ptp(masses) > 0 and normals is None and views is None
    if splats and thickness.any() and in_sheets < _FILLED:
        means = _enveloped(tree, masses, colors)
        skin = build_tree(means.points)
        means = means.select(skin.order)
        places = follow(points.places, nearest(skin, tree.points, 1)[0][:, 0])
        return Points(means.points, means.masses, places), means, np.arange(len(skin.order))
    if noise is not None:
        thickness, plain = (
            np.minimum(thickness, noise),
            plain if noise else np.minimum(plain, radius),
        )
    # A slight thickness can as well be the curvature of an object too small for a probe.
    thick = thickness > radius / 8
    radii = np.maximum(thick * thickness, _PLAIN * plain)
    # A large scan's smooth parts are merged even where they show detail, or its cost would soar.
    surplus = np.clip(len(cloud) / share / _PLENTY - 1, 0, 12) * (noise != 0)
    radii = np.maximum(radii, np.sqrt(surplus) / 3 * smooth * radius)
    towards = None if views is None else np.nan_to_num(unit(views - tree.points))
    means = Means(tree.points, masses, thickness, radii, normals, towards, colors)

    report("Averaging noise", 0, 0)
    # Climbing in small clusters keeps the cost from growing with the density.
    thick &= thickness > radii / 3
    labels = cluster_within(tree, np.where(thick, 0.7 * radii, radii), _own_sides(means))
    thick = label_means(labels, thick, masses) > 0.5
    means, places = means.merged(labels), labels
    if not (climbing := np.flatnonzero(thick)).size:
        return points, means, places
    ridge, sides = means.points.copy(), _own_sides(means)
    for _ in range(2):
        ridge, sides = _climbed(ridge, sides, means, climbing)
    tree = build_tree(ridge)
    sides = None if sides is None else sides[tree.order]
    labels = cluster_within(tree, (thick * means.radii)[tree.order], sides)[inverse(tree.order)]
    # Student's weights keep the long tails of photogrammetry and splats from pulling on a mean.
    climbs = np.square(ridge - means.points).sum(axis=1) / (np.square(means.thickness) + 1e-300)
    means = means._replace(masses=means.masses / (1 + (climbs / (2 * _BAND**2)) ** 2))
    return points, means.merged(labels), labels[places]


def _enveloped(tree: Tree, masses: np.ndarray, colors: np.ndarray | None) -> Means:
    """Means on the envelope of the points, in the colours of the points beneath them."""
    points, normals, height = splat_envelope(tree, masses)
    if colors is not None:
        rows = nearest(tree, points, NEAR)[0]
        colors = average(masses[:, None] * colors, rows) / average(masses, rows)[:, None]
    ones = np.ones(len(points))
    return Means(points, ones, height / 2 * ones, height * ones, normals, None, colors)


def _own_sides(means: Means) -> np.ndarray | None:
    return means.normals if means.normals is not None else means.towards


def _climbed(
    points: np.ndarray, sides: np.ndarray | None, means: Means, climbing: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The points after a step towards the ridge, and their sides averaged over that step."""
    tree, moved = build_tree(points), points.copy()
    known = np.zeros_like(points) if sides is None else sides
    averaged = known.copy()

    def climb(start: int, stop: int) -> None:
        chosen = climbing[start:stop]
        # So many clusters reach about as far as the band.
        rows, reach = nearest(tree, points[chosen], 2 * NEIGHBOURS)
        arrays = points, means.masses, _BAND * means.thickness, known
        _climb(*arrays, chosen, tree.order[rows], reach, moved, averaged)

    map_blocks(climb, len(climbing), 8192)
    return moved, None if sides is None else averaged


@uncounted
def _climb(
    points: np.ndarray,
    masses: np.ndarray,
    bands: np.ndarray,
    sides: np.ndarray,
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
        height, band = 0.0, bands[i] ** 2 + 1e-300
        for _ in range(2):
            total, rise, mean_side = 1e-300, 0.0, (0.0, 0.0, 0.0)
            for j in rows[entry]:
                step = minus(row(points, j), here)
                above = dot(step, normal)
                along = max(1 - (dot(step, step) - above * above) / min(widest, 2 * band), 0.0)
                across = max(1 - (above - height) ** 2 / band, 0.0)
                weight = masses[j] * along * across * _alike(side, row(sides, j))
                total, rise = total + weight, rise + weight * above
                mean_side = plus_scaled(mean_side, weight, row(sides, j))
            height = rise / total
        for axis in range(3):
            moved[i, axis] = here[axis] + height * normal[axis]
            averaged[i, axis] = mean_side[axis] / total


@inner
def _alike(side: tuple[float, float, float], other: tuple[float, float, float]) -> float:
    """1 for points on one side of a wall or of unknown side, and 0 for those on opposite sides."""
    return min(1 + dot(side, other), 1.0)
