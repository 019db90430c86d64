"""Undo the edge collapses that spoil a mesh, as in a progressive mesh (Hoppe 1997).

Testing each collapse for crossings would cost more than the collapse. Instead they are logged, and
only the lean result is searched. The log is then replayed without the last collapse of each vertex
at fault, again and again, if need be back to the input.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import jit, uncounted
from surfrecon.mesh.distance import deviation
from surfrecon.mesh.repair import corners_of, grown, touching, unsound_faces
from surfrecon.mesh.topology import drop_unused
from surfrecon.spatial.triples import dot, face_normal, row


class Log(NamedTuple):
    """Edge collapses, in their order."""

    ends: np.ndarray  # (k, 4) the vertex lost, the one kept, and those beside the edge or -1
    places: np.ndarray  # (k, 3) where the kept one went


class Simplified(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    sources: np.ndarray  # each vertex's row in the input


def replay_soundly(
    vertices: np.ndarray,
    faces: np.ndarray,
    log: Log,
    *,
    fallback: np.ndarray | None = None,
    excused: np.ndarray | None = None,
    tolerances: np.ndarray | None = None,
) -> tuple[Simplified, np.ndarray]:
    """The mesh after the collapses that cause no fault, and a mask of its vertices that had one.

    fallback: where a vertex goes that is at fault with no collapse left to undo.
    excused: a mask of the vertices whose faces may be unsound.
    tolerances: how far the input and the result may lie apart, at each vertex of the input.
    """
    count, faces = len(vertices), np.require(faces, np.int32, ["C", "W"])
    starts, cancelled = np.array(vertices, np.float64, order="C"), np.zeros(len(log.ends), bool)
    before, suspected = np.full_like(starts, np.nan), np.zeros(count, bool)
    fallback = vertices if fallback is None else fallback
    while True:
        places = starts.copy()
        owners, latest = _replay(*log, cancelled, places)
        fewer, kept = drop_unused(_surviving(faces, owners), count)
        lean = places.take(kept, axis=0)
        moved = (lean != before.take(kept, axis=0)).any(axis=1)
        before[kept] = lean

        faulty = unsound_faces(lean, fewer, moved)
        if excused is not None:
            faulty &= ~touching(fewer, corners_of(owners[excused], count)[kept])
        _mark_folded(lean, fewer, faulty, np.zeros_like(lean))
        blamed = corners_of(fewer[faulty], len(kept))
        if tolerances is not None and moved.any():
            near = corners_of(kept[grown(fewer, moved, 1)], count)
            strays = _strays(vertices, faces, places, owners, near, tolerances)
            blamed |= (strays & (latest >= 0))[kept]

        rows = kept[blamed]
        suspected[rows] = True
        steps, rows = latest[rows][latest[rows] >= 0], rows[latest[rows] < 0]
        if not len(steps) and np.array_equal(starts[rows], fallback[rows]):
            return Simplified(lean, fewer, kept), suspected[kept]
        cancelled[steps], starts[rows] = True, fallback[rows]


def _strays(
    vertices: np.ndarray,
    faces: np.ndarray,
    places: np.ndarray,
    owners: np.ndarray,
    near: np.ndarray,
    tolerances: np.ndarray,
) -> np.ndarray:
    """A mask of the vertices at which the result and the input lie too far apart, either way.

    Only the result's vertices in the mask `near`, and the faces between them, are measured.
    """
    fewer, rows = _surviving(faces, owners), np.flatnonzero(near[owners])
    far = np.abs(deviation(places, fewer, vertices[rows], None)) > tolerances[rows]
    # The result is furthest from a curved surface at its vertices and the middles of its edges.
    around = faces[touching(faces, grown(fewer, near, 2)[owners])]
    fewer = fewer[near[fewer].all(axis=1)]
    ends = np.concatenate([fewer[:, :2], fewer[:, 1:], fewer[:, ::-2]])
    ends = np.concatenate([ends[ends[:, 0] < ends[:, 1]], np.argwhere(near).repeat(2, axis=1)])
    gaps = np.abs(deviation(vertices, around, places[ends].mean(axis=1), None))
    blamed = owners[rows[far]], ends[gaps > tolerances[ends].max(axis=1)].ravel()
    return corners_of(np.concatenate(blamed), len(vertices))


@jit
def _replay(
    ends: np.ndarray, places: np.ndarray, cancelled: np.ndarray, vertices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move the vertices by the collapses that neither are cancelled nor depend on one that is.

    Returns for each vertex the one that it went into, and the last collapse that moved it or -1.
    """
    owners, latest = np.empty(len(vertices), np.int32), np.empty(len(vertices), np.int32)
    stopped = np.empty(len(vertices), np.bool_)
    for vertex in range(len(vertices)):
        owners[vertex], latest[vertex], stopped[vertex] = vertex, -1, False
    for step in range(len(ends)):
        lost, kept = ends[step, 0], ends[step, 1]
        cancelled[step] |= stopped[lost] | stopped[kept]
        if cancelled[step]:
            # The two beside the edge stop too: merging them later would close a loop around it.
            for end in range(3 + (ends[step, 3] >= 0)):
                stopped[ends[step, end]] = True
        else:
            latest[kept] = step
            for axis in range(3):
                vertices[kept, axis] = places[step, axis]
    for step in range(len(ends) - 1, -1, -1):
        if not cancelled[step]:
            owners[ends[step, 0]] = owners[ends[step, 1]]
    return owners, latest


@jit
def _surviving(faces: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The faces whose corners have three different owners."""
    result, count = np.empty_like(faces), 0
    for face in range(len(faces)):
        a, b, c = owners[faces[face, 0]], owners[faces[face, 1]], owners[faces[face, 2]]
        result[count, 0], result[count, 1], result[count, 2] = a, b, c
        count += (a != b) & (b != c) & (c != a)
    return result[:count]


@uncounted
def _mark_folded(
    vertices: np.ndarray, faces: np.ndarray, marks: np.ndarray, normals: np.ndarray
) -> None:
    """Mark the faces that look away from the surface around each of their corners."""
    for face in range(len(faces)):
        normal = face_normal(vertices, faces[face, 0], faces[face, 1], faces[face, 2])
        for corner in range(3):
            for axis in range(3):
                normals[faces[face, corner], axis] += normal[axis]
    for face in range(len(faces)):
        normal = face_normal(vertices, faces[face, 0], faces[face, 1], faces[face, 2])
        folded = True
        for corner in range(3):
            folded &= dot(normal, row(normals, faces[face, corner])) < 0
        marks[face] |= folded
