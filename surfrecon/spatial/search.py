"""The search for nearest neighbours, in which eight queries walk the k-d tree together.

Each query has one vector lane. A candidate is one number, its *key*: the squared distance, whose
last bits are replaced by the point's row. So the lists of the nearest stay sorted by taking the
lesser and the greater of two keys, with no branch, and of equally near points the first row wins.
"""

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.lanes import (
    WIDTH,
    Lanes,
    below,
    greater,
    lesser,
    load,
    splat,
    store,
    tagged,
)
from surfrecon.spatial.tree import LEAF, MAX_DEPTH, Tree, gap
from surfrecon.spatial.triples import eight_rows, in_lanes, minus, unsigned

_TOGETHER = 4  # candidates that move down a list in one pass
_LEAST = 1e-300  # is added to each squared distance: some libraries make smaller numbers equal 0
_ALL_LANES = (1 << WIDTH) - 1


def search(tree: Tree, queries: np.ndarray, rows: np.ndarray, reach: np.ndarray) -> None:
    """Fill the `rows` of each query with its nearest points, and `reach` with the last distance."""
    count, row_bits = rows.shape[1], (1 << len(tree.points).bit_length()) - 1
    lists = np.empty((count, WIDTH)), np.empty((2 * count + 2 * LEAF + _TOGETHER, WIDTH))
    _search(
        tree, queries, rows, reach, row_bits, *lists, np.empty((3, WIDTH * MAX_DEPTH), np.int64)
    )


@uncounted
def _search(
    tree: Tree,
    queries: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    row_bits: int,
    best: np.ndarray,
    pending: np.ndarray,
    stacks: np.ndarray,
) -> None:
    count, home, limit = rows.shape[1], 1, splat(0.0)
    for first in range(0, len(queries), WIDTH):
        here = eight_rows(queries, first, pending)
        # Most queries lie near the last ones, so the walk starts near their home, not at the root.
        while home > 1 and below(limit, _box_gaps(tree.boxes, home, here)):
            home >>= 1
        home = _walk(tree, home, here, row_bits, best, pending, stacks)
        limit = load(best, (count - 1) * WIDTH)
        for lane in range(min(WIDTH, len(queries) - first)):
            query = first + lane
            for k in range(count):
                rows[query, k] = np.float64(best[k, lane]).view(np.int64) & row_bits
            x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
            last = gap(tree.points, rows[query, count - 1], x, y, z)
            reach[query] = np.sqrt(last) if best[count - 1, lane] < np.inf else np.inf


@inner
def _walk(
    tree: Tree,
    home: int,
    here: tuple[Lanes, Lanes, Lanes],
    row_bits: int,
    best: np.ndarray,
    pending: np.ndarray,
    stacks: np.ndarray,
) -> int:
    """Fill `best` with the least keys of each lane, starting at the last `home`. Returns the next.

    First each query goes down to its *home*, the nearest node that can fill its list. The nodes
    that no query took are then visited, unless they are too far from all.
    """
    points, _, spans, boxes = tree
    count, limit = len(best), splat(np.inf)
    for k in range(count):
        store(best, k * WIDTH, limit)
    # The stacks hold the nodes on the way to homes, the lanes that take each, and the other nodes.
    homes, others = 1, 0
    stacks[0, 0], stacks[1, 0] = home, _ALL_LANES
    while home >> others > 1:
        others += 1
    for level in range(others):
        stacks[2, others - 1 - level] = home >> level ^ 1
    while homes or others:
        if homes:
            homes -= 1
            node, lanes = stacks[0, homes], stacks[1, homes]
        else:
            others -= 1
            node, lanes = stacks[2, others], 0
            if not below(tagged(_box_gaps(boxes, node, here), row_bits, spans[node, 0]), limit):
                continue
        start, stop = np.int64(spans[node, 0]), np.int64(spans[node, 1])
        if 2 * node >= len(spans) or (lanes and stop - start < 2 * count):
            held, home = 0, node if lanes else home
            for i in range(start, stop):
                key = tagged(_gaps(points, i, here), row_bits, i)
                store(pending, held * WIDTH, key)
                held += below(key, limit) != 0
            _insert(pending, held, best)
            limit = load(best, (count - 1) * WIDTH)
            continue
        left, right = _box_gaps(boxes, 2 * node, here), _box_gaps(boxes, 2 * node + 1, here)
        rightward = below(right, left)
        if lanes:
            for child, taking in (
                (2 * node, lanes & ~rightward),
                (2 * node + 1, lanes & rightward),
            ):
                stacks[0, homes], stacks[1, homes], stacks[2, others] = child, taking, child
                homes, others = homes + (taking != 0), others + (taking == 0)
        else:
            nearer = 2 * node + (rightward & below(right, limit) != 0)
            stacks[2, others], stacks[2, others + 1] = nearer ^ 1, nearer
            others += 2
    return home


@inner
def _insert(keys: np.ndarray, held: int, best: np.ndarray) -> None:
    """Let the first `held` keys sink into the sorted list, whose greatest drop out."""
    for spare in range(held, held + _TOGETHER - 1):
        store(keys, spare * WIDTH, splat(np.inf))
    for at in range(0, held * WIDTH, _TOGETHER * WIDTH):
        a, b = load(keys, at), load(keys, at + WIDTH)
        c, d = load(keys, at + 2 * WIDTH), load(keys, at + 3 * WIDTH)
        for k in range(len(best)):
            kept = load(best, k * WIDTH)
            kept, a = lesser(a, kept), greater(kept, a)
            kept, b = lesser(b, kept), greater(kept, b)
            kept, c = lesser(c, kept), greater(kept, c)
            kept, d = lesser(d, kept), greater(kept, d)
            store(best, k * WIDTH, kept)


@inner
def _gaps(points: np.ndarray, i: int, here: tuple[Lanes, Lanes, Lanes]) -> Lanes:
    """The squared distance of each query from a point."""
    x, y, z = minus(here, in_lanes(points, i, 0))
    return splat(_LEAST) + x * x + y * y + z * z


@inner
def _box_gaps(boxes: np.ndarray, node: int, here: tuple[Lanes, Lanes, Lanes]) -> Lanes:
    """The squared distance of each query from a node's box."""
    squares, at = splat(_LEAST), unsigned(node)
    for axis in range(3):
        inside = lesser(greater(here[axis], splat(boxes[at, axis])), splat(boxes[at, 3 + axis]))
        squares = squares + (here[axis] - inside) * (here[axis] - inside)
    return squares
