"""Small groups of neighbours, to be averaged into one point each."""

import numpy as np

from surfrecon._compiled import jit
from surfrecon.cloud.neighbours import nearest
from surfrecon.cloud.tree import build_tree

_SAME_SIDE = 0.3  # the cosine below which two normals may belong to the two sides of a wall


def find_groups(points: np.ndarray, size: int, normals: np.ndarray | None = None) -> np.ndarray:
    """Label the points 0, 1, ... by groups of about `size` whose normals agree."""
    tree = build_tree(points)
    rows = nearest(tree, tree.points, 2 * size - 1)[0]
    leaders = np.full(len(points), -1, np.int32)
    _gather(rows, np.ones_like(points) if normals is None else normals[tree.order], leaders)
    labels = np.empty_like(leaders)
    labels[tree.order] = (np.cumsum(leaders == np.arange(len(leaders))) - 1)[leaders]
    return labels


def group_means(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of the rows of (n,) or (n, k) `values` in each group."""
    counts = np.bincount(labels)
    means = np.empty((len(counts), *values.shape[1:]))
    for column in np.ndindex(values.shape[1:]):
        means[:, *column] = np.bincount(labels, values[:, *column]) / counts
    return means


@jit
def _gather(rows: np.ndarray, normals: np.ndarray, leaders: np.ndarray) -> None:
    """First each point that no earlier leader reached leads, then the others take the nearest."""
    for sweep in range(2):
        for i in range(len(rows)):
            if leaders[i] < 0:
                leaders[i] = i
            if (leaders[i] == i) == sweep:
                continue
            for j in rows[i]:
                cosine = 0.0
                for axis in range(3):
                    cosine += normals[i, axis] * normals[j, axis]
                if cosine < _SAME_SIDE:
                    continue
                if not sweep and leaders[j] < 0:
                    leaders[j] = i
                elif sweep and leaders[j] == j:
                    leaders[i] = j
                    break
