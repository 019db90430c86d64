"""Exact nearest neighbours. Queries that come in spatial order are several times faster."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.tree import LEAF, MAX_DEPTH, Tree, box_gap, build_tree, gap
from surfrecon.spatial.vectors import spread_rows

_SLOT_BITS = 255  # a candidate's slot replaces the last bits of its distance, to break ties
_LONELIEST = (10, 50)  # times the reach that nine points in ten stay under: alone, and in a sheet
_BLOCK = 8192
MOST_NEIGHBOURS = (_SLOT_BITS - 2 * LEAF) // 2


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


def nearest(
    tree: Tree, queries: np.ndarray, count: int, stage: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `tree.points` nearest to each query, nearest first, and the distance of the last.

    Shapes are (n, count) and (n,). `count` is cut to the size of the tree.
    """
    assert count <= MOST_NEIGHBOURS
    queries = np.ascontiguousarray(queries, np.float64)
    rows = np.empty((len(queries), min(count, len(tree.points))), np.int32)
    reach = np.empty(len(queries))

    def search(start: int, stop: int) -> None:
        part = slice(start, stop)
        arrays = tree, queries[part], rows[part], reach[part]
        if count == 1:
            _search_one(*arrays, np.empty(MAX_DEPTH, np.int64))
        else:
            _search(*arrays, _scratch(), np.empty(0, bool), 0, 0)

    map_blocks(search, len(queries), _BLOCK, stage)
    return rows, reach


def spread_points(tree: Tree, count: int) -> np.ndarray:
    """A mask of points such that every one is among the `count` nearest of one of them."""
    chosen = np.zeros(len(tree.points), bool)
    chosen[spread_neighbourhoods(tree, count, count)[0]] = True
    return chosen


def spread_neighbourhoods(
    tree: Tree, core: int, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of `spread_points(tree, core)`, and what `nearest` gives for `count` of each."""

    def choose(start: int, stop: int) -> tuple[np.ndarray, ...]:
        rows, reach = np.empty((stop - start, count), np.int32), np.empty(stop - start)
        covered = np.zeros(stop - start, np.bool_)
        _search(tree, tree.points[start:stop], rows, reach, _scratch(), covered, start, core)
        chosen = np.flatnonzero(~covered)
        return start + chosen, rows[chosen], reach[chosen]

    parts = zip(*map_blocks(choose, len(tree.points), _BLOCK), strict=True)
    chosen, rows, reach = map(np.concatenate, parts)
    return chosen, rows, reach


def _scratch() -> tuple[np.ndarray, ...]:
    room = _SLOT_BITS + 1
    gaps, found = np.empty((2, room)), np.empty((2, room), np.int32)
    return gaps, found, np.empty(room, np.int64), np.empty(MAX_DEPTH, np.int64)


@uncounted
def _search(
    tree: Tree,
    queries: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    covered: np.ndarray,
    first: int,
    core: int,
) -> None:
    """Collect all points in a ball a little wider than the last query needed, then rank them.

    The search starts from `home`, the leaf that was nearest to the last query.
    With `covered`, the queries are the tree's points from `first` on, and those among the `core`
    nearest of an earlier query are marked and skipped.
    """
    points, _, spans, boxes = tree
    gaps, found, keys, stack = scratch
    count, guess, home = rows.shape[1], np.inf, len(spans) // 2
    for query in range(len(queries)):
        if len(covered) and covered[query]:
            continue
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        held, limit = 0, guess
        while held < count:
            held, top, stack[0] = 0, 1, 1
            if limit == guess < np.inf:
                top = _around(boxes, home, x, y, z, limit, stack)
            closest = np.inf
            while top:
                top -= 1
                node = stack[top]
                if box_gap(boxes, node, x, y, z) >= limit:
                    continue
                while 2 * node < len(spans):
                    left = box_gap(boxes, 2 * node, x, y, z)
                    right = box_gap(boxes, 2 * node + 1, x, y, z)
                    node = 2 * node + (right < left)
                    stack[top] = node ^ 1
                    top += max(left, right) < limit
                apart = box_gap(boxes, node, x, y, z)
                home, closest = node if apart < closest else home, min(apart, closest)
                for i in range(spans[node, 0], spans[node, 1]):
                    squared = gap(points, i, x, y, z)
                    gaps[0, held], found[0, held] = squared, i
                    held += squared < limit
                if held >= 2 * count + LEAF:
                    _keep_nearest(gaps, found, keys, held, count)
                    held, limit = count, gaps[0, count - 1]
            if limit == np.inf:
                break
            limit = 2 * limit if 0 < limit < 4 * guess else np.inf
        _keep_nearest(gaps, found, keys, held, count)
        for j in range(count):
            rows[query, j] = found[0, j] if j < held else 0
            if j < core and query < found[0, j] - first < len(covered):
                covered[found[0, j] - first] = True
        reach[query] = np.sqrt(gaps[0, count - 1]) if held >= count else np.inf
        guess = reach[query] ** 2 * (1.2 + 5 / count)


@uncounted
def _search_one(
    tree: Tree, queries: np.ndarray, rows: np.ndarray, reach: np.ndarray, stack: np.ndarray
) -> None:
    """The last answer's leaf bounds the search for the next. Of equals, the first row wins."""
    points, _, spans, boxes = tree
    best, home = 0, len(spans) // 2
    for query in range(len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        least = np.inf
        for i in range(spans[home, 0], spans[home, 1]):
            squared = gap(points, i, x, y, z)
            best, least = i if squared < least else best, min(squared, least)
        top = _around(boxes, home, x, y, z, least, stack) - 1
        while top:
            top -= 1
            node = stack[top]
            apart = box_gap(boxes, node, x, y, z)
            while apart <= least and 2 * node < len(spans):
                left = box_gap(boxes, 2 * node, x, y, z)
                right = box_gap(boxes, 2 * node + 1, x, y, z)
                node, apart = 2 * node + (right < left), min(left, right)
                stack[top] = node ^ 1
                top += max(left, right) <= least
            if apart <= least:
                for i in range(spans[node, 0], spans[node, 1]):
                    squared = gap(points, i, x, y, z)
                    nearer = (squared < least) | (squared == least) & (i < best)
                    best, least = i if nearer else best, squared if nearer else least
                    home = node if nearer else home
        rows[query, 0], reach[query] = best, np.sqrt(least)


@inner
def _around(
    boxes: np.ndarray, leaf: int, x: float, y: float, z: float, limit: float, stack: np.ndarray
) -> int:
    """Stack the subtrees beside a leaf's path to the root that are near a point, then the leaf.

    That takes half the tests of a walk down from the root, and none waits for another's result.
    """
    top, node = 0, leaf
    while node > 1:
        stack[top] = node ^ 1
        top += box_gap(boxes, node ^ 1, x, y, z) <= limit
        node >>= 1
    stack[top] = leaf
    return top + 1


@inner
def _keep_nearest(
    gaps: np.ndarray, found: np.ndarray, keys: np.ndarray, held: int, count: int
) -> None:
    """Sort by counting smaller keys, which is quadratic but has no branch and vectorises."""
    padded = (held + 31) & ~31
    for i in range(held):
        keys[i] = np.float64(gaps[0, i]).view(np.int64) & ~_SLOT_BITS | i
    for i in range(held, padded):
        keys[i] = np.iinfo(np.int64).max
    for i in range(held):
        key, rank = keys[i], 0
        for j in range(padded):
            rank += keys[j] < key
        gaps[1, rank], found[1, rank] = gaps[0, i], found[0, i]
    for i in range(count):
        gaps[0, i], found[0, i] = gaps[1, i], found[1, i]


@uncounted
def _average(values: np.ndarray, rows: np.ndarray, means: np.ndarray) -> None:
    for i in range(len(rows)):
        for column in range(values.shape[1]):
            total = 0.0
            for k in range(rows.shape[1]):
                total += values[np.uint32(rows[i, k]), column]  # unsigned, so no test for wrapping
            means[i, column] = total / rows.shape[1]
