"""The triangles of marching cubes, derived from one rule for the faces of a cell.

Corner c lies at (c & 1, c >> 1 & 1, c >> 2). An edge is 3·(its lower corner) + its axis.
On each face, every run of inside corners is cut off by one segment. Two cells see the same
segments on the face that they share, so the mesh has no cracks and every edge has two triangles.
"""

from functools import cache

import numpy as np

_MOST_TRIANGLES = 5


def _ring(axis: int, side: int) -> list[int]:
    """A face's corners, counter-clockwise seen from outside the cell."""
    u, v = 1 << (axis + 1) % 3, 1 << (axis + 2) % 3
    ring = [side << axis | corner for corner in (0, u, u | v, v)]
    return ring if side else ring[::-1]


def _edge(a: int, b: int) -> int:
    return 3 * min(a, b) + (a ^ b).bit_length() - 1


RINGS = [_ring(axis, side) for axis in range(3) for side in range(2)]
_FACE_EDGES = [{_edge(ring[i - 1], ring[i]) for i in range(4)} for ring in RINGS]
FACE_MASKS = np.array([sum(1 << corner for corner in ring) for ring in RINGS])
"""The corners of the faces at low x, high x, low y and so on, as bits."""


def _loops(case: int) -> list[list[int]]:
    """The closed polygons of crossed edges. Bit c of `case` says that corner c is inside."""
    following = {}
    for ring in RINGS:
        inside = [case >> corner & 1 for corner in ring] * 2
        for first in range(4):
            if inside[first] and not inside[first - 1]:
                after = inside.index(0, first)
                leaving = _edge(ring[after % 4 - 1], ring[after % 4])
                following[_edge(ring[first - 1], ring[first])] = leaving
    loops = []
    while following:
        loop = [next(iter(following))]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        loops.append(loop)
    return loops


def _fan(loop: list[int]) -> list[int]:
    """Triangles with no diagonal in a face, where the next cell could lay the same one."""
    turns = (loop[i:] + loop[:i] for i in range(len(loop)))
    apex, *rest = next(
        turn
        for turn in turns
        if not any({turn[0], edge} <= face for edge in turn[2:-1] for face in _FACE_EDGES)
    )
    return [edge for i in range(1, len(rest)) for edge in (apex, rest[i - 1], rest[i])]


@cache
def triangle_table() -> np.ndarray:
    """For each of the 256 cases, the edges of its triangles, then -1."""
    table = np.full((256, 3 * _MOST_TRIANGLES + 1), -1, np.int8)
    for case in range(256):
        edges = [edge for loop in _loops(case) for edge in _fan(loop)]
        table[case, : len(edges)] = edges
    return table
