"""Marching cubes (Lorensen and Cline 1987) that follows the surface through an octree's leaves.

Only the leaves that the surface reaches are visited, a batch at a time, so that the function is
asked for many values at once.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.memory import available_memory
from surfrecon._support.parallel import report
from surfrecon.errors import InputError
from surfrecon.extract.cases import FACE_MASKS, MOST_TRIANGLES, triangle_table
from surfrecon.extract.nodes import (
    ASKED,
    CUT,
    LISTED,
    VISITED,
    Nodes,
    find_slot,
    grown,
    new_nodes,
    node_slot,
)
from surfrecon.extract.octree import MIDDLE, Grid, Octree, find_leaves, int64
from surfrecon.extract.polygons import (
    CORNERS,
    MOST_FACETS,
    STEPS,
    Transition,
    Triangles,
    add_face,
    add_vertex,
    cut_transition,
    find_facets,
    new_transition,
)
from surfrecon.spatial.boxes import EVERYWHERE, holds

Function = Callable[[np.ndarray], np.ndarray]
_BATCH = 1 << 16  # cells between calls of the function


class Contour(NamedTuple):
    """The surface in one box. Cells are the (level, i, j, k) rows of `octree`."""

    vertices: np.ndarray
    faces: np.ndarray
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
    nodes = new_nodes(1024 << (expected_faces // 12_000).bit_length())  # a brick has some 25 faces
    none = np.empty((0, 4), np.int32)
    found, made = [Contour(np.empty((0, 3)), np.empty((0, 3), np.int32), none, none)], 0
    for around in range(1 + widen):
        if around:
            seeds = _around_lonely(nodes, seeds)
        seeds = seeds[holds(box, seeds[:, 1:4]) & holds(grid.limits, seeds[:, 1:4], 1)]
        seeds = _within(find_leaves(octree, seeds), grid.limits)
        # All seeds go first. A front that ran ahead would come in batches too thin for threads.
        waiting = deque(_batches(seeds := seeds[holds(box, seeds[:, 1:4])]))
        while waiting:
            leaves = waiting.popleft()
            while waiting and len(leaves) + len(waiting[0]) <= _BATCH:
                leaves = np.concatenate([leaves, waiting.popleft()])
            nodes, fresh = _sampled(nodes, function, grid, leaves)
            contour, onward = _cut(nodes, grid, fresh)
            leaves = _within(find_leaves(octree, onward), grid.limits)
            if wanted and len(leaves):
                sides = grid.size * np.exp2(leaves[:, 0])
                centres = grid.origin + grid.size * leaves[:, 1:4] + sides[:, None] / 2
                leaves = leaves.compress(wanted(centres, sides), axis=0)
            own = holds(box, leaves[:, 1:4])
            found.append(contour._replace(exits=leaves[~own, :4]))
            waiting += _batches(leaves.compress(own, axis=0))
            made += len(contour.faces)
            report("Meshing", made, expected_faces and max(expected_faces, made + 1))
    report("Meshing", made, made)
    del nodes
    return Contour(*map(np.concatenate, zip(*found, strict=True)))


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
    _find_lonely(nodes, seeds, lonely)
    leaves = np.unique(seeds[lonely, :4], axis=0)
    cells = np.repeat(leaves[:, None], 27, axis=1)
    cells[:, :, 1:] += (STEPS - 1).astype(np.int32) << cells[:, :, :1]
    return cells.reshape(-1, 4)


def _sampled(
    nodes: Nodes, function: Function, grid: Grid, leaves: np.ndarray
) -> tuple[Nodes, np.ndarray]:
    """Give the leaves' nodes their values. Returns the new leaves, each with its corners' slots."""
    fresh = np.empty((len(leaves), 13), np.int32)
    asked = np.empty((8 * len(leaves) + 19 * np.count_nonzero(leaves[:, 4]), 4), np.int32)
    progress, facets = np.zeros(3, np.int64), new_transition().facets
    while not _visit(nodes, leaves, facets, fresh, asked, progress):
        needed = 4 * sum(part.nbytes for part in nodes)  # twice as many nodes, and their faces
        if needed > 1e9 and needed > available_memory():
            raise InputError("the surface is too large for memory; use a larger voxel size")
        nodes = grown(nodes)
    if len(asked := asked[: progress[2]]):
        values = function(grid.origin + grid.size * asked[:, :3]) / grid.size
        nodes.values[asked[:, 3]] = values.clip(-1e300, 1e300)
    return nodes, fresh[: progress[1]]


def _cut(nodes: Nodes, grid: Grid, fresh: np.ndarray) -> tuple[Contour, np.ndarray]:
    """The surface in the leaves, and the cells into which it runs on."""
    facets = MOST_FACETS * np.count_nonzero(fresh[:, 4])
    made = Triangles(
        np.empty((12 * len(fresh) + 3 * facets, 3)),
        np.empty((MOST_TRIANGLES * (len(fresh) + facets), 3), np.int32),
        np.array([0, 0, nodes.counts[1]]),
    )
    onward = np.empty((6 * len(fresh) + facets, 4), np.int32)
    listed = _cut_cubes(nodes, triangle_table(), fresh, made, onward)
    if facets:
        halved = fresh[fresh[:, 4] != 0]
        listed += _cut_transitions(
            nodes, triangle_table(), halved, new_transition(), made, onward[listed:]
        )
    nodes.counts[1] += made.counts[0]
    vertices = grid.origin + grid.size * made.places[: made.counts[0]]
    cells = fresh[:, :4].compress(nodes.flags[fresh[:, 5]] & CUT, axis=0)
    contour = Contour(vertices, made.faces[: made.counts[1]].copy(), cells, cells[:0])
    return contour, onward[:listed]


@inner
def _cell(cells: np.ndarray, row: int) -> tuple[int, int, int, int]:
    """A row's level, and its place counted in that level's cells."""
    level = int64(cells[row, 0])
    return level, cells[row, 1] >> level, cells[row, 2] >> level, cells[row, 3] >> level


@uncounted
def _find_lonely(nodes: Nodes, seeds: np.ndarray, lonely: np.ndarray) -> None:
    for row in range(len(seeds)):
        level, i, j, k = _cell(seeds, row)
        lonely[row] = True
        for turn in range(27):
            n = (MIDDLE + turn) % 27
            x, y, z = i + STEPS[n, 0] - 1, j + STEPS[n, 1] - 1, k + STEPS[n, 2] - 1
            slot = find_slot(nodes, level, x, y, z)
            if slot >= 0 and nodes.flags[slot] & CUT:
                lonely[row] = False
                break


@uncounted
def _visit(
    nodes: Nodes,
    leaves: np.ndarray,
    facets: np.ndarray,
    fresh: np.ndarray,
    asked: np.ndarray,
    progress: np.ndarray,
) -> bool:
    """List the leaves not seen before, and their nodes without a value. False if out of room."""
    for leaf in range(progress[0], len(leaves)):
        if 2 * (nodes.counts[0] + 16) > len(nodes.table):
            progress[0] = leaf
            return False
        level, i, j, k = _cell(leaves, leaf)
        first = node_slot(nodes, level, i, j, k)
        if nodes.flags[first] & VISITED:
            continue
        nodes.flags[first] |= VISITED
        row = progress[1]
        progress[1] += 1
        for column in range(5):
            fresh[row, column] = leaves[leaf, column]
        for corner in range(8):
            x, y, z = i + (corner & 1), j + (corner >> 1 & 1), k + (corner >> 2)
            if (x ^ i | y ^ j | z ^ k) < 4:  # in the same brick
                slot = first + (x - i) + 4 * (y - j) + 16 * (z - k)
            else:
                slot = node_slot(nodes, level, x, y, z)
            fresh[row, 5 + corner] = slot
            _ask(nodes, slot, x << level, y << level, z << level, asked, progress)
        if leaves[leaf, 4]:
            level, wanted = level - 1, 1 << MIDDLE
            for facet in range(find_facets(leaves[leaf, 4], facets)):
                for place in range(4):
                    wanted |= 1 << facets[facet, place]
            for corner in range(8):
                wanted &= ~(1 << CORNERS[corner])
            for n in range(27):
                x, y, z = 2 * i + STEPS[n, 0], 2 * j + STEPS[n, 1], 2 * k + STEPS[n, 2]
                slot = node_slot(nodes, level, x, y, z)
                if wanted >> n & 1:
                    _ask(nodes, slot, x << level, y << level, z << level, asked, progress)
    return True


@inner
def _ask(
    nodes: Nodes, slot: int, i: int, j: int, k: int, asked: np.ndarray, progress: np.ndarray
) -> None:
    if not nodes.flags[slot] & ASKED:
        nodes.flags[slot] |= ASKED
        row = progress[2]
        asked[row, 0], asked[row, 1], asked[row, 2], asked[row, 3] = i, j, k, slot
        progress[2] += 1


@inner
def _go_on(nodes: Nodes, level: int, i: int, j: int, k: int, onward: np.ndarray, row: int) -> bool:
    """List a cell in this row, unless it is known to have been visited or listed."""
    slot = find_slot(nodes, level, i, j, k)
    if slot >= 0:
        if nodes.flags[slot] & (VISITED | LISTED):
            return False
        nodes.flags[slot] |= LISTED
    onward[row, 0], onward[row, 1] = level, i << level
    onward[row, 2], onward[row, 3] = j << level, k << level
    return True


@uncounted
def _cut_cubes(
    nodes: Nodes, cases: np.ndarray, fresh: np.ndarray, made: Triangles, onward: np.ndarray
) -> int:
    """Triangulate the leaves without a finer neighbour. Returns the number of cells onward."""
    values, numbers, listed = nodes.values, nodes.numbers, int64(0)
    for leaf in range(len(fresh)):
        case, known = 0, True
        for corner in range(8):
            value = values[fresh[leaf, 5 + corner]]
            case |= (value < 0) << corner
            known &= value == value
        if fresh[leaf, 4] or not known or case in (0, 255):
            continue
        nodes.flags[fresh[leaf, 5]] |= CUT
        level, i, j, k = _cell(fresh, leaf)
        side, entry = float(1 << level), 0
        first = second = int64(0)
        while cases[case, entry] >= 0:
            corner, axis = divmod(int64(cases[case, entry]), 3)
            slot, bit = fresh[leaf, 5 + corner], 1 << axis
            if not numbers[bit - 1, slot]:
                x, y, z = i + (corner & 1), j + (corner >> 1 & 1), k + (corner >> 2)
                step = side * (axis == 0), side * (axis == 1), side * (axis == 2)
                low, high = values[slot], values[fresh[leaf, 5 + corner + bit]]
                number = add_vertex(made, (side * x, side * y, side * z), step, low, high)
                numbers[bit - 1, slot] = 1 + number
            third = numbers[bit - 1, slot] - 1
            entry += 1
            if entry % 3 == 0:
                add_face(made, first, second, third)
            first, second = second, third
        for face in range(6):
            if 0 < case & FACE_MASKS[face] < FACE_MASKS[face]:
                axis, way = face >> 1, 2 * (face & 1) - 1
                x, y, z = i + way * (axis == 0), j + way * (axis == 1), k + way * (axis == 2)
                listed += _go_on(nodes, level, x, y, z, onward, listed)
    return listed


@uncounted
def _cut_transitions(
    nodes: Nodes,
    cases: np.ndarray,
    fresh: np.ndarray,
    cell: Transition,
    made: Triangles,
    onward: np.ndarray,
) -> int:
    """Triangulate leaves with a finer neighbour. Returns the number of cells onward."""
    facets, values, slots, _ = cell
    listed = int64(0)
    for leaf in range(len(fresh)):
        level, i, j, k = _cell(fresh, leaf)
        for n in range(len(values)):  # with a constant, unrolling would double the compile time
            x, y, z = 2 * i + STEPS[n, 0], 2 * j + STEPS[n, 1], 2 * k + STEPS[n, 2]
            slots[0, n] = node_slot(nodes, level - 1, x, y, z)
            values[n] = nodes.values[slots[0, n]]
        for corner in range(8):
            slots[1, CORNERS[corner]] = fresh[leaf, 5 + corner]
            values[CORNERS[corner]] = nodes.values[fresh[leaf, 5 + corner]]
        known = True
        for n in range(len(values)):
            known &= values[n] == values[n]
        if not known:
            continue
        count, before = find_facets(fresh[leaf, 4], facets), made.counts[1]
        low = float(i << level), float(j << level), float(k << level)
        cut_transition(cell, count, low, float(1 << level - 1), cases, nodes.numbers, made)
        if made.counts[1] == before:
            continue
        nodes.flags[fresh[leaf, 5]] |= CUT
        for facet in range(count):
            inside = 0
            for place in range(4):
                inside += values[facets[facet, place]] < 0
            if 0 < inside < 4:
                face, corner = facets[facet, 4], facets[facet, 1]
                x, y, z = i + STEPS[face, 0] - 1, j + STEPS[face, 1] - 1, k + STEPS[face, 2] - 1
                finer = fresh[leaf, 4] >> face & 1
                if finer:  # the neighbour's child that touches this square's corner of the leaf
                    x = 2 * x + (STEPS[corner, 0] >> 1 ^ (STEPS[face, 0] != 1))
                    y = 2 * y + (STEPS[corner, 1] >> 1 ^ (STEPS[face, 1] != 1))
                    z = 2 * z + (STEPS[corner, 2] >> 1 ^ (STEPS[face, 2] != 1))
                listed += _go_on(nodes, level - finer, x, y, z, onward, listed)
    return listed
