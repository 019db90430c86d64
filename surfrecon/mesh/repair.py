"""Keep a mesh sound: no face crosses another or lacks an area, in double or in single precision."""

from functools import partial

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.mesh.crossings import crossing_faces, face_boxes, faces_in
from surfrecon.mesh.smoothing import relax
from surfrecon.mesh.topology import drop_unused, touching
from surfrecon.spatial.triples import cross, dot, minus, row
from surfrecon.spatial.vectors import spread_rows

_COARSEST = 0.05  # of a typical edge: a coarser rounding ruins any mesh, and is not allowed for
_FLAT = 1e-6  # the least height of a face, over its longest side
_HALVINGS = 5  # of a move that makes faces cross, before it is given up
_RINGS = 5  # of vertices around a fault, over which smoothing may spread


def unsound_faces(
    vertices: np.ndarray, faces: np.ndarray, moved: np.ndarray | None = None
) -> np.ndarray:
    """A mask of the faces that cross or are degenerate, as they are or rounded to float32.

    Given a mask of the vertices that have `moved`, only their surroundings are searched.
    """
    if not len(faces):
        return np.zeros(0, bool)
    some = faces[spread_rows(len(faces), 1000)]
    edge = np.median(np.linalg.norm(vertices[some[:, 0]] - vertices[some[:, 1]], axis=1))
    versions = np.ascontiguousarray(vertices[None], np.float64)
    if np.finfo(np.float32).eps * np.abs(vertices[some]).max() < _COARSEST * edge:
        versions = np.concatenate([versions, versions.astype(np.float32)])
    suspects = None if moved is None else touching(faces, moved)
    unsound = crossing_faces(versions, faces, suspects)
    faces = np.require(faces, np.int32, ["C", "W"])
    asked = np.ones(len(faces), bool) if suspects is None else suspects
    map_blocks(partial(_mark_degenerate, versions, faces, asked, unsound), len(faces), 32768)
    return unsound


def corners_of(faces: np.ndarray, count: int) -> np.ndarray:
    """A mask of those of `count` vertices that the faces have."""
    chosen = np.zeros(count, bool)
    chosen[faces] = True
    return chosen


def moved_safely(
    vertices: np.ndarray, faces: np.ndarray, wanted: np.ndarray, locked: np.ndarray | None = None
) -> np.ndarray:
    """The vertices at their `wanted` places, or short of them where faces would become unsound."""
    moves = wanted - vertices
    if locked is not None:
        moves[locked] = 0
    changed = moves.any(axis=1)
    shares, rounds = changed.astype(float), 0
    while changed.any():
        places = vertices + shares[:, None] * moves
        blamed = corners_of(faces[unsound_faces(places, faces, changed)], len(vertices))
        blamed &= shares > 0
        # The neighbours give way too, and more of them each time, so that no spike is left.
        around = relax(blamed, faces, 1 + rounds, grown(faces, blamed, 1 + rounds))
        fewer = shares * (1 - np.minimum(2 * around, 0.5))
        fewer[blamed] = shares[blamed] / 2 if rounds < _HALVINGS else 0
        changed, shares, rounds = fewer != shares, fewer, min(rounds + 1, _HALVINGS)
    return vertices + shares[:, None] * moves


def untangled(
    vertices: np.ndarray,
    faces: np.ndarray,
    locked: np.ndarray | None = None,
    moved: np.ndarray | None = None,
    rounds: int = 20,
) -> np.ndarray:
    """The vertices, with unsound faces smoothed until they are sound. The last resort.

    Smoothing undoes a fold, and draws two bulges out of each other. It cannot part sheets that
    run right through each other: where it fails, the state with the fewest faults is returned.
    `moved` is as for `unsound_faces`. Each of the `rounds` is stronger than the last.
    """
    unsound = unsound_faces(vertices, faces, moved)
    if not unsound.any():
        return vertices
    free = grown(faces, corners_of(faces[unsound], len(vertices)), _RINGS)
    free = free if locked is None else free & ~locked
    # The rounds work on the faces around the faults alone, with room for the smoothed ones to move.
    boxes = face_boxes(vertices, faces[touching(faces, free) | unsound])
    boxes += (boxes[:, 3:] - boxes[:, :3]).max(axis=1, keepdims=True) * np.repeat([-1, 1], 3)
    around = faces_in(vertices, faces, boxes)
    (faces, rows), unsound = drop_unused(faces[around], len(vertices)), unsound[around]
    places, best, fewest = vertices[rows], vertices.copy(), np.count_nonzero(unsound)
    for done in range(rounds):
        blamed = corners_of(faces[unsound], len(rows))
        moving = grown(faces, blamed, done * _RINGS // rounds) & free[rows]
        if not moving.any():
            break
        places = relax(places, faces, 1 + done // 2, moving * min(0.25 * (1 + done), 1))
        unsound = unsound_faces(places, faces, moving | blamed)
        if (count := np.count_nonzero(unsound)) < fewest:
            best[rows], fewest = places, count
    return best


def grown(faces: np.ndarray, chosen: np.ndarray, rings: int) -> np.ndarray:
    """A mask of the vertices within so many edges of a `chosen` one."""
    faces = np.require(faces, np.int32, ["C", "W"])
    for _ in range(rings if chosen.any() else 0):
        before, chosen = np.ascontiguousarray(chosen), chosen.copy()
        _grow(faces, before, chosen)
    return chosen


@uncounted
def _grow(faces: np.ndarray, before: np.ndarray, after: np.ndarray) -> None:
    for face in range(len(faces)):
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        if before[a] | before[b] | before[c]:
            after[a] = after[b] = after[c] = True


@uncounted
def _mark_degenerate(
    versions: np.ndarray,
    faces: np.ndarray,
    asked: np.ndarray,
    marks: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for face in range(start, stop):
        for version in range(len(versions) * asked[face]):
            vertices = versions[version]
            a = row(vertices, faces[face, 0])
            u, v = minus(row(vertices, faces[face, 1]), a), minus(row(vertices, faces[face, 2]), a)
            normal = cross(u, v)
            marks[face] |= dot(normal, normal) <= (_FLAT * max(dot(u, u), dot(v, v))) ** 2
