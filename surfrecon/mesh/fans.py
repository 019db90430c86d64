"""The faces around each vertex, as linked lists that edge collapses can change in place.

Corner 3f + c is corner c of face f. A face that is gone has -1 for all three of its vertices.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks

MOST_FACES = 40  # around a vertex that takes part in a collapse


class Fans(NamedTuple):
    corners: np.ndarray  # (3m,) the vertex at each corner
    first: np.ndarray  # (n,) a corner of each vertex, or -1
    later: np.ndarray  # (3m,) the next corner of the same vertex, or -1


def make_fans(faces: np.ndarray, count: int) -> tuple[Fans, np.ndarray, np.ndarray]:
    """The fans of `count` vertices, a mask of those on a rim, and one of those not manifold.

    A vertex with over `MOST_FACES` counts as not manifold.
    The faces are put in the order of their first vertices, which keeps neighbours close in memory.
    """
    corners, later = np.empty((2, faces.size), np.int32)
    fans = Fans(corners, np.full(count, -1, np.int32), later)
    on_rim, faulty = np.empty((2, count), bool)
    _chain(np.require(faces, np.int32, ["C", "W"]), np.zeros(count + 1, np.int32), *fans)

    def classify(start: int, stop: int) -> None:
        _classify(*fans, start, stop, on_rim, faulty, np.empty((MOST_FACES, 3), np.uint32))

    map_blocks(classify, count, 16384)
    return fans, on_rim, faulty


@uncounted
def gather(
    corners: np.ndarray, first: np.ndarray, later: np.ndarray, vertex: int, fan: np.ndarray
) -> int:
    """List a vertex's faces in `fan`, each as its corner and the two vertices that follow it.

    Returns their number, or 0 if they are too many. Faces that are gone leave the list.
    """
    size, corner, before = 0, first[vertex], -1
    while corner >= 0:
        if corners[corner] < 0:
            if before < 0:
                first[vertex] = later[corner]
            else:
                later[before] = later[corner]
        elif size == MOST_FACES:
            return 0
        else:
            turn = np.uint32(corner) % np.uint32(3)
            fan[size, 0] = before = corner
            fan[size, 1] = corners[corner + 1 - 3 * (turn == 2)]
            fan[size, 2] = corners[corner - 1 + 3 * (turn == 0)]
            size += 1
        corner = later[corner]
    return size


@inner
def lists(fan: np.ndarray, size: int, column: int, vertex: int) -> bool:
    """Whether a column of a gathered fan holds a vertex."""
    found = False
    for face in range(size):
        found |= fan[face, column] == vertex
    return found


@uncounted
def _chain(
    faces: np.ndarray, starts: np.ndarray, corners: np.ndarray, first: np.ndarray, later: np.ndarray
) -> None:
    for face in range(len(faces)):
        starts[faces[face, 0] + 1] += 1
    for vertex in range(1, len(starts)):
        starts[vertex] += starts[vertex - 1]
    for face in range(len(faces)):
        for turn in range(3):
            corners[3 * starts[faces[face, 0]] + turn] = faces[face, turn]
        starts[faces[face, 0]] += 1
    for corner in range(len(corners)):
        later[corner], first[corners[corner]] = first[corners[corner]], corner


@uncounted
def _classify(
    corners: np.ndarray,
    first: np.ndarray,
    later: np.ndarray,
    start: int,
    stop: int,
    on_rim: np.ndarray,
    faulty: np.ndarray,
    fan: np.ndarray,
) -> None:
    """Around a manifold vertex, no neighbour leads two faces, and none trails two."""
    for vertex in range(start, stop):
        size, paired, twice = gather(corners, first, later, vertex, fan), 0, False
        for face in range(size):
            b, c = fan[face, 1], fan[face, 2]
            paired, twice = paired + (b == c), twice | (b == vertex) | (c == vertex)
            for other in range(face):
                paired += (fan[other, 1] == c) + (fan[other, 2] == b)
                twice |= (fan[other, 1] == b) | (fan[other, 2] == c)
        on_rim[vertex], faulty[vertex] = paired < size, twice | (paired < size - 1) | (size == 0)
