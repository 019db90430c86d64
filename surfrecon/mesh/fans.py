"""The faces around each vertex, as linked lists that edge collapses can change in place.

Corner 3f + c is corner c of face f. A face that is gone has -1 for all three of its vertices.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon.mesh.halfedges import following

MOST_FACES = 40  # around a vertex that takes part in a collapse


class Fans(NamedTuple):
    corners: np.ndarray  # (3m,) the vertex at each corner
    first: np.ndarray  # (n,) a corner of each vertex, or -1
    later: np.ndarray  # (3m,) the next corner of the same vertex, or -1


def make_fans(faces: np.ndarray, count: int) -> tuple[Fans, np.ndarray, np.ndarray]:
    """The fans of `count` vertices, a mask of those on a rim, and one of those not manifold.

    The faces are put in the order of their first vertices, which keeps neighbours close in memory.
    """
    starts = np.zeros(count + 1, np.int64)
    np.cumsum(np.bincount(faces[:, 0], minlength=count), out=starts[1:])
    fans = Fans(*(np.full(size, -1, np.int32) for size in (faces.size, count, faces.size)))
    _chain(np.require(faces, np.int32, ["C", "W"]), starts, *fans)
    on_rim, faulty = np.zeros((2, count), bool)
    _classify(*fans, on_rim, faulty, np.full((count, 2), -1, np.int32))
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
    on_rim: np.ndarray,
    faulty: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Around a manifold vertex, no neighbour leads two faces, and none trails two."""
    for vertex in range(len(first)):
        corner, unpaired = first[vertex], 0
        while corner >= 0:
            other = corner
            for side in range(2):
                other = following(other)
                neighbour = corners[other]
                faulty[vertex] |= (seen[neighbour, side] == vertex) | (neighbour == vertex)
                unpaired += 1 - 2 * (seen[neighbour, 1 - side] == vertex)
                seen[neighbour, side] = vertex
            corner = later[corner]
        on_rim[vertex] = unpaired > 0
        faulty[vertex] |= unpaired > 2
