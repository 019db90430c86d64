"""How a mesh's triangles hang together, in time linear in their number."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import jit
from surfrecon.mesh.crossings import count_crossings
from surfrecon.spatial.graph import find, number_sets, union
from surfrecon.spatial.vectors import taken


class _Counts(NamedTuple):
    closed: bool
    """Whether there are faces, and each edge lies between two that wind the same way."""
    parts: int
    """Groups of faces that share no vertex with another group."""
    holes: int
    """Loops of edges with a face on one side only. The outer rim of a sheet is one."""
    genus: int | None
    """Handles, summed over the parts. None if an edge has three faces, or two that disagree."""


class Topology(_Counts):
    """The tuple (closed, parts, holes, genus), and beside it `crossings`."""

    _mesh: tuple[np.ndarray, np.ndarray] | None = None

    @cached_property
    def crossings(self) -> int | None:
        """Pairs of faces that pass through each other, counted on first use.

        None if this is not the topology of a mesh.
        """
        return None if self._mesh is None else count_crossings(*self._mesh)


def mesh_topology(vertices: np.ndarray, faces: np.ndarray) -> Topology:
    """The topology of a mesh, which can also count its crossings."""
    result = topology(faces, len(vertices))
    result._mesh = vertices, faces
    return result


def topology(faces: np.ndarray, vertex_count: int) -> Topology:
    """Classify the (m, 3) triangles `faces`, whose indices lie in `range(vertex_count)`."""
    faces = np.require(faces, np.int32, ["C", "W"])
    starts = np.zeros(vertex_count + 2, np.int64)
    ends = np.empty(faces.size, np.int32 if vertex_count <= 1 << 30 else np.int64)
    _group_edges(faces, starts, ends)
    parent = np.arange(vertex_count, dtype=np.int32)
    edges, faulty, holes, joins = _count_edges(
        starts, ends, np.zeros(vertex_count, np.int32), parent, parent.copy()
    )
    used = np.count_nonzero(used_vertices(faces, vertex_count))
    parts = int(used - joins)
    euler = int(used - edges + len(faces))
    return Topology(
        closed=len(faces) > 0 and holes == faulty == 0,
        parts=parts,
        holes=holes,
        # Sheets that touch at a single vertex can take this below zero.
        genus=None if faulty else max(0, (2 * parts - holes - euler + 1) // 2),
    )


def used_vertices(faces: np.ndarray, vertex_count: int) -> np.ndarray:
    """For each vertex, whether a face has it."""
    used = np.zeros(vertex_count, np.bool_)
    _mark(np.require(faces, np.int32, ["C", "W"]).reshape(-1), used)
    return used


def touching(faces: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """A mask of the faces that have a `chosen` vertex."""
    found = np.empty(len(faces), np.bool_)
    _touch(np.require(faces, np.int32, ["C", "W"]), np.require(chosen, bool, ["C", "W"]), found)
    return found


def drop_unused(faces: np.ndarray, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `faces` renumbered without the unused vertices, and the old rows of those kept."""
    kept = np.flatnonzero(used_vertices(faces, vertex_count))
    if len(kept) < vertex_count:
        numbers = np.empty(vertex_count, np.int32)
        numbers[kept] = np.arange(len(kept), dtype=np.int32)
        faces = taken(numbers, faces)
    return faces, kept


def vertex_groups(faces: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Number the groups that the edges between `chosen` vertices form. Each other one is alone."""
    parent = np.arange(len(chosen), dtype=np.int32)
    _join_corners(np.require(faces, np.int32, ["C", "W"]), chosen, parent)
    return number_sets(parent)


@jit
def _join_corners(faces: np.ndarray, chosen: np.ndarray, parent: np.ndarray) -> None:
    for face in range(len(faces)):
        root = -1
        for corner in range(3):
            if chosen[faces[face, corner]]:
                other = find(parent, faces[face, corner])
                root = other if root < 0 else root
                parent[max(root, other)], root = min(root, other), min(root, other)


@jit
def _touch(faces: np.ndarray, chosen: np.ndarray, found: np.ndarray) -> None:
    for face in range(len(faces)):
        found[face] = chosen[faces[face, 0]] | chosen[faces[face, 1]] | chosen[faces[face, 2]]


@jit
def _mark(corners: np.ndarray, used: np.ndarray) -> None:
    for corner in range(len(corners)):
        used[corners[corner]] = True


@jit
def _group_edges(faces: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> None:
    """List each face's edges under their lower vertex v, in `ends[starts[v]:starts[v + 1]]`.

    An entry is twice the higher vertex, plus one if the face runs down the edge.
    """
    for face in range(len(faces)):
        a = faces[face, 2]
        for corner in range(3):
            b = faces[face, corner]
            starts[(a if a < b else b) + 2] += 1
            a = b
    for vertex in range(2, len(starts)):
        starts[vertex] += starts[vertex - 1]
    for face in range(len(faces)):
        a = faces[face, 2]
        for corner in range(3):
            b = faces[face, corner]
            slot = (a if a < b else b) + 1
            ends[starts[slot]] = 2 * b if a < b else 2 * a + 1
            starts[slot] += 1
            a = b


@jit
def _count_edges(
    starts: np.ndarray, ends: np.ndarray, seen: np.ndarray, parent: np.ndarray, rim: np.ndarray
) -> tuple[int, int, int, int]:
    """Count edges, faulty edges, rim loops, and edges that join two groups of vertices."""
    edges = faulty = loops = joins = 0
    for vertex in range(len(seen)):
        # Bit 0: a face runs up the edge. Bit 1: one runs down. Bit 2: two run the same way.
        for entry in range(starts[vertex], starts[vertex + 1]):
            other, way = ends[entry] >> 1, 1 + (ends[entry] & 1)
            seen[other] |= 4 if seen[other] & way else way
        for entry in range(starts[vertex], starts[vertex + 1]):
            other = ends[entry] >> 1
            ways = seen[other]
            if ways == 0:
                continue
            seen[other] = 0
            edges += 1
            if ways > 3 or other == vertex:
                faulty += 1
            elif ways < 3:
                if find(rim, vertex) == find(rim, other):
                    loops += 1
                union(rim, vertex, other)
            if find(parent, vertex) != find(parent, other):
                union(parent, vertex, other)
                joins += 1
    return edges, faulty, loops, joins
