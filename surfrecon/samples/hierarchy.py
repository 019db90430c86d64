"""The points at every scale: ever larger clusters, each with the shape of its neighbourhood."""

from functools import partial
from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import map_blocks, together
from surfrecon.samples.roughness import (
    LINE,
    NEAR,
    NEIGHBOURS,
    SMOOTH,
    chord_slopes,
    sheet_roughness,
)
from surfrecon.spatial.clusters import NO_SPREAD, Clusters, merge_clusters, nearest_leaders
from surfrecon.spatial.neighbours import average, covering, nearest
from surfrecon.spatial.planes import Planes, fit_planes
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import dots, inverse, unit

LEAST_THICKNESS = 1e-4  # over the radius, so that even an exact plane's has a logarithm
_BLOCK = 16384  # clusters that one thread gathers, with all their arrays in its cache


class Level(NamedTuple):
    labels: np.ndarray  # for each cluster of the level below, its cluster here
    masses: np.ndarray
    means: np.ndarray
    scales: np.ndarray  # (n, 2) the log thickness and log radius of each cluster's neighbourhood
    roughness: np.ndarray  # of that neighbourhood
    normals: np.ndarray  # of its plane
    tangents: np.ndarray  # of its line, or zero if it is no line
    pools: np.ndarray  # (n, NEIGHBOURS) the nearest clusters

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """The mean by mass of (n,) or (n, k) values over each pool."""
        return average(values, self.pools, self.masses)


def build_levels(tree: Tree, masses: np.ndarray, normals: np.ndarray | None) -> list[Level]:
    """Levels, finest first, each with about a third of the clusters of the last."""
    clusters, levels, pools = Clusters(masses, tree.points, NO_SPREAD), list[Level](), None
    while len(clusters.masses) >= 10 * NEAR:
        gather = partial(_gathered, tree, clusters, pools, None if levels else normals)
        labels, *columns = zip(*map_blocks(gather, len(clusters.masses), _BLOCK), strict=True)
        tree = build_tree(np.concatenate(columns.pop(0)))
        chains = [partial(_in_order, parts, tree.order) for parts in columns]
        numbers = partial(_numbered, labels, tree.order)
        search = partial(nearest, tree, tree.points, NEIGHBOURS)
        (pools, _), labels, masses, covariances, *shapes = together(search, numbers, *chains)
        clusters = Clusters(masses, tree.points, covariances)
        levels.append(Level._make((labels, masses, tree.points, *shapes, pools)))
    return levels


def _gathered(
    tree: Tree,
    clusters: Clusters,
    pools: np.ndarray | None,
    normals: np.ndarray | None,
    start: int,
    stop: int,
) -> tuple[np.ndarray, ...]:
    """Gather a block of clusters around some leaders, and measure the leaders' neighbourhoods.

    Returns the labels; the new means, masses and covariances; and the shapes of a `Level`.
    """
    own = Clusters(*(part[start:stop] for part in clusters))
    rows = nearest(tree, own.means, NEAR)[0] if pools is None else pools[start:stop, :NEAR]
    asked, covered = np.arange(start, stop), np.zeros(stop - start, bool)
    leaders = np.flatnonzero(covering(asked, rows[:, : NEAR // 2], start, covered))
    rows = rows[leaders]
    steps = tree.points.take(rows[:, -1], axis=0) - own.means.take(leaders, axis=0)
    planes = fit_planes(tree.points, rows, clusters.masses, clusters.covariances)
    reach, roughness = np.sqrt(dots(steps, steps)), sheet_roughness(planes)
    thickness, tangents = planes.spreads[:, 0], _tangents(tree.points, rows, planes)
    if normals is not None:
        rough = np.flatnonzero(roughness > SMOOTH)
        slopes = chord_slopes(tree.points, normals, rows[rough])
        roughness[rough] = np.minimum(roughness[rough], slopes)
        thickness[rough] = np.minimum(thickness[rough], slopes * reach[rough] / 2)
    scales = np.log(np.column_stack([thickness + LEAST_THICKNESS * reach, reach]) + 1e-150)
    labels = nearest_leaders(own.means, leaders, rows - np.int32(start))
    masses, means, covariances = merge_clusters(own, labels)
    return labels, means, masses, covariances, scales, roughness, planes.normals, tangents


def _in_order(parts: tuple[np.ndarray, ...], order: np.ndarray) -> np.ndarray:
    return np.concatenate(parts).take(order, axis=0)


def _numbered(labels: tuple[np.ndarray, ...], order: np.ndarray) -> np.ndarray:
    """The labels of all blocks, as rows of the tree that has put their clusters in this order."""
    rows = np.split(inverse(order), np.cumsum([part.max() + 1 for part in labels[:-1]], dtype=int))
    return np.concatenate([own.take(part) for own, part in zip(rows, labels, strict=True)])


def _tangents(points: np.ndarray, rows: np.ndarray, planes: Planes) -> np.ndarray:
    """The direction of each neighbourhood that is a line, and zeros for the others."""
    tangents, lines = np.zeros((len(rows), 3)), np.flatnonzero(planes.breadth < LINE)
    steps = points.take(rows[lines], axis=0)
    steps -= steps.mean(axis=1, keepdims=True)
    # One step of the power method is enough, from the farthest point of a line.
    tangents[lines] = unit(np.einsum("nk,nki->ni", dots(steps, steps[:, -1:]), steps))
    return tangents
