"""The parts of a scene in their places, for the formats whose objects hold other objects."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from surfrecon.errors import InputError

# An object may hold another twice, which holds a third twice, and so on. A file of one kilobyte
# can so describe billions of parts, which are therefore counted before any is placed.
_MOST_PLACED = 100_000
_MOST_COPIED = 50_000_000  # vertices and faces, beyond those that the file stores
_DEEPEST = 100


class Part(NamedTuple):
    """Triangles, or points if there are no faces."""

    vertices: np.ndarray
    faces: np.ndarray
    colors: np.ndarray | None = None
    normals: np.ndarray | None = None

    def moved(self, matrix: np.ndarray) -> "Part":
        """The part under a 4 × 4 transform. In a mirror its faces still look outward."""
        linear, normals = matrix[:3, :3], self.normals
        faces = self.faces[:, ::-1] if np.linalg.det(linear) < 0 else self.faces
        if normals is not None:
            normals = normals @ np.linalg.pinv(linear)
        return Part(self.vertices @ linear.T + matrix[:3, 3], faces, self.colors, normals)


class Node(NamedTuple):
    """An object: parts of its own, and the key and transform of each object that it holds."""

    parts: Sequence[Part]
    children: Sequence[tuple[Hashable, np.ndarray]]


def placed_parts(top: Node, find: Callable[[Any], Node]) -> list[Part]:
    """Every part in and below `top`. `find` is asked once for the object of each key."""
    nodes: dict[Hashable, Node] = {}

    @cache
    def totals(key: Hashable, depth: int) -> tuple[int, int]:
        """How many objects are placed with this one, and their vertices and faces."""
        if depth > _DEEPEST:
            raise InputError(f"its objects hold one another, or nest more than {_DEEPEST} deep")
        if key not in nodes:
            nodes[key] = find(key)
        below = [totals(child, depth + 1) for child, _ in nodes[key].children]
        return 1 + sum(n for n, _ in below), _size(nodes[key]) + sum(size for _, size in below)

    def walk(node: Node, matrix: np.ndarray) -> Iterator[Part]:
        yield from (part.moved(matrix) for part in node.parts)
        for key, step in node.children:
            yield from walk(nodes[key], matrix @ step)

    nodes[None] = top
    count, size = totals(None, 0)
    if count - len(nodes) > _MOST_PLACED:
        raise InputError(f"it places copies of its parts more than {_MOST_PLACED:,} times")
    if size - sum(map(_size, nodes.values())) > _MOST_COPIED:
        raise InputError(f"the copies of its parts have over {_MOST_COPIED:,} vertices and faces")
    return list(walk(top, np.eye(4)))


def joined(parts: Sequence[Part]) -> Part:
    """One part from several. It has colours, and normals, if they all do."""
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = (part.faces + start for part, start in zip(parts, starts, strict=False))

    def shared(arrays: list[Any]) -> np.ndarray | None:
        arrays = [array for array in arrays if array is not None]
        return np.concatenate(arrays) if 0 < starts[-1] == sum(map(len, arrays)) else None

    return Part(
        np.concatenate([np.empty((0, 3)), *(part.vertices for part in parts)]),
        np.concatenate([np.empty((0, 3), np.int64), *faces]),
        shared([part.colors for part in parts]),
        shared([part.normals for part in parts]),
    )


def fans(lengths: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The triangles of polygons with these numbers of corners."""
    if (lengths == 3).all():
        return corners.reshape(-1, 3)
    counts = np.maximum(lengths - 2, 0)
    hubs = np.repeat(np.cumsum(lengths) - lengths, counts)
    turns = np.arange(len(hubs)) - np.repeat(np.cumsum(counts) - counts, counts)
    return corners[np.column_stack([hubs, hubs + turns + 1, hubs + turns + 2])]


def strips(lengths: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Unroll strips, which end with their row or at -1. Every other triangle is turned over."""
    corners = np.insert(corners.astype(np.int64), np.cumsum(lengths), -1)
    at = np.arange(len(corners))
    is_odd = (at - np.maximum.accumulate(np.where(corners == -1, at + 1, 0))) % 2 == 1
    faces = np.column_stack([corners[:-2], corners[1:-1], corners[2:]])
    faces = np.where(is_odd[:-2, None], faces[:, [1, 0, 2]], faces)
    return faces[((faces != -1) & (faces != np.roll(faces, 1, axis=1))).all(axis=1)]


def _size(node: Node) -> int:
    return sum(len(part.vertices) + len(part.faces) for part in node.parts)
