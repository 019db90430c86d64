"""The compiled work on a batch of leaves: ask for their nodes, and cut them into triangles.

A leaf is a row (level, i, j, k, split neighbours), to which a visit adds its corners' slots.
"""

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon.extract.cases import FACE_MASKS
from surfrecon.extract.nodes import ASKED, CUT, VISITED, Nodes, find_slot, node_slots
from surfrecon.extract.octree import MIDDLE, int64
from surfrecon.extract.polygons import (
    CORNERS,
    MOST_FACETS,
    STEPS,
    TOUCHING,
    Transition,
    Triangles,
    add_face,
    add_vertex,
    cut_transition,
    find_facets,
    is_known,
    is_new,
)

MOST_MADE = 8 * MOST_FACETS  # vertices, faces or cells onward, by one leaf
# For each node of a transition cell, the neighbours whose split makes it a node of the finer level.
_NEEDED = np.where((STEPS == 1).any(axis=1), TOUCHING, 0)
_NEEDED[MIDDLE] = -1
_MIDDLES = np.array([12, 14, 10, 16, 4, 22])  # the nodes amid the faces, and so their neighbours
_FACES = np.bincount(_MIDDLES, np.arange(6), 27).astype(int)  # the face of each of those
# For such a neighbour and a corner, the neighbour's child x + 2y + 4z that touches the corner.
_CHILDREN = (STEPS >> 1 ^ (STEPS[:, None] != 1)) @ np.array([1, 2, 4])

Cell = tuple[int, int, int, int]


@inner
def _cell(cells: np.ndarray, row: int) -> Cell:
    """A row's level, and its place counted in that level's cells."""
    level = int64(cells[row, 0])
    return level, cells[row, 1] >> level, cells[row, 2] >> level, cells[row, 3] >> level


@uncounted
def find_lonely(nodes: Nodes, leaves: np.ndarray, lonely: np.ndarray) -> None:
    """Mark the leaves with no surface in or beside them."""
    for row in range(len(leaves)):
        level, i, j, k = _cell(leaves, row)
        lonely[row] = True
        for turn in range(27):
            n = (MIDDLE + turn) % 27
            x, y, z = i + STEPS[n, 0] - 1, j + STEPS[n, 1] - 1, k + STEPS[n, 2] - 1
            slot = find_slot(nodes, level, x, y, z)
            if slot >= 0 and nodes.flags[slot] & CUT:
                lonely[row] = False
                break


@uncounted
def visit(
    nodes: Nodes,
    leaves: np.ndarray,
    slots: np.ndarray,
    fresh: np.ndarray,
    asked: np.ndarray,
    progress: np.ndarray,
) -> bool:
    """List the leaves not seen before, and their nodes without a value. False if out of room.

    `progress` counts the leaves that are done, the `fresh` ones, and the nodes that are `asked`.
    """
    done, listed, count, flags = progress[0], progress[1], progress[2], nodes.flags
    while done < len(leaves) and 2 * (nodes.bricks[0] + 16) <= len(nodes.table):
        (level, i, j, k), split = _cell(leaves, done), leaves[done, 4]
        done += 1
        first = find_slot(nodes, level, i, j, k)
        if first >= 0 and flags[first] & VISITED:
            continue
        for column in range(5):
            fresh[listed, column] = leaves[done - 1, column]
        node_slots(nodes, level, i, j, k, 2, slots)
        flags[slots[0]] |= VISITED
        # Each node is written down, and counted only if it is new: a branch could not be predicted.
        for n in range(8):
            fresh[listed, 5 + n] = asked[count, 3] = slots[n]
            asked[count, 0], asked[count, 1] = i + (n & 1) << level, j + (n >> 1 & 1) << level
            asked[count, 2] = k + (n >> 2) << level
            count += not flags[slots[n]] & ASKED
            flags[slots[n]] |= ASKED
        listed += 1
        if split:
            node_slots(nodes, level - 1, 2 * i, 2 * j, 2 * k, 3, slots)
            for n in range(len(slots)):
                if (split & _NEEDED[n] != 0) & (not flags[slots[n]] & ASKED):
                    flags[slots[n]] |= ASKED
                    for axis, low in enumerate((i, j, k)):
                        asked[count, axis] = 2 * low + STEPS[n, axis] << level - 1
                    asked[count, 3] = slots[n]
                    count += 1
    progress[0], progress[1], progress[2] = done, listed, count
    return done == len(leaves)


@uncounted
def cut(
    nodes: Nodes,
    cases: np.ndarray,
    leaves: np.ndarray,
    work: Transition,
    made: Triangles,
) -> int:
    """Triangulate visited leaves while there is room, and return how many are done."""
    for row in range(len(leaves)):
        if max(made.counts[0], made.counts[1], made.counts[2]) + MOST_MADE > len(made.faces):
            return row
        cell, split, before = _cell(leaves, row), int64(leaves[row, 4]), made.counts[1]
        if split:
            crossed = _cut_halved(nodes, cell, split, leaves[row, 5:], work, made)
        else:
            crossed = _cut_cube(nodes, cell, cases, leaves[row, 5:], made)
        if made.counts[1] > before:
            nodes.flags[leaves[row, 5]] |= CUT
            _go_on(nodes, cell, split, crossed, made)
    return len(leaves)


@inner
def _cut_cube(
    nodes: Nodes, cell: Cell, cases: np.ndarray, slots: np.ndarray, made: Triangles
) -> int:
    """Add the triangles of a leaf with no finer neighbour. Returns bit 8·face for those crossed."""
    (level, i, j, k), values, case, known = cell, nodes.values, 0, True
    for corner in range(8):
        case |= (values[slots[corner]] < 0) << corner
        known &= values[slots[corner]] == values[slots[corner]]
    side, entry, crossed = float(1 << level), 0, 0
    first = second = int64(0)
    while known and cases[case, entry] >= 0:
        corner, axis = divmod(int64(cases[case, entry]), 3)
        name = 8 * int64(slots[corner]) + (1 << axis) - 1
        if not is_known(made, name):
            x, y, z = i + (corner & 1), j + (corner >> 1 & 1), k + (corner >> 2)
            step = side * (axis == 0), side * (axis == 1), side * (axis == 2)
            low, high = values[slots[corner]], values[slots[corner + (1 << axis)]]
            add_vertex(made, name, (side * x, side * y, side * z), step, low / (low - high))
        entry += 1
        if entry % 3 == 0:
            add_face(made, first, second, name)
        first, second = second, name
    for face in range(6):
        crossed |= ((case & FACE_MASKS[face] > 0) & (~case & FACE_MASKS[face] > 0)) << 8 * face
    return crossed


@inner
def _cut_halved(
    nodes: Nodes, cell: Cell, split: int, corners: np.ndarray, work: Transition, made: Triangles
) -> int:
    """`_cut_cube` for a transition cell. A split neighbour has a bit for each child."""
    (level, i, j, k), (facets, values, slots, _) = cell, work
    node_slots(nodes, level - 1, 2 * i, 2 * j, 2 * k, 3, slots[0])
    for n in range(len(values)):  # with a constant, unrolling would double the compile time
        values[n] = nodes.values[slots[0, n] if split & _NEEDED[n] else corners[0]]
    for corner in range(8):
        slots[1, CORNERS[corner]] = corners[corner]
        values[CORNERS[corner]] = nodes.values[corners[corner]]
    crossed, known, lowest, highest = 0, True, np.inf, -np.inf
    for n in range(len(values)):
        known &= values[n] == values[n]
        lowest, highest = min(lowest, values[n]), max(highest, values[n])
    if not (known and lowest < 0 <= highest):
        return 0
    count = find_facets(split, values, facets)
    for facet in range(count):
        inside, middle, corner = 0, facets[facet, 1], facets[facet, 2]
        for place in range(facets[facet, 0]):
            inside += values[facets[facet, 2 + place]] < 0
        child = _CHILDREN[middle, corner] * (split >> middle & 1)
        crossed |= (0 < inside < facets[facet, 0]) << 8 * _FACES[middle] + child
    if crossed:
        low = float(i << level), float(j << level), float(k << level)
        cut_transition(work, count, low, float(1 << level - 1), made)
    return crossed


@inner
def _go_on(nodes: Nodes, cell: Cell, split: int, crossed: int, made: Triangles) -> None:
    """List the cells beyond the crossed faces, unless they are known to be visited or listed."""
    for face in range(len(_MIDDLES)):
        middle, children, child = _MIDDLES[face], crossed >> 8 * face & 255, -1
        while children:
            wanted, children, child = children & 1, children >> 1, child + 1
            if not wanted:
                continue
            finer = split >> middle & 1
            level = cell[0] - finer
            i = (cell[1] + STEPS[middle, 0] - 1 << finer) + (child & 1)
            j = (cell[2] + STEPS[middle, 1] - 1 << finer) + (child >> 1 & 1)
            k = (cell[3] + STEPS[middle, 2] - 1 << finer) + (child >> 2)
            slot, at = find_slot(nodes, level, i, j, k), made.counts[2]
            if slot < 0 or (not nodes.flags[slot] & VISITED and is_new(made.recent, -2 - slot)):
                made.counts[2] = at + 1
                made.onward[at, 0], made.onward[at, 1] = level, i << level
                made.onward[at, 2], made.onward[at, 3] = j << level, k << level
