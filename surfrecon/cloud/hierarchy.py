"""The points at every scale: ever larger clusters, each with the shape of its neighbourhood."""

from typing import NamedTuple

import numpy as np

from surfrecon.spatial.clusters import Clusters, merge_clusters, nearest_leaders
from surfrecon.spatial.neighbours import average, nearest, spread_neighbourhoods
from surfrecon.spatial.planes import Planes, fit_planes
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import dots, inverse, unit

NEAR = 10  # points in a plane: so few that they stay on one side of a wall two spacings thick
LEAST_THICKNESS = 1e-4  # over the radius, so that even an exact plane's has a logarithm
_LINE = 0.35  # the breadth below which points span no plane: 3% of random sheets are so narrow
_PLAIN = 0.165  # the roughness up to which a plane needs no normals to vouch for it
_POOL = 16  # neighbourhoods that judge a place together, since any one can be flat by chance


class Level(NamedTuple):
    labels: np.ndarray  # for each cluster of the level below, its cluster here
    masses: np.ndarray
    means: np.ndarray
    scales: np.ndarray  # (n, 2) the log thickness and log radius of each cluster's neighbourhood
    roughness: np.ndarray  # of that neighbourhood
    normals: np.ndarray  # of its plane
    tangents: np.ndarray  # of its line, or zero if it is no line
    pools: np.ndarray  # (n, _POOL) the nearest clusters

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """The mean by mass of (n, k) values over each pool."""
        sums = average(np.column_stack([self.masses, self.masses[:, None] * values]), self.pools)
        return sums[:, 1:] / sums[:, :1]


def build_levels(tree: Tree, masses: np.ndarray, normals: np.ndarray | None) -> list[Level]:
    """Levels, finest first, each with about a third of the clusters of the last."""
    clusters, levels = Clusters(masses, tree.points, np.empty((0, 6))), []
    while len(clusters.masses) >= 10 * NEAR:
        leaders, rows, reach = spread_neighbourhoods(tree, NEAR // 2, NEAR)
        planes = fit_planes(tree.points, rows, clusters.masses, clusters.covariances)
        roughness, thickness = sheet_roughness(planes), planes.spreads[:, 0]
        if normals is not None and len(clusters.masses) == len(masses):
            rough = np.flatnonzero(roughness > _PLAIN)
            slopes = chord_slopes(tree.points, normals, rows[rough])
            roughness[rough] = np.minimum(roughness[rough], slopes)
            thickness[rough] = np.minimum(thickness[rough], slopes * reach[rough] / 2)
        scales = np.log(np.column_stack([thickness + LEAST_THICKNESS * reach, reach]) + 1e-150)
        tangents = _tangents(tree.points, rows, planes)
        labels = nearest_leaders(tree.points, leaders, rows)
        clusters = merge_clusters(clusters, labels)
        tree = build_tree(clusters.means)
        clusters, order = clusters.select(tree.order), tree.order
        pools = nearest(tree, tree.points, _POOL)[0]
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
    tangents, lines = np.zeros((len(rows), 3)), np.flatnonzero(planes.breadth < _LINE)
    steps = points.take(rows[lines], axis=0)
    steps -= steps.mean(axis=1, keepdims=True)
    # One step of the power method is enough, from the farthest point of a line.
    tangents[lines] = unit(np.einsum("nk,nki->ni", dots(steps, steps[:, -1:]), steps))
    return tangents


def sheet_roughness(planes: Planes) -> np.ndarray:
    """The planes' roughness, but 1 for a line, whose noise can happen to lie in one plane."""
    return np.where(planes.breadth < _LINE, 1.0, planes.roughness)


def chord_slopes(points: np.ndarray, normals: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How badly normals explain each neighbourhood, in the units of a plane's roughness.

    On a circle, a chord is at right angles to the mean of its ends' normals. So this measure hardly
    feels shape, and true normals vouch for a wire or a crease that no plane fits.
    """
    own, others = normals[rows[:, :1]], normals[rows[:, 1:5]]
    steps = points[rows[:, 1:5]] - points[rows[:, :1]]
    rises = np.abs(dots(steps, own + others)).sum(axis=1)
    slopes = rises / (np.sqrt(dots(steps, steps)).sum(axis=1) + 1e-300)
    return np.where(np.abs(dots(own, others)).min(axis=1) > 0, slopes, 1.0)
