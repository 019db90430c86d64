"""Directed edges of triangles. Halfedge 3f + c runs from corner c of face f to its next corner."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted


class Halfedges(NamedTuple):
    tails: np.ndarray  # the vertex that each leaves
    twins: np.ndarray  # the halfedge that runs the other way, or -1 on a rim
    starts: np.ndarray  # vertex v's halfedges are leaving[starts[v]:starts[v + 1]]
    leaving: np.ndarray


def link(faces: np.ndarray, vertex_count: int) -> Halfedges:
    """The halfedges of a mesh in which no edge has more than two faces."""
    tails = np.ascontiguousarray(faces, np.int32).reshape(-1)
    starts = np.zeros(vertex_count + 1, np.int32)
    np.cumsum(np.bincount(tails, minlength=vertex_count), out=starts[1:])
    edges = Halfedges(tails, np.full_like(tails, -1), starts, np.empty_like(tails))
    _link(edges, starts.copy())
    return edges


def rim_edges(edges: Halfedges) -> tuple[np.ndarray, np.ndarray]:
    """The tail and head of each halfedge that has no twin."""
    rim = np.flatnonzero(edges.twins < 0)
    return edges.tails[rim], edges.tails[rim - rim % 3 + (rim + 1) % 3]


def rim_vertices(faces: np.ndarray, vertex_count: int) -> np.ndarray:
    """A mask of the vertices on a rim. Several times faster than `link`."""
    sums = np.zeros(vertex_count, np.int64)
    _sum_turns(np.require(faces, np.int32, ["C", "W"]), sums)
    return sums != 0


@uncounted
def _sum_turns(faces: np.ndarray, sums: np.ndarray) -> None:
    """In a closed fan, each neighbour leads one face and trails one, so their hashes cancel."""
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        x, y, z = _hashed(a), _hashed(b), _hashed(c)
        sums[a] ^= y ^ z
        sums[b] ^= z ^ x
        sums[c] ^= x ^ y


@inner
def _hashed(vertex: int) -> int:
    mixed = (vertex + 1) * 0x2545F4914F6CDD1D
    return (mixed ^ mixed >> 29) * 0x61C8864680B583EB


@inner
def following(halfedge: int) -> int:
    """The next halfedge around the same face."""
    return halfedge - 2 if halfedge % 3 == 2 else halfedge + 1


@uncounted
def _link(edges: Halfedges, free: np.ndarray) -> None:
    tails, twins, starts, leaving = edges
    for halfedge in range(len(tails)):
        leaving[free[tails[halfedge]]] = halfedge
        free[tails[halfedge]] += 1
    for halfedge in range(len(tails)):
        tail, head = tails[halfedge], tails[following(halfedge)]
        # Each edge is looked up once, at the end with fewer faces, so a wide fan costs no more.
        more = starts[tail + 1] - starts[tail] - (starts[head + 1] - starts[head])
        if more > 0 or (more == 0 and tail < head):
            for entry in range(starts[head], starts[head + 1]):
                other = leaving[entry]
                if tails[following(other)] == tail:
                    twins[halfedge], twins[other] = other, halfedge
