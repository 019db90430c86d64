"""How far points lie from a mesh, near it or far away.

Seen from afar, a wide cap of a surface is about equally near, and a search by boxes or balls must
open all of it. But a small piece of a surface is nearly flat. So each node of this tree is also
held in a *disc*, a flat cylinder along its mean normal, which rules out all but a few of them.
"""

import math
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.cells import morton_keys
from surfrecon.spatial.tree import MAX_DEPTH, around_boxes, box_gap, build_tree, gap, over_nodes
from surfrecon.spatial.triples import Vector, cross, dot, minus, plus_scaled, row

_TIE = 1e-9  # Squared distances this close, relatively, are to the same edge or vertex.
_BLOCK = 8192


class Gauge(NamedTuple):
    """A mesh to measure from. A disc is its centre, axis, radius and half of its thickness."""

    anchor: np.ndarray  # is taken off all points, so that survey coordinates keep their digits
    vertices: np.ndarray
    faces: np.ndarray  # in the order of the tree
    order: np.ndarray  # this and the next two are as in `Tree`
    spans: np.ndarray
    boxes: np.ndarray
    node_discs: np.ndarray  # (nodes, 8)
    face_discs: np.ndarray  # (faces, 8)

    def __call__(
        self, points: np.ndarray, stage: str | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each point's `deviation`, and its nearest face."""
        points = np.ascontiguousarray(points - self.anchor, np.float64)
        result, found = np.empty(len(points)), np.empty(len(points), np.int32)
        # A point that follows its neighbour finds its faces in the cache, in a third of the time.
        order = np.argsort(morton_keys(points, np.zeros(3), np.ptp(self.boxes[1]) / 4096))

        def block(start: int, stop: int) -> None:
            rows, stack = order[start:stop], (np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH))
            distances, faces = np.empty(len(rows)), np.zeros(len(rows), np.int32)
            _search(self, points.take(rows, axis=0), distances, faces, *stack)
            result[rows], found[rows] = distances, self.order[faces]

        map_blocks(block, len(points), _BLOCK, stage)
        return result, found


def deviation(
    vertices: np.ndarray,
    faces: np.ndarray,
    points: np.ndarray,
    stage: str | None = "Measuring deviation",
) -> np.ndarray:
    """Each point's exact distance to the nearest triangle, negative if it lies behind it."""
    return gauge(vertices, faces)(points, stage)[0]


def gauge(vertices: np.ndarray, faces: np.ndarray) -> Gauge:
    """The gauge of a mesh that has a face at least."""
    anchor = np.array(vertices[0], np.float64)
    vertices, faces = np.ascontiguousarray(vertices - anchor), np.array(faces, np.int32, order="C")
    discs, boxes = np.zeros((len(faces), 8)), np.empty((len(faces), 6))
    _describe(vertices, faces, discs, boxes)
    tree = build_tree(discs[:, :3])
    tree = around_boxes(tree, boxes.take(tree.order, axis=0))
    faces, discs = faces.take(tree.order, axis=0), discs.take(tree.order, axis=0)
    nodes = over_nodes(np.add, tree, discs, 0.0)
    nodes[:, :3] /= np.diff(tree.spans).clip(1)
    singles = np.arange(len(faces), dtype=np.int32)[:, None] + np.arange(2, dtype=np.int32)
    # Each level of the tree has all the faces to go through, so each is a task.
    levels = [np.s_[1 << depth : 2 << depth] for depth in range(len(nodes).bit_length() - 1)]
    tasks = [(nodes[level], tree.spans[level]) for level in levels] + [(discs, singles)]

    def widen(start: int, stop: int) -> None:
        for task in tasks[start:stop]:
            _widen(*task, vertices, faces)

    map_blocks(widen, len(tasks), 1 if len(faces) > _BLOCK else len(tasks))
    return Gauge(anchor, vertices, faces, tree.order, tree.spans, tree.boxes, nodes, discs)


def summarise(deviations: np.ndarray) -> dict[str, float]:
    """Statistics of the distances, and `bias`, the median with signs."""
    distances = np.abs(deviations)
    return {
        "mean": float(distances.mean()),
        "rms": float(np.sqrt(np.mean(distances**2))),
        "median": float(np.median(distances)),
        "p95": float(np.percentile(distances, 95)),
        "max": float(distances.max()),
        "bias": float(np.median(deviations)),
    }


@uncounted
def _describe(
    vertices: np.ndarray, faces: np.ndarray, discs: np.ndarray, boxes: np.ndarray
) -> None:
    """Each face's box, and in its disc the centre and a normal that grows with its area."""
    for face in range(len(faces)):
        a, b, c = _corners(vertices, faces, face, (0.0, 0.0, 0.0))
        normal = cross(minus(b, a), minus(c, a))
        for axis in range(3):
            x, y, z = a[axis], b[axis], c[axis]
            discs[face, axis], discs[face, 3 + axis] = (x + y + z) / 3, normal[axis]
            boxes[face, axis], boxes[face, 3 + axis] = min(x, y, z), max(x, y, z)


@uncounted
def _widen(discs: np.ndarray, spans: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> None:
    """Give each disc a unit axis, and make it hold its span of faces."""
    for index in range(len(discs)):
        axis = discs[index, 3], discs[index, 4], discs[index, 5]
        axis = plus_scaled((0.0, 0.0, 0.0), 1 / np.sqrt(dot(axis, axis) + 1e-300), axis)
        widest = highest = 0.0
        for face in range(spans[index, 0], spans[index, 1]):
            for offset in _corners(vertices, faces, face, row(discs, index)):
                aside, height = _cylindrical(offset, axis)
                widest, highest = max(widest, aside), max(highest, height)
        discs[index, 3], discs[index, 4], discs[index, 5] = axis
        discs[index, 6], discs[index, 7] = np.sqrt(widest), highest


@uncounted
def _search(
    mesh: Gauge,
    points: np.ndarray,
    result: np.ndarray,
    found: np.ndarray,
    stack: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Faces that are equally near share an edge or a corner, and vote on the side.

    Each vote is a height times an angle. Their sum has the right sign at any sharp corner.
    """
    spans = mesh.spans
    for index in range(len(points)):
        point = row(points, index)
        best, side, top, stack[0], gaps[0] = np.inf, 0.0, 1, 1, 0.0
        while top:
            top -= 1
            node = stack[top]
            if gaps[top] > best * (1 + _TIE):
                continue
            if 2 * node < len(spans):
                left, right = _node_gap(mesh, 2 * node, point), _node_gap(mesh, 2 * node + 1, point)
                nearer = 2 * node + (right < left)
                stack[top], stack[top + 1] = nearer ^ 1, nearer
                gaps[top], gaps[top + 1] = max(left, right), min(left, right)
                top += 2
                continue
            # With the nearest centre first, the discs rule out most of the other faces.
            start, stop = spans[node, 0], spans[node, 1]
            first, least = start, np.inf
            for face in range(start, stop if best == np.inf else start):
                squared = gap(mesh.face_discs, face, point[0], point[1], point[2])
                first, least = face if squared < least else first, min(squared, least)
            for turn in range(start, stop):
                face = first if turn == start else start if turn == first else turn
                if _disc_gap(mesh.face_discs, face, point) > best * (1 + _TIE):
                    continue
                a, b, c = _corners(mesh.vertices, mesh.faces, face, point)
                squared, height, sine, cosine = _to_triangle(a, b, c)
                if squared > best * (1 + _TIE):
                    continue
                vote = height * (math.pi if cosine == -np.inf else math.atan2(sine, cosine))
                if squared < best * (1 - _TIE):
                    best, side, found[index] = squared, vote, face
                else:
                    side += vote
        result[index] = -np.sqrt(best) if side < 0 else np.sqrt(best)


@inner
def _corners(
    vertices: np.ndarray, faces: np.ndarray, face: int, origin: Vector
) -> tuple[Vector, Vector, Vector]:
    i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
    a, b, c = row(vertices, i), row(vertices, j), row(vertices, k)
    return minus(a, origin), minus(b, origin), minus(c, origin)


@inner
def _cylindrical(offset: Vector, axis: Vector) -> tuple[float, float]:
    """The squared distance from an axis, and the distance along it."""
    height = dot(offset, axis)
    aside = plus_scaled(offset, -height, axis)
    return dot(aside, aside), abs(height)


@inner
def _disc_gap(discs: np.ndarray, index: int, point: Vector) -> float:
    """The squared distance from a point to a disc."""
    axis = discs[index, 3], discs[index, 4], discs[index, 5]
    aside, height = _cylindrical(minus(point, row(discs, index)), axis)
    beyond, above = np.sqrt(aside) - discs[index, 6], height - discs[index, 7]
    return max(beyond, 0.0) ** 2 + max(above, 0.0) ** 2


@inner
def _node_gap(mesh: Gauge, node: int, point: Vector) -> float:
    x, y, z = point
    return max(box_gap(mesh.boxes, node, x, y, z), _disc_gap(mesh.node_discs, node, point))


@inner
def _to_triangle(a: Vector, b: Vector, c: Vector) -> tuple[float, float, float, float]:
    """The origin's squared distance to a triangle, its height above the plane, and an angle.

    That is what the triangle spans around its nearest point, as multiples of the sine and cosine.
    """
    normal = cross(minus(b, a), minus(c, a))
    length = np.sqrt(dot(normal, normal))
    height = -dot(a, normal) / length if length > 0 else 0.0
    over, nearest, cosine = length > 0, np.inf, -np.inf
    for _ in range(3):
        edge = minus(b, a)
        over &= dot(cross(a, edge), normal) >= 0
        along, span = -dot(a, edge), dot(edge, edge)
        share = along / span if 0 < along < span else 0.0
        foot = a[0] + share * edge[0], a[1] + share * edge[1], a[2] + share * edge[2]
        if dot(foot, foot) < nearest:
            nearest, cosine = dot(foot, foot), -np.inf if share else dot(edge, minus(c, a))
        a, b, c = b, c, a
    return height * height if over else nearest, height, length, cosine
