"""Leader clustering (Hartigan 1975): a point that no earlier leader has reached leads a cluster."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.planes import plus_outer
from surfrecon.spatial.tree import MAX_DEPTH, Tree, box_gap, gap
from surfrecon.spatial.triples import dot, minus, row, unsigned

_TASK = 1 << 15  # points in a subtree that one thread clusters on its own

NO_SPREAD = np.empty((0, 6))  # the covariances of single points


class Clusters(NamedTuple):
    """Each cluster's mass, and the mean and (n, 6) covariance of its points."""

    masses: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def select(self, rows: np.ndarray) -> "Clusters":
        return Clusters(*(part.take(rows, axis=0) for part in self))


def cluster_within(tree: Tree, radii: np.ndarray, sides: np.ndarray | None = None) -> np.ndarray:
    """Labels from 0 that give each point to its nearest leader within the radii of both.

    With `sides`, the two must not face away from each other.
    """
    leaders, gaps = np.arange(len(radii), dtype=np.int32), np.full(len(radii), np.inf)
    sides = np.empty((0, 3)) if sides is None else sides
    subtrees = 1 << (len(radii) // _TASK).bit_length()

    def cluster(subtree: int, _: int) -> None:
        lists = np.empty(MAX_DEPTH, np.int64), np.empty(len(tree.spans) // subtrees, np.int64)
        _lead(tree, subtrees + subtree, radii, sides, leaders, gaps, *lists)

    map_blocks(cluster, subtrees, 1)
    return (np.cumsum(leaders == np.arange(len(radii)), dtype=np.int32) - np.int32(1))[leaders]


def nearest_leaders(points: np.ndarray, leaders: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each point, the number of the nearest of those `leaders` whose `rows` hold it.

    Rows that lie beyond the points are passed over.
    """
    labels = np.zeros(len(points), np.int32)
    _claim(points, leaders, rows, labels, np.full(len(points), np.inf))
    labels[leaders] = np.arange(len(leaders))
    return labels


def merge_clusters(clusters: Clusters, labels: np.ndarray) -> Clusters:
    """One cluster for each label."""
    masses = np.bincount(labels, clusters.masses)
    means = label_means(labels, clusters.means, clusters.masses)
    covariances = np.zeros((len(masses), 6))
    _add_covariances(clusters, labels, masses, means, covariances)
    return Clusters(masses, means, covariances)


def label_means(labels: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of the rows of (n,) or (n, k) `values` with each label, or 0."""
    count = int(labels.max(initial=-1)) + 1
    columns = np.ascontiguousarray(values, np.float64).reshape(len(values), -1)
    means, weights = (
        np.zeros((count, columns.shape[1])),
        np.require(weights, np.float64, ["C", "W"]),
    )
    _add(np.ascontiguousarray(labels, np.int32), columns, weights, np.zeros(count), means)
    return means.reshape(count, *values.shape[1:])


@uncounted
def _lead(
    tree: Tree,
    root: int,
    radii: np.ndarray,
    sides: np.ndarray,
    leaders: np.ndarray,
    gaps: np.ndarray,
    stack: np.ndarray,
    leaves: np.ndarray,
) -> None:
    points, _, spans, boxes = tree
    depth = 0
    while 2 * root << depth < len(spans):
        depth += 1
    for home in range(root << depth, root + 1 << depth):
        # One search finds the leaves that any leader in this one can reach.
        widest = 0.0
        for i in range(spans[home, 0], spans[home, 1]):
            widest = max(widest, radii[i] * (leaders[i] == i))
        found = _leaves_near(tree, root, home, widest**2, stack, leaves) if widest else 0
        for leader in range(spans[home, 0], spans[home, 1]):
            if leaders[leader] != leader:
                continue
            (x, y, z), limit, gaps[leader] = row(points, leader), radii[leader] ** 2, -1.0
            for leaf in leaves[:found]:
                if box_gap(boxes, leaf, x, y, z) > limit:
                    continue
                for entry in range(spans[leaf, 0], spans[leaf, 1]):
                    i = unsigned(entry)
                    squared = gap(points, i, x, y, z)
                    joins = (squared <= min(limit, radii[i] ** 2)) & (squared < gaps[i])
                    if len(sides):
                        joins &= dot(row(sides, i), row(sides, leader)) >= 0
                    leaders[i] = leader if joins else leaders[i]
                    gaps[i] = squared if joins else gaps[i]


@inner
def _leaves_near(
    tree: Tree, root: int, home: int, limit: float, stack: np.ndarray, leaves: np.ndarray
) -> int:
    """List the leaves under `root` within a squared distance of `home`, and return their count."""
    boxes, found, top, stack[0] = tree.boxes, 0, 1, root
    while top:
        top -= 1
        node = stack[top]
        if 2 * node >= len(boxes):
            leaves[found], found = node, found + 1
            continue
        for child in range(2 * node, 2 * node + 2):
            squared = 0.0
            for axis in range(3):
                before = boxes[child, axis] - boxes[home, 3 + axis]
                squared += max(before, boxes[home, axis] - boxes[child, 3 + axis], 0.0) ** 2
            stack[top] = child
            top += squared <= limit
    return found


@uncounted
def _claim(
    points: np.ndarray, leaders: np.ndarray, rows: np.ndarray, labels: np.ndarray, gaps: np.ndarray
) -> None:
    for label in range(len(leaders)):
        x, y, z = row(points, leaders[label])
        for k in range(rows.shape[1]):
            i = unsigned(rows[label, k] if 0 <= rows[label, k] < len(points) else leaders[label])
            squared = gap(points, i, x, y, z)
            labels[i], gaps[i] = label if squared < gaps[i] else labels[i], min(squared, gaps[i])


@uncounted
def _add(
    labels: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    means: np.ndarray,
) -> None:
    for i in range(len(labels)):
        totals[unsigned(labels[i])] += weights[i]
    for i in range(len(labels)):
        label = unsigned(labels[i])
        share = weights[i] / (totals[label] + 1e-300)
        for column in range(values.shape[1]):
            means[label, column] += share * values[i, column]


@uncounted
def _add_covariances(
    parts: Clusters, labels: np.ndarray, masses: np.ndarray, means: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(len(labels)):
        share, step = (
            parts.masses[i] / masses[labels[i]],
            minus(row(parts.means, i), row(means, labels[i])),
        )
        outer = plus_outer((0.0, 0.0, 0.0, 0.0, 0.0, 0.0), share, step)
        for entry in range(6):
            own = share * parts.covariances[i, entry] if len(parts.covariances) else 0.0
            sums[labels[i], entry] += outer[entry] + own
