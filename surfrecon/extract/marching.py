"""Marching cubes (Lorensen and Cline 1987) that follows the surface through an octree's leaves.

Only the leaves that the surface reaches are visited, a batch at a time, so that the function is
asked for many values at once. All threads cut the leaves. They name each vertex for its edge, and
the names become numbers at the end, so no thread waits for another.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.memory import available_memory
from surfrecon._support.parallel import map_blocks, report
from surfrecon.errors import InputError
from surfrecon.extract.cases import triangle_table
from surfrecon.extract.leaves import MOST_MADE, cut, find_lonely, visit
from surfrecon.extract.nodes import CUT, Nodes, grown, levels, new_nodes
from surfrecon.extract.octree import Grid, Octree, find_leaves
from surfrecon.extract.polygons import STEPS, Triangles, new_transition
from surfrecon.spatial.boxes import EVERYWHERE, holds

Function = Callable[[np.ndarray], np.ndarray]
_BATCH = 1 << 17  # cells between calls of the function
_BLOCK = 4096  # cells for a thread at a time, at most
_BRICK_BYTES = 2200  # with its faces, and what is made of them


class Contour(NamedTuple):
    """The surface in one box. Cells are the (level, i, j, k) rows of `octree`."""

    vertices: np.ndarray
    faces: np.ndarray
    sides: np.ndarray  # of the smallest leaf at each vertex
    cells: np.ndarray  # the leaves that it crosses
    exits: np.ndarray  # the leaves outside the box into which it runs on


def march(
    function: Function,
    grid: Grid,
    octree: Octree,
    seeds: np.ndarray,
    *,
    box: np.ndarray = EVERYWHERE,
    wanted: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    widen: bool = False,
    expected_faces: int = 0,
) -> Contour:
    """Every sheet of function = 0 that crosses one of the `seeds` cells, as far as it has no NaN.

    box: in finest cells. A sheet ends at a leaf whose lowest corner is outside it.
    wanted: given the centres and sides of leaves, tells those into which a sheet is followed.
    widen: a seed with no surface in or beside it stands for the 26 cells around it too.
    """

    def leaves_of(cells: np.ndarray) -> np.ndarray:
        return _within(find_leaves(octree, cells), grid.limits)

    def first_leaves(start: int, stop: int) -> np.ndarray:
        cells = _around_lonely(nodes, seeds[start:stop]) if around else seeds[start:stop]
        inside = holds(box, cells[:, 1:4]) & holds(grid.limits, cells[:, 1:4], 1)
        leaves = leaves_of(cells.compress(inside, axis=0))
        return leaves.compress(holds(box, leaves[:, 1:4]), axis=0)

    def cut_block(start: int, stop: int) -> tuple[list[Triangles], np.ndarray]:
        made = _cut(nodes, fresh[start:stop])
        leaves = leaves_of(np.concatenate([part.onward for part in made]))
        if wanted and len(leaves):
            sides = grid.size * np.exp2(leaves[:, 0])
            centres = grid.origin + grid.size * leaves[:, 1:4] + sides[:, None] / 2
            leaves = leaves.compress(wanted(centres, sides), axis=0)
        return made, leaves

    nodes = new_nodes(1024 << (expected_faces // 16_000).bit_length())  # a brick has some 16 faces
    none = np.empty((0, 5), np.int32)
    parts: list[Triangles] = []
    crossed, exits, count = [none[:, :4]], [none], 0
    for around in range(1 + widen):  # noqa: B007
        seeds = np.concatenate([none, *map_blocks(first_leaves, len(seeds), 4 * _BLOCK)])
        # All seeds go first. A front that ran ahead would come in batches too thin for threads.
        waiting = deque(_batches(seeds))
        while waiting:
            batch = [waiting.popleft()]
            while waiting and sum(map(len, batch)) + len(waiting[0]) <= _BATCH:
                batch.append(waiting.popleft())
            nodes, fresh = _sampled(nodes, function, grid, np.concatenate(batch))
            for made, leaves in map_blocks(cut_block, len(fresh), block_size(len(fresh), _BLOCK)):
                for part in made:
                    _set_bits(nodes.known, part.names)
                own = holds(box, leaves[:, 1:4])
                exits.append(leaves.compress(~own, axis=0))
                waiting += _batches(leaves.compress(own, axis=0))
                parts, count = parts + made, count + sum(len(part.faces) for part in made)
            crossed.append(fresh[:, :4].compress(nodes.flags[fresh[:, 5]] & CUT, axis=0))
            report("Meshing", count, expected_faces and max(expected_faces, count + 1))
    report("Meshing", count, count)
    vertices, faces, sides = _numbered(nodes, grid, parts)
    return Contour(vertices, faces, sides, np.vstack(crossed), np.vstack(exits)[:, :4])


def block_size(count: int, most: int) -> int:
    """Items for a thread at a time. The front thins out, and its last batches are shared too."""
    return min(max(-(-count // 4), most // 8), most)


def _batches(cells: np.ndarray) -> list[np.ndarray]:
    return [cells[start : start + _BATCH] for start in range(0, len(cells), _BATCH)]


def _within(leaves: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The leaves that overlap a box."""
    within = np.ones(len(leaves), bool)
    for column, low, high in zip(leaves[:, 1:4].T, *limits, strict=True):
        within &= (column + (1 << leaves[:, 0]) > low) & (column < high)
    return leaves.compress(within, axis=0)


def _around_lonely(nodes: Nodes, seeds: np.ndarray) -> np.ndarray:
    """The cells around each of these leaves that has no surface in or beside it."""
    lonely = np.empty(len(seeds), np.bool_)
    find_lonely(nodes, seeds, lonely)
    cells = np.repeat(seeds[lonely, None, :4], 27, axis=1)
    cells[:, :, 1:] += (STEPS - 1).astype(np.int32) << cells[:, :, :1]
    return cells.reshape(-1, 4)


def _sampled(
    nodes: Nodes, function: Function, grid: Grid, leaves: np.ndarray
) -> tuple[Nodes, np.ndarray]:
    """Give the leaves' nodes their values. Returns the new leaves, each with its corners' slots."""
    fresh = np.empty((len(leaves), 13), np.int32)
    asked = np.empty((8 * len(leaves) + 19 * np.count_nonzero(leaves[:, 4]) + 1, 4), np.int32)
    progress = np.zeros(3, np.int64)
    while not visit(nodes, leaves, np.empty(27, np.int64), fresh, asked, progress):
        needed = _BRICK_BYTES * len(nodes.table)
        if needed > 1e9 and needed > available_memory():
            raise InputError("the surface is too large for memory; use a larger voxel size")
        nodes = grown(nodes)
    places = np.empty((progress[2], 3))

    def place(start: int, stop: int) -> None:
        for axis in range(3):
            places[start:stop, axis] = grid.origin[axis] + grid.size * asked[start:stop, axis]

    def keep(start: int, stop: int) -> None:
        nodes.values[asked[start:stop, 3]] = (values[start:stop] / grid.size).clip(-1e300, 1e300)

    if len(places):
        map_blocks(place, len(places), 8 * _BLOCK)
        values = function(places)
        map_blocks(keep, len(places), 8 * _BLOCK)
    return nodes, fresh[: progress[1]]


def _cut(nodes: Nodes, leaves: np.ndarray) -> list[Triangles]:
    """The surface in some visited leaves, and the cells into which it runs on."""
    parts, room = [], 3 * len(leaves) + MOST_MADE
    while len(leaves):
        made = Triangles(
            np.empty(room, np.int64),
            np.empty((room, 3)),
            np.empty((room, 3), np.int64),
            counts := np.zeros(3, np.int64),
            np.empty((room, 4), np.int32),
            nodes.known,
            np.full(8192, -1),
        )
        done = cut(nodes, triangle_table(), leaves, new_transition(), made)
        vertices, faces, onward = counts
        kept = made.names[:vertices], made.places[:vertices], made.faces[:faces], counts
        parts.append(
            Triangles(*map(np.array, (*kept, made.onward[:onward], counts[:0], counts[:0])))
        )
        leaves = leaves[done:]
    return parts


def _numbered(nodes: Nodes, grid: Grid, parts: list[Triangles]) -> tuple[np.ndarray, ...]:
    """Vertices, faces and sides."""
    known = nodes.known.view(np.int64)[: 8 * nodes.bricks[0]]
    starts = np.zeros(len(known) + 1, np.int32)
    # Of a signed word, NumPy would count the bits of the absolute value.
    np.cumsum(np.bitwise_count(known.view(np.uint64)), out=starts[1:], dtype=np.int32)
    ends = np.cumsum([0, *(len(part.faces) for part in parts)])
    vertices, faces = np.empty((starts[-1], 3)), np.empty((ends[-1], 3), np.int32)

    def number(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        (names, places, named, *_), rows = parts[start], np.empty(len(parts[start].names), np.int32)
        _number(known, starts, named.reshape(-1), faces[ends[start] : ends[stop]].reshape(-1))
        _number(known, starts, names, rows)
        return rows, grid.origin + grid.size * places

    # In order, since two blocks' copies of a vertex can differ by rounding.
    for rows, places in map_blocks(number, len(parts), 1):
        vertices[rows] = places
    return vertices, faces, (grid.size * np.exp2(levels(nodes))).repeat(np.diff(starts[::8]))


@uncounted
def _set_bits(known: np.ndarray, names: np.ndarray) -> None:
    for name in names:
        known[name >> 3] |= 1 << (name & 7)


@uncounted
def _number(known: np.ndarray, starts: np.ndarray, names: np.ndarray, rows: np.ndarray) -> None:
    """Count the vertices with a lower name. A word's bits are summed by twos, fours and eights."""
    for at in range(len(names)):
        bits = known[names[at] >> 6] & ~(-1 << (names[at] & 63))
        bits -= bits >> 1 & 0x5555555555555555
        bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333)
        bits = bits + (bits >> 4) & 0x0F0F0F0F0F0F0F0F
        rows[at] = starts[names[at] >> 6] + (bits * 0x0101010101010101 >> 56)
