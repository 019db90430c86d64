"""Oriented points with their uncertainty: what a surface is fitted to."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.clean import Clean
from surfrecon.cloud.groups import find_groups, group_means
from surfrecon.spatial.neighbours import MOST_NEIGHBOURS, nearest
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import dots, unit

_FLOOR = 1e-3  # in spacings: the least noise assumed, which keeps close points from clashing
_GROUPING = 5.0  # points in a group, for each spacing of noise
_LARGEST_GROUP = 50
_WINDOW = 80.0  # neighbours that locate the middle of the noise, for each spacing of it


class Samples(NamedTuple):
    """Arrays are in the order of `tree.points`."""

    tree: Tree
    normals: np.ndarray  # (n, 3) unit, outward
    areas: np.ndarray  # (n,) of the surface that each stands for
    variances: np.ndarray  # (n,) of each position along its normal
    colors: np.ndarray | None  # (n, 3) uint8


def sorted_samples(
    points: np.ndarray,
    normals: np.ndarray,
    areas: np.ndarray,
    variances: np.ndarray,
    colors: np.ndarray | None = None,
) -> Samples:
    """Samples from arrays in any order."""
    tree = build_tree(points)
    rows = tree.order
    colors = None if colors is None else colors[rows]
    return Samples(tree, normals[rows], areas[rows], variances[rows], colors)


def make_samples(clean: Clean, noise: np.ndarray) -> Samples:
    """One sample for each point or, where the noise nears the spacing, for each small group."""
    tree, areas = clean.hoods.tree, clean.hoods.areas
    variances = np.maximum(noise**2, _FLOOR**2 * areas)
    ratio = float(np.sqrt(np.median(variances / areas)))
    size = min(round(_GROUPING * ratio - 0.5), _LARGEST_GROUP, len(areas) // 100)
    if size < 2:
        return Samples(tree, clean.normals, areas, variances, clean.colors)

    # Nearest neighbours in a thick sheet lie at like heights, so their mean is no nearer its
    # middle. Grouping the points as flattened onto the sheet mixes the heights.
    middles, normals = np.empty((2, len(areas), 3))

    def locate(start: int, stop: int) -> None:
        count = min(round(_WINDOW * ratio), MOST_NEIGHBOURS)
        rows = nearest(tree, tree.points[start:stop], count)[0]
        _same_side_means(tree.points, clean.normals, rows, middles[start:stop], normals[start:stop])

    map_blocks(locate, len(areas), 8192, "Averaging noise")
    normals = unit(normals)
    labels = find_groups(tree.points + dots(middles, normals)[:, None] * normals, size, normals)
    counts, points = np.bincount(labels), group_means(labels, tree.points)
    return sorted_samples(
        points,
        unit(group_means(labels, normals)),
        np.bincount(labels, areas),
        group_means(labels, variances) / counts,
        None if clean.colors is None else group_means(labels, clean.colors).round().astype("u1"),
    )


@uncounted
def _same_side_means(
    points: np.ndarray, normals: np.ndarray, rows: np.ndarray, steps: np.ndarray, sums: np.ndarray
) -> None:
    """The mean step to the neighbours and their summed normal, weighted by their agreement."""
    for row in range(len(rows)):
        i, total = rows[row, 0], 0.0
        for axis in range(3):
            steps[row, axis] = sums[row, axis] = 0.0
        for j in rows[row]:
            weight = 0.0
            for axis in range(3):
                weight += normals[i, axis] * normals[j, axis]
            weight = max(weight, 0.0)
            total += weight
            for axis in range(3):
                steps[row, axis] += weight * (points[j, axis] - points[i, axis])
                sums[row, axis] += weight * normals[j, axis]
        for axis in range(3):
            steps[row, axis] /= total
