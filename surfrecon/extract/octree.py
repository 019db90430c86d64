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
from surfrecon.spatial.triples import Vector, row, unsigned

MOST_CELLS = 2**29  # finest ones along an axis, so that the largest cell's neighbour fits 32 bits
REACH = 1.6  # over 1.5, neighbours differ by one level at most; more makes cells grow slower
MIDDLE = 13
_REMEMBERED = 1024  # walks of the tree of sites, a power of two
int64: Any = np.int64  # one type for all integers, since each other type compiles a helper again
_CORNERS = sum(1 << x + 3 * y + 9 * z for x in (0, 2) for y in (0, 2) for z in (0, 2))
_SIBLINGS = 0x0000_0660_0660_0000  # the eight in the middle of 4³ cells
# Among 4³ cells, for each axis and each place along it, the bits of those from there on.
_PLACES = np.indices((4, 4, 4))[::-1].reshape(3, 1, 64)
_FROM = (np.arange(5)[:, None] <= _PLACES) @ (1 << np.arange(64))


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
    remembered = np.full((_REMEMBERED, 5), MOST_CELLS)
    _find_leaves(octree, np.ascontiguousarray(cells[:, :4], np.int32), remembered, leaves)
    return leaves


@uncounted
def _find_leaves(
    octree: Octree, cells: np.ndarray, remembered: np.ndarray, leaves: np.ndarray
) -> None:
    """One walk of the tree serves a cell's eight children, and is remembered for a while.

    The level rises to a split cell and then falls to a leaf, of which the neighbours matter too.
    """
    for at in range(len(cells)):
        level, falling, split = int64(cells[at, 0]) + 1, False, 0
        while True:
            i, j, k = cells[at, 1] >> level, cells[at, 2] >> level, cells[at, 3] >> level
            family = level if falling else ~level, i >> 1, j >> 1, k >> 1
            mixed = 97 * family[0] + family[1] + 37 * family[2] + 419 * family[3]
            known = remembered[mixed & _REMEMBERED - 1]
            if (known[0], known[1], known[2], known[3]) != family:
                known[0], known[1], known[2], known[3] = family
                known[4] = _split_around(octree, level, family[1:], -1 if falling else _SIBLINGS)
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
def _split_around(octree: Octree, level: int, parent: tuple[int, ...], wanted: int) -> int:
    """Bit x + 4y + 16z for each split cell among a parent's eight children and those around them.

    The parent is counted in its own sides. Only the `wanted` bits are sure to be set.
    """
    (places, radii, levels), spans, boxes, finest = octree
    first, scale = (2 * parent[0] - 0.5, 2 * parent[1] - 0.5, 2 * parent[2] - 0.5), 1 / (1 << level)
    node, split = 1, 0
    while node:
        high = boxes[node, 3], boxes[node, 4], boxes[node, 5]
        if finest[node] < level and wanted & ~split & _reached(
            row(boxes, node), high, first, scale
        ):
            if 2 * node < len(spans):
                node *= 2
                continue
            for entry in range(spans[node, 0], spans[node, 1]):
                site = unsigned(entry)
                if levels[site] < level:
                    (x, y, z), r = row(places, site), radii[site]
                    split |= _reached((x - r, y - r, z - r), (x + r, y + r, z + r), first, scale)
        while node & 1:
            node >>= 1
        node += node > 0
    return split


@inner
def _reached(low: Vector, high: Vector, first: Vector, scale: float) -> int:
    """The bits of the cells that a box splits. `first` is the lowest's centre, in sides."""
    bits = -1
    for axis in range(3):
        start = min(max(low[axis] * scale - (first[axis] + REACH - 1), 0.0), 4.0)
        stop = min(max(high[axis] * scale - (first[axis] - REACH - 1), 0.0), 4.0)
        bits &= _FROM[axis, unsigned(start)] & ~_FROM[axis, unsigned(stop)]
    return bits
