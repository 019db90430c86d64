"""A graded octree that is never stored: whether a cell is split follows from the sites near it.

A cell of level l has a side of 2^l finest cells. A site asks for cells of its level or finer: it
splits every coarser cell whose centre, along each axis, is within the site's radius plus `REACH` of
that cell's sides. So cells grow with the distance from the sites, leaves that touch differ by one
level at most, and all who know the same sites see the same leaves.

A cell is a row (level, i, j, k), where (i, j, k) is any finest cell within it. Its 27 neighbours,
itself included, are numbered x + 3y + 9z with x, y and z from 0 to 2.
"""

from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon.spatial.tree import around_balls, build_tree, over_nodes
from surfrecon.spatial.triples import minus, row

MOST_CELLS = 2**29  # finest ones along an axis, so that the largest cell's neighbour fits 32 bits
REACH = 1.6  # over 1.5, neighbours differ by one level at most; more makes cells grow slower
MIDDLE = 13
_REMEMBERED = 1024  # walks of the tree of sites, a power of two
int64: Any = np.int64  # one type for all integers, since each other type compiles a helper again
_CORNERS = sum(1 << x + 3 * y + 9 * z for x in (0, 2) for y in (0, 2) for z in (0, 2))


class Grid(NamedTuple):
    """The finest cells. Node (i, j, k) lies at origin + size·(i, j, k)."""

    origin: np.ndarray
    size: float
    limits: np.ndarray  # (2, 3) in cells, from 0 on: leaves outside this box are never visited

    def places(self, points: np.ndarray) -> np.ndarray:
        """Points in units of the finest cells."""
        return (points - self.origin) / self.size


class Sites(NamedTuple):
    """Places that ask for small cells, in units of the finest."""

    places: np.ndarray  # (n, 3)
    radii: np.ndarray  # (n,) which may be negative
    levels: np.ndarray  # (n,) whole numbers, as floats


class Octree(NamedTuple):
    """Sites in a bounding volume hierarchy with the layout of `spatial.tree.Tree`."""

    sites: Sites
    spans: np.ndarray
    boxes: np.ndarray
    finest: np.ndarray  # the least level under each node


def make_octree(*groups: Sites) -> Octree:
    """The octree of all these sites. It is fastest if those near in order are near in space."""
    sites = Sites(*map(np.concatenate, zip(*groups, strict=True)))
    tree = around_balls(build_tree(sites.places, sort=False), sites.radii)
    return Octree(sites, tree.spans, tree.boxes, over_nodes(np.minimum, tree, sites.levels, np.inf))


def even_octree() -> Octree:
    """The octree whose leaves are all finest cells."""
    return make_octree(Sites(np.zeros((1, 3)), np.full(1, 2.0 * MOST_CELLS), np.zeros(1)))


def find_leaves(octree: Octree, cells: np.ndarray) -> np.ndarray:
    """The leaves that hold the finest cells of (n, 4) rows, whose levels are only guesses.

    A leaf's row names its lowest corner. A fifth column has a bit for each split neighbour that
    shares a face or an edge with it.
    """
    leaves = np.empty((len(cells), 5), np.int32)
    remembered = np.full((_REMEMBERED, 5), -1)
    _find_leaves(octree, np.ascontiguousarray(cells[:, :4], np.int32), remembered, leaves)
    return leaves


@uncounted
def _find_leaves(
    octree: Octree, cells: np.ndarray, remembered: np.ndarray, leaves: np.ndarray
) -> None:
    """One walk of the tree serves a cell's eight children, and is remembered for a while."""
    for at in range(len(cells)):
        level, falling, split = int64(cells[at, 0]) + 1, False, 0
        while True:
            i, j, k = cells[at, 1] >> level, cells[at, 2] >> level, cells[at, 3] >> level
            family = level, i >> 1, j >> 1, k >> 1
            mixed = 97 * level + family[1] + 37 * family[2] + 419 * family[3]
            known = remembered[mixed & _REMEMBERED - 1]
            if (known[0], known[1], known[2], known[3]) != family:
                known[0], known[1], known[2], known[3] = family
                known[4] = _split_around(octree, family)
            block = known[4] >> (i & 1) + 4 * (j & 1) + 16 * (k & 1)
            if block >> 21 & 1:
                level, falling = level - 1, True
            elif falling:
                break
            else:
                level += 1
        for line in range(9):
            split |= (block >> 4 * (line % 3) + 16 * (line // 3) & 7) << 3 * line
        leaves[at, 0], leaves[at, 4] = level, split & ~_CORNERS
        leaves[at, 1], leaves[at, 2], leaves[at, 3] = i << level, j << level, k << level


@inner
def _split_around(octree: Octree, family: tuple[int, int, int, int]) -> int:
    """Bit x + 4y + 16z for each split cell among eight siblings and those around them.

    A family is their level, and the place of their parent counted in its own sides.
    """
    (places, radii, levels), spans, boxes, finest = octree
    level, side = family[0], float(1 << family[0])
    x, y = (2 * family[1] - 0.5) * side, (2 * family[2] - 0.5) * side
    z = (2 * family[3] - 0.5) * side
    node, split, reach = 1, 0, REACH * side
    while node:
        if finest[node] < level and ~split & (
            _within(boxes[node, 0] - reach - x, boxes[node, 3] + reach - x, side, 1)
            * _within(boxes[node, 1] - reach - y, boxes[node, 4] + reach - y, side, 4)
            * _within(boxes[node, 2] - reach - z, boxes[node, 5] + reach - z, side, 16)
        ):
            if 2 * node < len(spans):
                node *= 2
                continue
            for site in range(spans[node, 0], spans[node, 1]):
                if levels[site] < level:
                    (a, b, c), far = minus(row(places, site), (x, y, z)), reach + radii[site]
                    split |= (
                        _within(a - far, a + far, side, 1)
                        * _within(b - far, b + far, side, 4)
                        * _within(c - far, c + far, side, 16)
                    )
        while node & 1:
            node >>= 1
        node += node > 0
    return split


@inner
def _within(low: float, high: float, side: float, stride: int) -> int:
    """Four bits, `stride` apart, for the centres 0, 1, 2 and 3 sides along that lie in a range."""
    bits = 0
    for cell in range(4):
        bits |= ((low < cell * side) & (cell * side < high)) << cell * stride
    return bits
