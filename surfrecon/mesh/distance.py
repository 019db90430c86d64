"""How far points lie from a mesh."""

import math
from collections.abc import Callable

import numpy as np

from surfrecon._support.compiled import inner, jit
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.tree import MAX_DEPTH, around_balls, box_gap, build_tree, gap
from surfrecon.spatial.triples import Vector, cross, dot, minus, row

_TIE = 1e-9  # Squared distances this close, relatively, are to the same edge or vertex.

Gauge = Callable[[np.ndarray, str | None], tuple[np.ndarray, np.ndarray]]


def deviation(
    vertices: np.ndarray,
    faces: np.ndarray,
    points: np.ndarray,
    stage: str | None = "Measuring deviation",
) -> np.ndarray:
    """Each point's exact distance to the nearest triangle, negative if it lies behind it."""
    return gauge(vertices, faces)(points, stage)[0]


def gauge(vertices: np.ndarray, faces: np.ndarray) -> Gauge:
    """The function from points and a stage's name to their `deviation` and their nearest faces."""
    anchor = vertices[0]
    vertices = vertices - anchor
    centres = (vertices[faces[:, 0]] + vertices[faces[:, 1]] + vertices[faces[:, 2]]) / 3
    radii = np.max([np.linalg.norm(vertices[corner] - centres, axis=1) for corner in faces.T], 0)
    tree = build_tree(centres)
    faces, radii = np.ascontiguousarray(faces[tree.order], np.int32), radii[tree.order]
    tree = around_balls(tree, radii)
    mesh = vertices, faces, tree.points, radii, tree.spans, tree.boxes

    def measure(points: np.ndarray, stage: str | None) -> tuple[np.ndarray, np.ndarray]:
        points = np.ascontiguousarray(points - anchor, np.float64)
        result, found = np.empty(len(points)), np.zeros(len(points), np.int32)

        def block(start: int, stop: int) -> None:
            stack, part = np.empty(MAX_DEPTH, np.int64), slice(start, stop)
            _measure(*mesh, points[part], result[part], found[part], stack)

        map_blocks(block, len(points), 8192, stage)
        return result, tree.order[found]

    return measure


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


@jit
def _measure(
    vertices: np.ndarray,
    faces: np.ndarray,
    centres: np.ndarray,
    radii: np.ndarray,
    spans: np.ndarray,
    boxes: np.ndarray,
    points: np.ndarray,
    result: np.ndarray,
    found: np.ndarray,
    stack: np.ndarray,
) -> None:
    for index in range(len(points)):
        x, y, z = point = row(points, index)
        best, side, top, stack[0] = np.inf, 0.0, 1, 1
        while top:
            top -= 1
            node = stack[top]
            if box_gap(boxes, node, x, y, z) > best * (1 + _TIE):
                continue
            if 2 * node < len(spans):
                left, right = (
                    box_gap(boxes, 2 * node, x, y, z),
                    box_gap(boxes, 2 * node + 1, x, y, z),
                )
                nearer = 2 * node + (right < left)
                stack[top], stack[top + 1] = nearer ^ 1, nearer
                top += 2
                continue
            for face in range(spans[node, 0], spans[node, 1]):
                if gap(centres, face, x, y, z) > (np.sqrt(best) + radii[face]) ** 2 * (1 + _TIE):
                    continue
                squared, vote = _to_triangle(
                    minus(row(vertices, faces[face, 0]), point),
                    minus(row(vertices, faces[face, 1]), point),
                    minus(row(vertices, faces[face, 2]), point),
                )
                if squared < best * (1 - _TIE):
                    best, side, found[index] = squared, vote, face
                elif squared <= best * (1 + _TIE):
                    side += vote
        result[index] = -np.sqrt(best) if side < 0 else np.sqrt(best)


@inner
def _to_triangle(a: Vector, b: Vector, c: Vector) -> tuple[float, float]:
    """The origin's squared distance to a triangle, and the triangle's vote on its side.

    The vote is the height above the plane, times the angle that the triangle spans around the
    nearest point. Summed over the faces that meet there, its sign is right at any sharp corner.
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
    return height * height if over else nearest, height * math.atan2(length, cosine)
