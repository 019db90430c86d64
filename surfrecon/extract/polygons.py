"""The triangles in one leaf of the octree.

A leaf with no finer neighbour takes them from the table of marching cubes. Any other leaf is a
transition cell: its boundary is divided into facets that match its neighbours, and the surface
crosses each facet by the table's own rule. A single loop of such segments is joined to a point
inside the cell. Where there are several, the pyramid from each facet to the cell's centre is cut
as a cube whose top has shrunk to a point. Either way the triangles are cones within convex cells,
so no two cross.

The nodes of a transition cell are numbered x + 3y + 9z, in halves of its side.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner
from surfrecon.extract.cases import RINGS
from surfrecon.extract.octree import MIDDLE, int64
from surfrecon.spatial.triples import Vector

MOST_FACETS = 48
_MARGIN = 1e-3  # of an edge, between a vertex and a node, so that no triangle collapses

STEPS = np.array([[node % 3, node // 3 % 3, node // 9] for node in range(27)])
CORNERS = np.array([2 * (c & 1) + 6 * (c >> 1 & 1) + 18 * (c >> 2) for c in range(8)])
_FACES = CORNERS[np.array(RINGS)]
# For each node, as bits, the neighbours that touch it along more than a point.
_TOUCHING = np.array(
    [sum(1 << int(n) for n in np.flatnonzero(((s == STEPS) | (STEPS == 1)).all(1))) for s in STEPS]
)
_PYRAMID = np.array([3, 2, 0, 1])  # the places in a facet of a cube's four lower corners


class Triangles(NamedTuple):
    """Room for what a batch of leaves adds to the mesh."""

    places: np.ndarray  # (n, 3) of new vertices, in finest cells
    faces: np.ndarray
    counts: np.ndarray  # new vertices, new faces, and the vertices of earlier batches


class Transition(NamedTuple):
    """Room for the work on one transition cell."""

    facets: np.ndarray  # (MOST_FACETS, 5): four nodes, the last two maybe one, and the face's
    values: np.ndarray  # (27,)
    slots: np.ndarray  # (2, 27): of each node among the finer level's, and of each corner
    segments: np.ndarray  # (2·MOST_FACETS, 2) vertices


def new_transition() -> Transition:
    facets = np.empty((MOST_FACETS, 5), np.int64)
    segments = np.empty((2 * MOST_FACETS, 2), np.int64)
    return Transition(facets, np.empty(27), np.empty((2, 27), np.int64), segments)


@inner
def find_facets(split: int, facets: np.ndarray) -> int:
    """List and count the facets of a leaf with these split neighbours, counter-clockwise.

    A face is whole, or four squares, or, if only some of its edges are halved, a fan of triangles.
    """
    count = 0
    for face in range(6):
        middle, halved = (_FACES[face, 0] + _FACES[face, 2]) // 2, 0
        for side in range(4):
            halved |= split & _TOUCHING[(_FACES[face, side] + _FACES[face, side - 1]) // 2]
        for side in range(4 if halved else 1):
            a, b, c = _FACES[face, side - 2], _FACES[face, side - 1], _FACES[face, side]
            half = (b + c) // 2
            if not halved:
                nodes = a, b, c, _FACES[face, 1]
            elif split >> middle & 1:
                nodes = (a + b) // 2, b, half, middle
            elif split & _TOUCHING[half]:
                facets[count, 0], facets[count, 1] = b, half
                facets[count, 2] = facets[count, 3] = facets[count, 4] = middle
                count += 1
                nodes = half, c, middle, middle
            else:
                nodes = b, c, middle, middle
            facets[count, 0], facets[count, 1], facets[count, 2], facets[count, 3] = nodes
            facets[count, 4] = middle
            count += 1
    return count


@inner
def add_vertex(made: Triangles, start: Vector, step: Vector, low: float, high: float) -> int:
    """Add the vertex on an edge with these values at its ends, and return its number."""
    share, row = min(max(low / (low - high), _MARGIN), 1 - _MARGIN), made.counts[0]
    made.places[row, 0] = start[0] + share * step[0]
    made.places[row, 1] = start[1] + share * step[1]
    made.places[row, 2] = start[2] + share * step[2]
    made.counts[0] += 1
    return made.counts[2] + row


@inner
def add_face(made: Triangles, a: int, b: int, c: int) -> None:
    row = made.counts[1]
    made.faces[row, 0], made.faces[row, 1], made.faces[row, 2] = a, b, c
    made.counts[1] += 1


@inner
def cut_transition(
    cell: Transition,
    count: int,
    low: Vector,
    half: float,
    cases: np.ndarray,
    numbers: np.ndarray,
    made: Triangles,
) -> None:
    """Add the triangles of a cell with `count` facets, this lowest corner, and a side of 2·`half`.

    `numbers` holds 1 + the vertex on each edge, or 0: see `_crossing`.
    """
    facets, values, _, segments = cell
    found, x, y, z = int64(0), 0.0, 0.0, 0.0
    for facet in range(count):
        for first in range(facets.shape[1] - 1):
            if values[facets[facet, first]] < 0 <= values[facets[facet, first + 3 & 3]]:
                after = first
                while values[facets[facet, after & 3]] < 0:
                    after += 1
                for end in range(segments.shape[1]):
                    at = after if end else first
                    a, b = facets[facet, at + 3 & 3], facets[facet, at & 3]
                    segments[found, end] = _crossing(cell, a, b, low, half, numbers, made)
                    share = values[a] / (values[a] - values[b])
                    x += STEPS[a, 0] + share * (STEPS[b, 0] - STEPS[a, 0])
                    y += STEPS[a, 1] + share * (STEPS[b, 1] - STEPS[a, 1])
                    z += STEPS[a, 2] + share * (STEPS[b, 2] - STEPS[a, 2])
                found += 1
    if not found:
        return
    if _loop_length(segments, found) == found:
        apex = _inside(low[0], x, found, half), _inside(low[1], y, found, half)
        tip = add_vertex(made, (*apex, _inside(low[2], z, found, half)), (0.0, 0.0, 0.0), 1.0, 0.0)
        for segment in range(found):
            add_face(made, segments[segment, 0], segments[segment, 1], tip)
        return
    for facet in range(count):
        case = 240 * (values[MIDDLE] < 0)
        for corner in range(4):
            case |= (values[facets[facet, _PYRAMID[corner]]] < 0) << corner
        entry = first = second = int64(0)
        while cases[case, entry] >= 0:
            corner, axis = divmod(int64(cases[case, entry]), 3)
            a = facets[facet, _PYRAMID[corner]]
            b = int64(MIDDLE) if axis == 2 else facets[facet, _PYRAMID[corner + (1 << axis)]]
            third = _crossing(cell, a, b, low, half, numbers, made)
            entry += 1
            if entry % 3 == 0 and first != second and second != third and third != first:
                add_face(made, first, second, third)
            first, second = second, third


@inner
def _inside(low: float, total: float, segments: int, half: float) -> float:
    """One coordinate of the mean of the segments' ends, kept off the cell's faces."""
    return low + 2 * half * min(max(total / (4 * segments), _MARGIN), 1 - _MARGIN)


@inner
def _loop_length(segments: np.ndarray, count: int) -> int:
    """The number of segments in the loop of the first."""
    length, end = 1, segments[0, 1]
    while end != segments[0, 0]:
        for segment in range(count):
            if segments[segment, 0] == end:
                length, end = length + 1, segments[segment, 1]
                break
    return length


@inner
def _crossing(
    cell: Transition, a: int, b: int, low: Vector, half: float, numbers: np.ndarray, made: Triangles
) -> int:
    """The vertex between two nodes, which is made if need be.

    An edge is filed under its box's lowest corner and the axes that it spans, as bits, less one.
    """
    a, b = min(a, b), max(a, b)
    x, y, z = STEPS[b, 0] - STEPS[a, 0], STEPS[b, 1] - STEPS[a, 1], STEPS[b, 2] - STEPS[a, 2]
    whole = int64(max(x, y, z) == 2)
    slot = cell.slots[whole, a + min(x, 0) + 3 * min(y, 0)]
    axes = (x != 0) + 2 * (y != 0) + 4 * (z != 0) - 1
    if not numbers[axes, slot]:
        i, j, k = STEPS[a, 0], STEPS[a, 1], STEPS[a, 2]
        start = low[0] + half * i, low[1] + half * j, low[2] + half * k
        step = half * x, half * y, half * z
        numbers[axes, slot] = 1 + add_vertex(made, start, step, cell.values[a], cell.values[b])
    return numbers[axes, slot] - 1
