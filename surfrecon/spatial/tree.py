"""A k-d tree whose arrays compiled loops can walk: for neighbours, patches and winding numbers."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.triples import Vector, minus, row, unsigned
from surfrecon.spatial.vectors import taken

LEAF = 16
MAX_DEPTH = 64
_SHARED_LEVELS = 4  # split a level at a time; each subtree below them is one task
_OWN_LEVELS = 9  # of a task at least, or it would take less time than a thread's start
_FULL = 0.7  # of the fewest points that a new tree of the same depth has
_NO_RADII = np.empty(0)
_PROBES = 32  # points that tell which side of a node is the longest


class Tree(NamedTuple):
    """Node 1 is the root, and node i has children 2i and 2i + 1. The last half are leaves."""

    points: np.ndarray  # (n, 3), sorted so that each node's points are consecutive
    order: np.ndarray  # (n,) each point's row in the input
    spans: np.ndarray  # (nodes, 2) start and stop
    boxes: np.ndarray  # (nodes, 6) low and high corner


def build_tree(points: np.ndarray, *, sort: bool = True) -> Tree:
    """Sort a copy of (n, 3) points into a tree, halving each node's longest side.

    Without `sort` the points keep their order, which restores the tree that they came from.
    """
    depth = max(-(-len(points) // LEAF) - 1, 0).bit_length()
    tree = Tree(
        np.array(points, np.float64, order="C"),
        np.arange(len(points), dtype=np.int32),
        np.zeros((2 << depth, 2), np.int32),
        np.empty((2 << depth, 6)),
    )
    tree.spans[1, 1] = len(points)

    def split(level: int, levels: int) -> None:
        first = 1 << level
        map_blocks(lambda node, _: _split(*tree[:3], first + node, levels, sort), first, 1)

    shared = min(max(depth - _OWN_LEVELS, 0), _SHARED_LEVELS) * sort
    for level in range(shared):
        split(level, 1)
    split(shared, depth + 1 - shared)
    _enclose(tree.spans, tree.points, _NO_RADII, tree.boxes)
    return tree


def pruned(tree: Tree, rows: np.ndarray) -> Tree:
    """The tree of some of the points, whose `order` leads to these `rows`.

    If most points stay, in their order, they keep their nodes, and nothing is sorted.
    """
    points = taken(tree.points, rows)
    if len(rows) < _FULL * len(tree.spans) / 4 * LEAF or (rows[1:] <= rows[:-1]).any():
        return build_tree(points)
    before = np.zeros(len(tree.points) + 1, np.int32)
    before[1:][rows] = 1
    spans, boxes = np.cumsum(before, dtype=np.int32).take(tree.spans), np.empty_like(tree.boxes)
    _enclose(spans, points, _NO_RADII, boxes)
    return Tree(points, np.arange(len(rows), dtype=np.int32), spans, boxes)


def around_balls(tree: Tree, radii: np.ndarray) -> Tree:
    """The same tree, with boxes that hold a ball about each point (radii in tree order)."""
    nodes = np.empty_like(tree.boxes)
    _enclose(tree.spans, tree.points, np.require(radii, np.float64, ["C", "W"]), nodes)
    return tree._replace(boxes=nodes)


def around_boxes(tree: Tree, boxes: np.ndarray) -> Tree:
    """The same tree, with boxes that hold each point's (6,) box, in tree order."""
    nodes = np.empty_like(tree.boxes)
    _enclose(tree.spans, boxes, _NO_RADII, nodes)
    return tree._replace(boxes=nodes)


def over_nodes(operation: np.ufunc, tree: Tree, values: np.ndarray, empty: float) -> np.ndarray:
    """Reduce the rows of `values` (in tree order) over the points of every node."""
    result = np.full((len(tree.spans), *values.shape[1:]), empty, np.float64)
    width = len(result) // 2
    filled = width + np.flatnonzero(np.diff(tree.spans[width:]))
    result[filled] = operation.reduceat(values, tree.spans[filled, 0])
    while width > 1:
        below = result[width : 2 * width]
        result[width // 2 : width] = operation(below[::2], below[1::2])
        width //= 2
    return result


@inner
def box_gap(boxes: np.ndarray, node: int, x: float, y: float, z: float) -> float:
    """Squared distance from a point to a node's box."""
    dx = max(boxes[node, 0] - x, x - boxes[node, 3], 0.0)
    dy = max(boxes[node, 1] - y, y - boxes[node, 4], 0.0)
    dz = max(boxes[node, 2] - z, z - boxes[node, 5], 0.0)
    return dx * dx + dy * dy + dz * dz


@inner
def gap(points: np.ndarray, i: int, x: float, y: float, z: float) -> float:
    """Squared distance from a point to row i."""
    dx, dy, dz = points[i, 0] - x, points[i, 1] - y, points[i, 2] - z
    return dx * dx + dy * dy + dz * dz


@uncounted
def _enclose(spans: np.ndarray, boxes: np.ndarray, radii: np.ndarray, nodes: np.ndarray) -> None:
    """Fill in the boxes of the `nodes`, from the `boxes` of the points, or from the points.

    Those are widened by their `radii`, if there are any.
    """
    for node in range(len(spans) - 1, -1, -1):
        parts, margins, start, stop = nodes, radii[:0], 2 * node, 2 * node + 2 * (node > 0)
        if 2 * node >= len(spans):
            parts, margins, start, stop = boxes, radii, spans[node, 0], spans[node, 1]
        low, high = _extent(parts, margins, start, stop, 1)
        for axis in range(3):
            nodes[node, axis], nodes[node, 3 + axis] = low[axis], high[axis]


@inner
def _extent(
    boxes: np.ndarray, radii: np.ndarray, start: int, stop: int, step: int
) -> tuple[Vector, Vector]:
    """The corners around a range of boxes, or of points."""
    x0 = y0 = z0 = np.inf
    x1 = y1 = z1 = -np.inf
    while start < stop:
        box, r = boxes[unsigned(start)], radii[unsigned(start)] if len(radii) else 0.0
        x0, y0, z0 = min(x0, box[0] - r), min(y0, box[1] - r), min(z0, box[2] - r)
        x1, y1, z1 = max(x1, box[-3] + r), max(y1, box[-2] + r), max(z1, box[-1] + r)
        start += step
    return (x0, y0, z0), (x1, y1, z1)


@uncounted
def _split(
    points: np.ndarray, order: np.ndarray, spans: np.ndarray, root: int, levels: int, sort: bool
) -> None:
    for level in range(levels):
        for node in range(root << level, (root + 1) << level):
            start, stop = np.int64(spans[node, 0]), np.int64(spans[node, 1])
            if 2 * node < len(spans):
                leaves = (stop - start + LEAF - 1) // LEAF
                middle = min(start + (leaves + 1) // 2 * LEAF, stop)
                spans[2 * node, 0], spans[2 * node, 1] = start, middle
                spans[2 * node + 1, 0], spans[2 * node + 1, 1] = middle, stop
            else:  # A leaf is halved too, since a search takes its queries eight at a time.
                middle = start + LEAF // 2
            if sort and middle < stop:
                step = int(stop - start) // _PROBES | 1
                low, high = _extent(points, points[0, :0], int(start), int(stop), step)
                x, y, z = minus(high, low)
                axis = 0 if x >= max(y, z) else 1 if y >= z else 2
                _select(points, order, int(start), int(middle), int(stop), axis)


@inner
def _select(
    points: np.ndarray, order: np.ndarray, start: int, middle: int, stop: int, axis: int
) -> None:
    """Quickselect: move the rows that are lowest along `axis` before `middle`."""
    while start < middle < stop:
        quarter = (stop - start) // 4
        a, b, c = points[start + quarter, axis], points[middle, axis], points[stop - 1, axis]
        pivot = max(min(a, b), min(max(a, b), c))
        cut = _partition(points, order, start, stop, axis, pivot)
        if cut == start:  # the pivot is the minimum: step over all its ties
            start = _partition(points, order, start, stop, axis, np.nextafter(pivot, np.inf))
        elif cut <= middle:
            start = cut
        else:
            stop = cut


@inner
def _partition(
    points: np.ndarray, order: np.ndarray, start: int, stop: int, axis: int, pivot: float
) -> int:
    # Swapping every row costs less than a branch that cannot be predicted.
    cut = start
    for entry in range(start, stop):
        i, j = unsigned(entry), unsigned(cut)
        cut += points[i, unsigned(axis)] < pivot
        ours, theirs = row(points, i), row(points, j)
        for c in range(3):
            points[i, c], points[j, c] = theirs[c], ours[c]
        order[i], order[j] = order[j], order[i]
    return cut
