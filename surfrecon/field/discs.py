"""The signed distance to a mesh, for points that may lie far from it.

Seen from afar, a wide cap of a surface is about equally near, and a search by boxes or balls must
open all of it. But a small piece of a surface is nearly flat. So each node of this tree is also
held in a *disc*, a flat cylinder along its mean normal, which rules out all but a few of them.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon.mesh.distance import _TIE, _to_triangle
from surfrecon.spatial.tree import MAX_DEPTH, around_boxes, box_gap, build_tree, over_nodes
from surfrecon.spatial.triples import Vector, dot, minus, row
from surfrecon.spatial.vectors import unit


class DiscTree(NamedTuple):
    """A disc is a row of 8: its centre, its axis, its radius, and half of its thickness."""

    anchor: np.ndarray  # is taken off all points, so that survey coordinates keep their digits
    corners: np.ndarray  # (3 · faces, 3), in the order of the tree
    spans: np.ndarray  # as in `Tree`
    boxes: np.ndarray
    node_discs: np.ndarray
    face_discs: np.ndarray

    @property
    def centres(self) -> np.ndarray:
        """Of the faces, in the order of the tree."""
        return self.face_discs[:, :3] + self.anchor


def build_discs(vertices: np.ndarray, faces: np.ndarray) -> DiscTree:
    """The tree of a mesh that has a face at least."""
    corners = (vertices - vertices[0])[faces]
    tree = build_tree(corners.mean(axis=1))
    corners = corners[tree.order]
    tree = around_boxes(tree, np.hstack([corners.min(axis=1), corners.max(axis=1)]))
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    corners = corners.reshape(-1, 3)

    def discs(spans: np.ndarray, centres: np.ndarray, axes: np.ndarray) -> np.ndarray:
        rows = np.hstack([centres, unit(axes), np.zeros((len(spans), 2))])
        _widen(rows, spans, corners)
        return rows

    sums = over_nodes(np.add, tree, np.hstack([tree.points, normals]), 0.0)
    singles = np.arange(len(faces), dtype=np.int32)[:, None] + np.arange(2, dtype=np.int32)
    return DiscTree(
        np.array(vertices[0], np.float64),
        corners,
        tree.spans,
        tree.boxes,
        discs(tree.spans, sums[:, :3] / np.diff(tree.spans).clip(1), sums[:, 3:]),
        discs(singles, tree.points, normals),
    )


def signed_distances(tree: DiscTree, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's exact distance to the nearest face, negative behind it, and that face."""
    result, faces = np.empty(len(points)), np.zeros(len(points), np.intp)
    points = np.ascontiguousarray(points - tree.anchor)
    _search(tree, points, result, faces, np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH))
    return result, faces


@inner
def _cylindrical(discs: np.ndarray, index: int, point: Vector) -> tuple[float, float]:
    """A point's distances from a disc's axis and from its middle plane."""
    offset = minus(point, row(discs, index))
    height = dot(offset, (discs[index, 3], discs[index, 4], discs[index, 5]))
    return np.sqrt(max(dot(offset, offset) - height * height, 0.0)), abs(height)


@inner
def _disc_gap(discs: np.ndarray, index: int, point: Vector) -> float:
    """The squared distance from a point to a disc."""
    aside, height = _cylindrical(discs, index, point)
    return max(aside - discs[index, 6], 0.0) ** 2 + max(height - discs[index, 7], 0.0) ** 2


@inner
def _node_gap(tree: DiscTree, node: int, point: Vector) -> float:
    x, y, z = point
    return max(box_gap(tree.boxes, node, x, y, z), _disc_gap(tree.node_discs, node, point))


@uncounted
def _widen(discs: np.ndarray, spans: np.ndarray, corners: np.ndarray) -> None:
    """Make each disc hold its span of faces."""
    for index in range(len(discs)):
        for corner in range(3 * spans[index, 0], 3 * spans[index, 1]):
            aside, height = _cylindrical(discs, index, row(corners, corner))
            discs[index, 6] = max(discs[index, 6], aside)
            discs[index, 7] = max(discs[index, 7], height)


@uncounted
def _search(
    tree: DiscTree,
    points: np.ndarray,
    result: np.ndarray,
    faces: np.ndarray,
    stack: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Faces that are equally near share an edge or a corner, and vote on the side."""
    corners, spans = tree.corners, tree.spans
    for index in range(len(points)):
        point = row(points, index)
        best, side, top, stack[0], gaps[0] = np.inf, 0.0, 1, 1, 0.0
        while top:
            top -= 1
            node = stack[top]
            if gaps[top] > best * (1 + _TIE):
                continue
            if 2 * node < len(spans):
                left, right = _node_gap(tree, 2 * node, point), _node_gap(tree, 2 * node + 1, point)
                nearer = 2 * node + (right < left)
                stack[top], stack[top + 1] = nearer ^ 1, nearer
                gaps[top], gaps[top + 1] = max(left, right), min(left, right)
                top += 2
                continue
            for face in range(spans[node, 0], spans[node, 1]):
                if _disc_gap(tree.face_discs, face, point) > best * (1 + _TIE):
                    continue
                squared, vote = _to_triangle(
                    minus(row(corners, 3 * face), point),
                    minus(row(corners, 3 * face + 1), point),
                    minus(row(corners, 3 * face + 2), point),
                )
                if squared < best * (1 - _TIE):
                    best, side, faces[index] = squared, vote, face
                elif squared <= best * (1 + _TIE):
                    side += vote
        result[index] = -np.sqrt(best) if side < 0 else np.sqrt(best)
