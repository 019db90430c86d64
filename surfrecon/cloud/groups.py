"""Small groups of neighbours, to be averaged into one point each."""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree

_SAME_SIDE = 0.3  # the cosine below which two normals may belong to the two sides of a wall


def find_groups(points: np.ndarray, size: int, normals: np.ndarray | None = None) -> np.ndarray:
    """Label the points 0, 1, ... by groups of about `size` whose normals agree."""
    tree = build_tree(points)
    rows = nearest(tree, tree.points, 2 * size - 1)[0]
    labels = np.empty(len(points), np.int32)
    sides = np.ones_like(points) if normals is None else normals[tree.order]
    labels[tree.order] = gather(rows, size, sides, np.ones(len(points), bool))
    return labels


def gather(rows: np.ndarray, size: int, normals: np.ndarray, joinable: np.ndarray) -> np.ndarray:
    """`find_groups` for known neighbours. Points that are not `joinable` stay alone."""
    leaders = np.full(len(rows), -1, np.int32)
    _gather(rows, min(2 * size - 1, rows.shape[1]), normals, joinable, leaders)
    return (np.cumsum(leaders == np.arange(len(rows)), dtype=np.int32) - np.int32(1))[leaders]


def group_means(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of the rows of (n,) or (n, k) `values` in each group."""
    counts = np.bincount(labels)
    columns = np.ascontiguousarray(values, np.float64).reshape(len(values), -1)
    sums = np.zeros((len(counts), columns.shape[1]))
    _add(np.asarray(labels, np.int32), columns, sums)
    return (sums / counts[:, None]).reshape(len(counts), *values.shape[1:])


@uncounted
def _add(labels: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(labels)):
        for column in range(values.shape[1]):
            sums[labels[i], column] += values[i, column]


@uncounted
def _gather(
    rows: np.ndarray, reach: int, normals: np.ndarray, joinable: np.ndarray, leaders: np.ndarray
) -> None:
    """First each point that no earlier leader reached leads, then the others take the nearest."""
    for sweep in range(2):
        for i in range(len(rows)):
            if leaders[i] < 0:
                leaders[i] = i
            if (leaders[i] == i) == sweep or not joinable[i]:
                continue
            for j in rows[i, :reach]:
                cosine = 0.0
                for axis in range(3):
                    cosine += normals[i, axis] * normals[j, axis]
                if cosine < _SAME_SIDE or not joinable[j]:
                    continue
                if not sweep and leaders[j] < 0:
                    leaders[j] = i
                elif sweep and leaders[j] == j:
                    leaders[i] = j
                    break
