"""A graded octree that is never stored: whether a cell is split follows from the sites near it.

A cell of level l has a side of 2^l finest cells. A site is a cube that asks for cells of its level
or finer, and splits every coarser cell whose centre is within `REACH` of that cell's sides from
it. So cells grow with the distance from the sites, leaves that touch differ by one level at most,
and all who know the same sites see the same leaves.

A cell is a row (level, i, j, k), where (i, j, k) is any finest cell within it. Its 27 neighbours,
itself included, are numbered x + 3y + 9z with x, y and z from 0 to 2.
"""

from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.tree import around_balls, build_tree, over_nodes

MOST_CELLS = 2**29  # finest ones along an axis, so that the largest cell's neighbour fits 32 bits
REACH = 2.0  # from 1.5 on, neighbours differ by one level at most; more makes cells grow slower
MIDDLE = 13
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
    """Cubes that ask for small cells, in units of the finest."""

    places: np.ndarray  # (n, 3)
    radii: np.ndarray  # (n,) half of each cube's side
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
    cells, leaves = (
        np.ascontiguousarray(cells[:, :4], np.int32),
        np.empty((len(cells), 5), np.int32),
    )
    map_blocks(lambda a, b: _find_leaves(octree, cells[a:b], leaves[a:b]), len(cells), 8192)
    return leaves


@uncounted
def _find_leaves(octree: Octree, cells: np.ndarray, leaves: np.ndarray) -> None:
    known = (0, 0, 0, 0)  # a split cell: the next leaf is often its child too
    for row in range(len(cells)):
        level = int64(cells[row, 0])
        i, j, k = int64(cells[row, 1]), int64(cells[row, 2]), int64(cells[row, 3])
        while True:
            parent = (level + 1, i >> level + 1, j >> level + 1, k >> level + 1)
            if parent == known or _split_around(octree, parent, 0.0) >> MIDDLE & 1:
                known = parent
                break
            level += 1
        while True:
            split = _split_around(octree, (level, i >> level, j >> level, k >> level), 1.0)
            if not split >> MIDDLE & 1:
                break
            level -= 1
        leaves[row, 0], leaves[row, 4] = level, split & ~_CORNERS
        leaves[row, 1], leaves[row, 2] = i >> level << level, j >> level << level
        leaves[row, 3] = k >> level << level


@inner
def _split_around(octree: Octree, cell: tuple[int, int, int, int], rings: float) -> int:
    """Bits for the split neighbours of a cell, complete only if `rings` is 1 and it is not split.

    Here the cell is counted in its own sides.
    """
    (places, radii, levels), spans, boxes, finest = octree
    level, side = cell[0], float(1 << cell[0])
    x, y, z = (cell[1] + 0.5) * side, (cell[2] + 0.5) * side, (cell[3] + 0.5) * side
    node, split, far = 1, 0, (REACH + rings) * side
    while node and not split >> MIDDLE & 1:
        apart = max(boxes[node, 0] - x, boxes[node, 1] - y, boxes[node, 2] - z)
        apart = max(apart, x - boxes[node, 3], y - boxes[node, 4], z - boxes[node, 5])
        if finest[node] < level and apart < far:
            if 2 * node < len(spans):
                node *= 2
                continue
            for site in range(spans[node, 0], spans[node, 1]):
                if levels[site] < level:
                    reach = REACH * side + radii[site]
                    split |= (
                        _within(places[site, 0] - x, side, reach, 1)
                        * _within(places[site, 1] - y, side, reach, 3)
                        * _within(places[site, 2] - z, side, reach, 9)
                    )
        while node & 1:
            node >>= 1
        node += node > 0
    return split


@inner
def _within(offset: float, side: float, reach: float, stride: int) -> int:
    """Three bits, `stride` apart, for the cells in a row whose centres a site reaches."""
    before, after = abs(offset + side) < reach, abs(offset - side) < reach
    return before + ((abs(offset) < reach) << stride) + (after << 2 * stride)
