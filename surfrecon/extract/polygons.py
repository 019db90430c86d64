"""The triangles in a transition cell: a leaf of the octree that has a finer neighbour.

Its boundary is divided into facets that match its neighbours, and the surface crosses each facet by
the rule of `cases`. A single loop of such segments is filled with a cone. Where there are several,
the pyramid from each facet to the cell's centre is filled on its own. Either way the triangles are
cones within convex cells, so no two cross.

The nodes of a transition cell are numbered x + 3y + 9z, in halves of its side.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner
from surfrecon.extract.cases import RINGS
from surfrecon.extract.octree import MIDDLE, int64
from surfrecon.spatial.triples import Vector, minus, plus_scaled, row, unsigned

MOST_FACETS = 48
_MARGIN = 1e-3  # of an edge, between a vertex and a node, so that no triangle collapses
_APEX = 7  # the kind of edge, of which there is none, under which a cone's tip is named

STEPS = np.array([[node % 3, node // 3 % 3, node // 9] for node in range(27)])
CORNERS = np.array([2 * (c & 1) + 6 * (c >> 1 & 1) + 18 * (c >> 2) for c in range(8)])
_FACES = CORNERS[np.array(RINGS)]
TOUCHING = np.array(
    [sum(1 << int(n) for n in np.flatnonzero(((s == STEPS) | (STEPS == 1)).all(1))) for s in STEPS]
)
"""For each node, as bits, the neighbours that touch it."""


class Triangles(NamedTuple):
    """Room for what some leaves add to the mesh.

    Until all are numbered, a vertex is named for its edge: 8·(the slot at the lowest corner of the
    edge's box) + the axes that it spans, as bits, less one.
    """

    names: np.ndarray  # of new vertices,
    places: np.ndarray  # and (n, 3) where they lie, in finest cells
    faces: np.ndarray  # (n, 3) names
    counts: np.ndarray  # of vertices, faces and cells onward
    onward: np.ndarray  # (n, 4) cells into which the surface runs on
    known: np.ndarray  # see `is_known`
    recent: np.ndarray  # see `is_new`


class Transition(NamedTuple):
    """Room for the work on one transition cell."""

    facets: np.ndarray  # each the count of its nodes, the node amid its face, and then its nodes
    values: np.ndarray  # (27,)
    slots: np.ndarray  # (2, 27): of each node among the finer level's, and of each corner
    segments: np.ndarray  # each two edges, as 32·node + node; its plane; its first vertex's name


def new_transition() -> Transition:
    facets, segments = np.empty((MOST_FACETS + 1, 10), int64), np.empty((MOST_FACETS + 1, 4), int64)
    return Transition(facets, np.empty(27), np.empty((2, 27), int64), segments)


@inner
def is_new(recent: np.ndarray, key: int) -> bool:
    """Whether a key is not among the recent ones, which it joins. They are a power of two.

    A key may be pushed out by another, and is then new once more.
    """
    entry = unsigned(key * 0x2545F4914F6CDD1D >> 40 & len(recent) - 1)
    before, recent[entry] = recent[entry], key
    return before != key


@inner
def is_known(made: Triangles, name: int) -> bool:
    """Whether a vertex was made just now, or by an earlier batch, which has set its bit."""
    return not is_new(made.recent, name) or made.known[name >> 3] >> (name & 7) & 1 == 1


@inner
def add_vertex(made: Triangles, name: int, start: Vector, step: Vector, share: float) -> None:
    """Add the vertex at a share of the step. If it is added twice, the later one counts."""
    at, share = made.counts[0], min(max(share, _MARGIN), 1 - _MARGIN)
    made.places[at, 0], made.places[at, 1], made.places[at, 2] = plus_scaled(start, share, step)
    made.names[at], made.counts[0] = name, at + 1


@inner
def add_face(made: Triangles, a: int, b: int, c: int) -> None:
    at = made.counts[1]
    made.faces[at, 0], made.faces[at, 1], made.faces[at, 2], made.counts[1] = a, b, c, at + 1


@inner
def find_facets(split: int, values: np.ndarray, facets: np.ndarray) -> int:
    """List and count the facets of a leaf with these split neighbours, counter-clockwise.

    A face is four squares if its neighbour is split, and else one polygon. But a segment cannot
    begin and end on the same edge, so a face with such an edge is a fan of triangles.
    """
    count, ring = 0, facets[MOST_FACETS]
    for face in range(len(_FACES)):
        middle, size, twice = (_FACES[face, 0] + _FACES[face, 2]) // 2, 0, False
        low, high = np.inf, -np.inf
        for side in range(4):
            a, b = _FACES[face, side], _FACES[face, side + 1 & 3]
            ring[size], ring[size + 1] = a, (a + b) // 2
            halved, inside = split & TOUCHING[(a + b) // 2] != 0, values[(a + b) // 2] < 0
            twice |= halved & (inside != (values[a] < 0)) & (inside != (values[b] < 0))
            size, low, high = size + 1 + halved, min(low, values[a]), max(high, values[a])
        ring[size], finer = ring[0], split >> middle & 1
        if not finer and not twice:
            facets[count, 0], facets[count, 1] = size, middle
            for place in range(size):
                facets[count, 2 + place] = ring[place]
            count += 1
            continue
        values[middle] = values[middle] if finer else (low + high) / 2
        for place in range(0, size, 1 + finer):
            facets[count, 0], facets[count, 1], facets[count, 2] = 3 + finer, middle, ring[place]
            facets[count, 3], facets[count, 4] = ring[place + 1], middle
            facets[count, 5] = ring[place + 7 & 7]
            count += 1
    return count


@inner
def cut_transition(cell: Transition, count: int, low: Vector, half: float, made: Triangles) -> None:
    """Add the triangles of a cell of `count` facets, with this lowest corner and half side."""
    facets, values, _, segments = cell
    for pyramid in range(-1, count):  # -1 stands for the whole cell
        found, plane = int64(0), 0
        for side in range(count if pyramid < 0 else 1 + facets[pyramid, 0]):
            facet = facets[side if pyramid < 0 else MOST_FACETS if side else pyramid]
            if pyramid < 0:
                plane = facet[1]
            elif side:
                base, size = facets[pyramid, 2:], facets[pyramid, 0]
                before, a, b = base[(side + size - 2) % size], base[side - 1], base[side % size]
                facet[0], facet[2], facet[3], facet[4] = 3, b, a, MIDDLE
                plane += size == 3 or before + b != 2 * a  # unless it is amid an edge
            found = _add_segments(values, facet, plane, segments, found)
        start = int64(0)
        while start < found:
            stop = _close_loop(segments, start)
            if pyramid < 0 and stop < found:
                break
            _fill_loop(cell, segments[start:stop], low, half, made)
            start = stop
        if pyramid < 0 and start == found:
            return


@inner
def _add_segments(
    values: np.ndarray, facet: np.ndarray, plane: int, segments: np.ndarray, found: int
) -> int:
    """Cut off each run of a facet's inside nodes. Returns the new count of segments."""
    size, first, begun = facet[0], found, False
    a = facet[1 + size]
    for place in range(size):
        b = facet[2 + place]
        if (values[a] < 0) != (values[b] < 0):
            edge = 32 * min(a, b) + max(a, b)
            if values[b] < 0:
                segments[found, 0], segments[found, 2], begun = edge, plane, True
                found += 1
            else:  # The first edge may end the last run.
                segments[found - 1 if begun else len(segments) - 1, 1] = edge
        a = b
    if found > first and values[a] < 0:
        segments[found - 1, 1] = segments[len(segments) - 1, 1]
    return found


@inner
def _close_loop(segments: np.ndarray, start: int) -> int:
    """Put the segments of one loop in order from `start` on, and return where they stop."""
    stop = start + 1
    while segments[stop - 1, 1] != segments[start, 0]:
        other = stop
        while segments[other, 0] != segments[stop - 1, 1]:
            other += 1
        for k in range(3):
            segments[stop, k], segments[other, k] = segments[other, k], segments[stop, k]
        stop += 1
    return stop


@inner
def _fill_loop(
    cell: Transition, loop: np.ndarray, low: Vector, half: float, made: Triangles
) -> None:
    """Join a loop's segments to one of its vertices, or else to a point inside the cell.

    No diagonal may lie in a plane of the boundary, where the next cell could lay the same one.
    So a vertex is fit if only its own two segments lie in its planes. A pyramid always has one.
    """
    size, total = len(loop), (0.0, 0.0, 0.0)
    for i in range(size):
        a, b = loop[i, 0] >> 5, loop[i, 0] & 31
        start = float(STEPS[a, 0]), float(STEPS[a, 1]), float(STEPS[a, 2])
        x, y, z = minus(row(STEPS, b), row(STEPS, a))
        slot = cell.slots[int64(max(x, y, z) == 2), a + min(x, 0) + 3 * min(y, 0)]
        loop[i, 3] = name = 8 * slot + (x != 0) + 2 * (y != 0) + 4 * (z != 0) - 1
        share = cell.values[a] / (cell.values[a] - cell.values[b])
        total = plus_scaled(plus_scaled(total, 1.0, start), share, (float(x), float(y), float(z)))
        if not is_known(made, name):
            step = half * x, half * y, half * z
            add_vertex(made, name, plus_scaled(low, half, start), step, share)
    tip = 8 * cell.slots[0, MIDDLE] + _APEX
    for i in range(size):
        ahead, behind, others = loop[i, 2], loop[i - 1, 2], 0
        for j in range(size):
            others += (loop[j, 2] == ahead) | (loop[j, 2] == behind)
        if others == 2:
            tip = loop[i, 3]
            break
    if tip & 7 == _APEX:
        mean = _inside(total[0] / size), _inside(total[1] / size), _inside(total[2] / size)
        add_vertex(made, tip, plus_scaled(low, half, mean), (0.0, 0.0, 0.0), 0.0)
    for i in range(size):
        if loop[i - 1, 3] != tip and loop[i, 3] != tip:
            add_face(made, loop[i - 1, 3], loop[i, 3], tip)


@inner
def _inside(coordinate: float) -> float:
    """A coordinate in halves of the cell's side, kept off its faces."""
    return min(max(coordinate, 2 * _MARGIN), 2 - 2 * _MARGIN)
