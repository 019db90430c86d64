"""Directed edges of triangles. Halfedge 3f + c runs from corner c of face f to its next corner."""

from functools import partial
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks


class Halfedges(NamedTuple):
    tails: np.ndarray  # the vertex that each leaves
    twins: np.ndarray  # the halfedge that runs the other way, or -1 on a rim
    starts: np.ndarray  # vertex v's halfedges are leaving[starts[v]:starts[v + 1]]
    leaving: np.ndarray
    heads: np.ndarray  # the vertex that each of `leaving` goes to


def link(faces: np.ndarray, vertex_count: int) -> Halfedges:
    """The halfedges of a mesh in which no edge has more than two faces."""
    tails = np.ascontiguousarray(faces, np.int32).reshape(-1)
    starts = np.zeros(vertex_count + 2, np.int32)
    leaving, heads = np.empty((2, len(tails)), np.int32)
    _group(tails, starts, leaving, heads)
    edges = Halfedges(tails, np.full_like(tails, -1), starts[:-1], leaving, heads)
    map_blocks(partial(_pair, edges), vertex_count, 16384)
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
def _group(tails: np.ndarray, starts: np.ndarray, leaving: np.ndarray, heads: np.ndarray) -> None:
    """A counting sort by tail. Filling moves each count in `starts` one place down."""
    for tail in tails:
        starts[tail + 2] += 1
    for vertex in range(2, len(starts)):
        starts[vertex] += starts[vertex - 1]
    for first in range(0, len(tails), 3):
        for corner in range(3):
            entry = starts[tails[first + corner] + 1]
            leaving[entry], heads[entry] = first + corner, tails[first + (corner + 1) % 3]
            starts[tails[first + corner] + 1] = entry + 1


@uncounted
def _pair(edges: Halfedges, start: int, stop: int) -> None:
    _, twins, starts, leaving, heads = edges
    for tail in range(start, stop):
        for own in range(starts[tail], starts[tail + 1]):
            # Each edge is looked up once, at the end with fewer faces, so a wide fan costs no more.
            head, twin = heads[own], -1
            more = starts[tail + 1] - starts[tail] - (starts[head + 1] - starts[head])
            if 2 * more + (tail < head) > 0:
                for entry in range(starts[head], starts[head + 1]):
                    twin = entry if heads[entry] == tail else twin
                if twin >= 0:
                    twins[leaving[own]], twins[leaving[twin]] = leaving[twin], leaving[own]
