"""Undo the edge collapses that spoil a mesh, as in a progressive mesh (Hoppe 1997).

Testing each collapse for crossings would cost more than the collapse. Instead they are logged, and
only the lean result is searched. The log is then replayed without the last collapse of each vertex
at fault, again and again, if need be back to the input.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import jit, uncounted
from surfrecon._support.parallel import together
from surfrecon.mesh.distance import deviation
from surfrecon.mesh.repair import corners_of, grown, unsound_faces
from surfrecon.mesh.topology import drop_unused, touching
from surfrecon.spatial.triples import dot, face_normal, row
from surfrecon.spatial.vectors import taken


class Log(NamedTuple):
    """Edge collapses, in their order."""

    ends: np.ndarray  # (k, 4) the vertex lost, the one kept, and those beside the edge or -1
    places: np.ndarray  # (k, 3) where the kept one went


class Simplified(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    sources: np.ndarray  # each vertex's row in the input


class History:
    """A mesh, and the collapses that have been made in it without a fault.

    fallback: where a vertex goes that is at fault with no collapse left to undo.
    excused: a mask of the vertices whose faces may be unsound.
    tolerances: how far the input and the result may lie apart, at each vertex of the input.
    """

    def __init__(
        self,
        vertices: np.ndarray,
        faces: np.ndarray,
        *,
        fallback: np.ndarray | None = None,
        excused: np.ndarray | None = None,
        tolerances: np.ndarray | None = None,
    ) -> None:
        self._starts = np.array(vertices, np.float64, order="C")
        self._faces = np.require(faces, np.int32, ["C", "W"])
        self._fallback = vertices if fallback is None else fallback
        self._excused, self._tolerances = excused, tolerances
        self._log = Log(np.empty((0, 4), np.int32), np.empty((0, 3)))
        self._cancelled = np.zeros(0, bool)
        self._checked = Simplified(self._starts[:0], faces[:0], np.arange(0))  # the last searched
        self.mesh = Simplified(self._starts, self._faces, np.arange(len(vertices)))

    def extend(self, log: Log) -> np.ndarray:
        """Make those of these collapses of `mesh` that cause no fault.

        Returns a mask of the input's vertices at which there was one.
        """
        if len(self.mesh.sources) < len(self._starts):
            ends = np.append(self.mesh.sources, -1).astype(np.int32)[log.ends]
            made = (part.compress(~self._cancelled, axis=0) for part in self._log)
            log = Log(*map(np.concatenate, zip(made, (ends, log.places), strict=True)))
        cancelled, suspects = np.zeros(len(log.ends), bool), np.zeros(len(self._starts), bool)
        places = self._starts.copy()
        while True:
            owners, latest = _replay(*log, cancelled, self._starts, places)
            faces, kept = drop_unused(_surviving(self._faces, owners), len(places))
            self.mesh = Simplified(taken(places, kept), faces, kept)
            rows = kept[self._at_fault(places, owners, latest >= 0)]
            suspects[rows] = True
            steps, rows = latest[rows][latest[rows] >= 0], rows[latest[rows] < 0]
            if not len(steps) and np.array_equal(self._starts[rows], self._fallback[rows]):
                break
            cancelled[steps], self._starts[rows] = True, self._fallback[rows]
        self._log, self._cancelled = log, cancelled
        return suspects

    def _at_fault(self, places: np.ndarray, owners: np.ndarray, merged: np.ndarray) -> np.ndarray:
        """A mask of the vertices of `mesh` to blame. The arguments are by vertex of the input."""
        (vertices, faces, kept), count = self.mesh, len(places)
        moved = np.empty(len(kept), bool)
        _mark_moved(self._checked.vertices, self._checked.sources, vertices, kept, moved)
        self._checked = self.mesh
        folded = np.zeros(len(faces), bool)
        faulty, _ = together(
            lambda: unsound_faces(vertices, faces, moved),
            lambda: _mark_folded(vertices, faces, folded, np.zeros_like(vertices)),
        )
        if self._excused is not None:
            faulty &= ~touching(faces, corners_of(owners[self._excused], count)[kept])
        blamed = corners_of(faces.compress(faulty | folded, axis=0), len(kept))
        if self._tolerances is not None and moved.any():
            near = corners_of(kept[grown(faces, moved, 1)], count)
            strays = _strays(self._starts, self._faces, places, owners, near, self._tolerances)
            blamed |= (strays & merged)[kept]
        return blamed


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
    ends: np.ndarray,
    places: np.ndarray,
    cancelled: np.ndarray,
    starts: np.ndarray,
    vertices: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Place the vertices by the collapses that neither are cancelled nor depend on one that is.

    Returns for each vertex the one that it went into, and the last collapse that moved it or -1.
    """
    owners, latest = np.empty(len(vertices), np.int32), np.empty(len(vertices), np.int32)
    stopped, beside = np.empty(len(vertices), np.bool_), np.empty(len(vertices), np.bool_)
    for vertex in range(len(vertices)):
        owners[vertex], latest[vertex], stopped[vertex], beside[vertex] = vertex, -1, False, False
    for step in range(len(ends)):
        lost, kept = ends[step, 0], ends[step, 1]
        # Merging the two vertices beside an edge that has stayed would break the link condition.
        cancelled[step] |= stopped[lost] | stopped[kept] | (beside[lost] & beside[kept])
        if cancelled[step]:
            stopped[lost] = stopped[kept] = True
            if ends[step, 3] >= 0:
                beside[ends[step, 2]] = beside[ends[step, 3]] = True
        else:
            beside[kept] |= beside[lost]
            latest[kept] = step
    for step in range(len(ends) - 1, -1, -1):
        if not cancelled[step]:
            owners[ends[step, 0]] = owners[ends[step, 1]]
    for vertex in range(len(vertices)):
        if owners[vertex] == vertex:
            place = row(starts, vertex) if latest[vertex] < 0 else row(places, latest[vertex])
            vertices[vertex, 0], vertices[vertex, 1], vertices[vertex, 2] = place
    return owners, latest


@uncounted
def _mark_moved(
    before: np.ndarray, rows: np.ndarray, after: np.ndarray, kept: np.ndarray, moved: np.ndarray
) -> None:
    """Mark the `kept` rows that were not among the `rows`, or lay elsewhere. Both ascend."""
    old = 0
    for new in range(len(kept)):
        while old < len(rows) and rows[old] < kept[new]:
            old += 1
        stayed = old < len(rows) and rows[old] == kept[new] and row(before, old) == row(after, new)
        moved[new] = not stayed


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
        marks[face] = folded
