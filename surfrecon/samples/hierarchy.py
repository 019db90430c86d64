"""The points at every scale: ever larger clusters, each with the shape of its neighbourhood."""

from typing import NamedTuple

import numpy as np

from surfrecon.samples.roughness import (
    LINE,
    NEAR,
    NEIGHBOURS,
    SMOOTH,
    chord_slopes,
    sheet_roughness,
)
from surfrecon.spatial.clusters import NO_SPREAD, Clusters, merge_clusters, nearest_leaders
from surfrecon.spatial.neighbours import average, nearest, spread_points
from surfrecon.spatial.planes import Planes, fit_planes
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import dots, inverse, unit

LEAST_THICKNESS = 1e-4  # over the radius, so that even an exact plane's has a logarithm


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
        """The mean by mass of (n, k) values over each pool."""
        sums = average(np.column_stack([self.masses, self.masses[:, None] * values]), self.pools)
        return sums[:, 1:] / sums[:, :1]


def build_levels(tree: Tree, masses: np.ndarray, normals: np.ndarray | None) -> list[Level]:
    """Levels, finest first, each with about a third of the clusters of the last."""
    clusters, levels = Clusters(masses, tree.points, NO_SPREAD), []
    while len(clusters.masses) >= 10 * NEAR:
        leaders = spread_points(tree, NEAR // 2)
        rows, reach = nearest(tree, tree.points.take(leaders, axis=0), NEAR)
        planes = fit_planes(tree.points, rows, clusters.masses, clusters.covariances)
        roughness, thickness = sheet_roughness(planes), planes.spreads[:, 0]
        if normals is not None and len(clusters.masses) == len(masses):
            rough = np.flatnonzero(roughness > SMOOTH)
            slopes = chord_slopes(tree.points, normals, rows[rough])
            roughness[rough] = np.minimum(roughness[rough], slopes)
            thickness[rough] = np.minimum(thickness[rough], slopes * reach[rough] / 2)
        scales = np.log(np.column_stack([thickness + LEAST_THICKNESS * reach, reach]) + 1e-150)
        tangents = _tangents(tree.points, rows, planes)
        labels = nearest_leaders(tree.points, leaders, rows)
        clusters = merge_clusters(clusters, labels)
        tree = build_tree(clusters.means)
        clusters, order = clusters.select(tree.order), tree.order
        pools = nearest(tree, tree.points, NEIGHBOURS)[0]
        levels.append(
            Level(
                inverse(order)[labels],
                clusters.masses,
                clusters.means,
                scales[order],
                roughness[order],
                planes.normals[order],
                tangents[order],
                pools,
            )
        )
    return levels


def _tangents(points: np.ndarray, rows: np.ndarray, planes: Planes) -> np.ndarray:
    """The direction of each neighbourhood that is a line, and zeros for the others."""
    tangents, lines = np.zeros((len(rows), 3)), np.flatnonzero(planes.breadth < LINE)
    steps = points.take(rows[lines], axis=0)
    steps -= steps.mean(axis=1, keepdims=True)
    # One step of the power method is enough, from the farthest point of a line.
    tangents[lines] = unit(np.einsum("nk,nki->ni", dots(steps, steps[:, -1:]), steps))
    return tangents
