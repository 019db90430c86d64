"""Exact nearest neighbours. Queries that come in spatial order are several times faster."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks, rowwise
from surfrecon.spatial.search import search
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.triples import unsigned
from surfrecon.spatial.vectors import spread_rows

_LONELIEST = (10, 50)  # times the reach that nine points in ten stay under: alone, and in a sheet
_BLOCK = 16384
_STRIDES = (16, 4, 1)  # between the points that `spread_points` tries, in each round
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


def average(values: np.ndarray, rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean of `values[row]` for each row of `rows`, by `weights[row]` if those are given."""
    columns = np.ascontiguousarray(values, np.float64).reshape(len(values), -1)
    means = np.empty((len(rows), columns.shape[1]))
    rows = np.ascontiguousarray(rows, np.int32)
    weights = np.empty(0) if weights is None else weights
    map_blocks(lambda a, b: _average(columns, weights, rows[a:b], means[a:b]), len(means), 16384)
    return means.reshape(len(rows), *values.shape[1:])


def find_neighbourhoods(points: np.ndarray, count: int) -> Neighbourhoods:
    """Sort the points and find `count` neighbours of each."""
    tree = build_tree(points)
    rows, reach = nearest(tree, tree.points, count)
    return Neighbourhoods(tree, rows, reach, disc_areas(rows, reach, np.arange(len(rows))))


def disc_areas(rows: np.ndarray, reach: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """The areas of the `asked` points, from what `nearest` gives for a tree's own points."""
    # A far stray must not stand for more area than all the rest. A point of a sparse sheet may
    # stand for much, since its neighbours are as sparse.
    usual = np.quantile(reach[spread_rows(len(reach), 10_000)], 0.9)

    def measure(asked: np.ndarray) -> np.ndarray:
        most = np.clip(2 * reach.take(rows[asked, -1]), *np.multiply(_LONELIEST, usual))
        return np.pi * np.minimum(reach.take(asked), most) ** 2 / max(rows.shape[1] - 1, 1)

    return rowwise(measure, asked)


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
        covered, chosen = np.zeros(stop - start, np.bool_), []
        # A few points cover most others, which then need no search of their own.
        for stride in _STRIDES:
            if stride < count or stride == 1:
                asked = start + np.flatnonzero(~covered)[stride // 2 :: stride]
                rows = nearest(tree, tree.points.take(asked, axis=0), count)[0]
                chosen.append(asked[covering(asked, rows, start, covered)])
        return np.sort(np.concatenate(chosen))

    return np.concatenate(map_blocks(choose, len(tree.points), _BLOCK))


def covering(asked: np.ndarray, rows: np.ndarray, first: int, covered: np.ndarray) -> np.ndarray:
    """A mask of the `asked` points that no earlier one of the mask has among its `rows`.

    `covered` marks the points, from the row `first` on, that any has had so far.
    """
    chosen = np.empty(len(asked), np.bool_)
    _cover(asked, np.ascontiguousarray(rows), first, covered, chosen)
    return chosen


@uncounted
def _cover(
    asked: np.ndarray, rows: np.ndarray, first: int, covered: np.ndarray, chosen: np.ndarray
) -> None:
    for i in range(len(asked)):
        chosen[i] = not covered[asked[i] - first]
        for k in range(rows.shape[1] * chosen[i]):
            if 0 <= rows[i, k] - first < len(covered):
                covered[rows[i, k] - first] = True


@uncounted
def _average(values: np.ndarray, weights: np.ndarray, rows: np.ndarray, means: np.ndarray) -> None:
    for i in range(len(rows)):
        for column in range(values.shape[1]):
            total = mass = 0.0
            for k in range(rows.shape[1]):
                weight = weights[unsigned(rows[i, k])] if len(weights) else 1.0
                total, mass = total + weight * values[unsigned(rows[i, k]), column], mass + weight
            means[i, column] = total / mass
