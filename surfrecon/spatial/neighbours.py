"""Exact nearest neighbours. Queries that come in spatial order are several times faster."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.search import search
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.triples import unsigned
from surfrecon.spatial.vectors import spread_rows

_LONELIEST = (10, 50)  # times the reach that nine points in ten stay under: alone, and in a sheet
_BLOCK = 8192
_WORK = 50_000  # neighbours that one task finds, in about half a millisecond


class Neighbourhoods(NamedTuple):
    """The points of a cloud in tree order, each with its nearest points, itself first."""

    tree: Tree
    rows: np.ndarray  # (n, k)
    reach: np.ndarray  # (n,) distance to the last of them
    areas: np.ndarray  # (n,) of the surface that each point stands for

    @property
    def spacing(self) -> float:
        """The side of the square that a typical point stands for."""
        return float(np.sqrt(np.median(self.areas)))

    def average(self, values: np.ndarray) -> np.ndarray:
        """The mean of (n,) or (n, k) `values` over each neighbourhood."""
        return average(values, self.rows)


def average(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The mean of `values[row]` for each row of `rows`."""
    columns = np.ascontiguousarray(values, np.float64).reshape(len(values), -1)
    means = np.empty((len(rows), columns.shape[1]))
    rows = np.ascontiguousarray(rows, np.int32)
    map_blocks(lambda a, b: _average(columns, rows[a:b], means[a:b]), len(means), 16384)
    return means.reshape(len(rows), *values.shape[1:])


def find_neighbourhoods(points: np.ndarray, count: int) -> Neighbourhoods:
    """Sort the points and find `count` neighbours of each."""
    tree = build_tree(points)
    return with_areas(tree, *nearest(tree, tree.points, count))


def with_areas(tree: Tree, rows: np.ndarray, reach: np.ndarray) -> Neighbourhoods:
    """The neighbourhoods, from what `nearest` gives for a tree's own points."""
    # A far stray must not stand for more area than all the rest. A point of a sparse sheet may
    # stand for much, since its neighbours are as sparse.
    usual = np.quantile(reach[spread_rows(len(reach), 10_000)], 0.9)
    most = np.clip(2 * reach[rows[:, -1]], *np.multiply(_LONELIEST, usual))
    areas = np.pi * np.minimum(reach, most) ** 2 / max(rows.shape[1] - 1, 1)
    return Neighbourhoods(tree, rows, reach, areas)


def nearest(tree: Tree, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `tree.points` nearest to each query, nearest first, and the distance of the last.

    Shapes are (n, count) and (n,). `count` is cut to the size of the tree.
    """
    queries = np.ascontiguousarray(queries, np.float64)
    rows = np.empty((len(queries), min(count, len(tree.points))), np.int32)
    reach = np.empty(len(queries))
    map_blocks(
        lambda a, b: search(tree, queries[a:b], rows[a:b], reach[a:b]),
        len(rows),
        _WORK // (count + 4),
    )
    return rows, reach


def spread_points(tree: Tree, count: int) -> np.ndarray:
    """Rows of points such that every point is among the `count` nearest of one of them."""

    def choose(start: int, stop: int) -> np.ndarray:
        covered = np.zeros(stop - start, np.bool_)
        _cover(nearest(tree, tree.points[start:stop], count)[0], start, covered)
        return start + np.flatnonzero(~covered)

    return np.concatenate(map_blocks(choose, len(tree.points), _BLOCK))


@uncounted
def _cover(rows: np.ndarray, first: int, covered: np.ndarray) -> None:
    """Mark the later neighbours of each point that is not marked. The points run from `first`."""
    for i in range(len(rows)):
        if not covered[i]:
            for k in range(rows.shape[1]):
                if i < rows[i, k] - first < len(rows):
                    covered[rows[i, k] - first] = True


@uncounted
def _average(values: np.ndarray, rows: np.ndarray, means: np.ndarray) -> None:
    for i in range(len(rows)):
        for column in range(values.shape[1]):
            total = 0.0
            for k in range(rows.shape[1]):
                total += values[unsigned(rows[i, k]), column]
            means[i, column] = total / rows.shape[1]
