"""Fewer faces with the same topology.

fast-simplification chooses edges to collapse by quadric error and places the vertices. It does not
look at topology, and pinches thin parts and swallows small ones. So its collapses are replayed
here, leaving out those that fail the link condition, until few enough faces remain.
"""

import threading

import numpy as np

from surfrecon._support.compiled import inner, jit
from surfrecon._support.parallel import report
from surfrecon.mesh.topology import drop_unused, topology
from surfrecon.spatial.graph import components

_LIBRARY = threading.Lock()  # It keeps its mesh in global variables.
# Its error thresholds are absolute. With edges this long they rise in small steps.
_EDGE = 30.0
# A vertex whose collapse is left out stays put while its neighbours move, so rounds are short.
_ROUND = 4
_ATTEMPTS = 8


def simplify(vertices: np.ndarray, faces: np.ndarray, target: int) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and faces, at most `target` of the latter unless no safe collapse is left."""
    total, failures = len(faces) - target, 0
    is_open = topology(faces, len(vertices)).holes > 0
    while len(faces) > target and failures < _ATTEMPTS:
        report("Simplifying", total - (len(faces) - target), total)
        # After a failure, ask for more than is needed, since the same collapses will fail again.
        surplus = min((len(faces) - target) << failures, len(faces) - len(faces) // _ROUND)
        before = len(faces)
        vertices, faces = _round(vertices, faces, surplus, is_open)
        failures += before - len(faces) < (before - max(target, before // _ROUND)) / 4
    report("Simplifying", total, total)
    return vertices, faces


def _round(
    vertices: np.ndarray, faces: np.ndarray, surplus: int, is_open: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Remove about `surplus` faces."""
    import fast_simplification

    real = len(faces)
    centre = vertices.mean(axis=0)
    edge = np.linalg.norm(vertices[faces[:, 0]] - vertices[faces[:, 1]], axis=1).mean()
    unit = edge / _EDGE or 1.0
    points = (vertices - centre) / unit
    # Exact planes and faces with no area make its quadrics singular, and it stalls on them.
    points += np.random.default_rng(0).normal(scale=1e-5 * _EDGE, size=points.shape)
    if is_open:
        points, faces = _with_fins(points, faces)
    with _LIBRARY:
        moved, _, collapses = fast_simplification.simplify(
            points, faces, target_count=max(real - surplus, 1), return_collapses=True
        )
    collapses = np.array(collapses, np.int32, order="C").reshape(-1, 2)
    points[_survivors(len(points), faces, collapses)] = moved

    faces = faces[:real].copy()
    first, following = np.full(len(points), -1, np.int32), np.empty(faces.size, np.int32)
    _replay(faces.reshape(-1), collapses, first, following, np.zeros(len(points), np.int64))
    faces, kept = drop_unused(faces[faces[:, 0] >= 0], len(points))
    return points[kept] * unit + centre, faces


def _with_fins(points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Stand a triangle upright on each rim edge. Without its plane, a flat rim shrinks for free."""
    tails, heads = faces.ravel().astype(np.int64), np.roll(faces, -1, axis=1).ravel()
    keys = np.minimum(tails, heads) * len(points) + np.maximum(tails, heads)
    _, edges, uses = np.unique(keys, return_index=True, return_counts=True)
    rim = edges[uses == 1]
    a, b, c = points[faces[rim // 3].T]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    tips = (points[tails[rim]] + points[heads[rim]]) / 2 + _EDGE * normals
    fins = np.column_stack([heads[rim], tails[rim], len(points) + np.arange(len(rim))])
    return np.vstack([points, tips]), np.vstack([faces, fins], dtype=np.int32)


def _survivors(count: int, faces: np.ndarray, collapses: np.ndarray) -> np.ndarray:
    """The rows of the vertices that the library returns: never removed, and still in a face."""
    groups = components(count, collapses[:, 0], collapses[:, 1])
    merged = groups[faces]
    in_a_face = np.zeros(count, bool)
    in_a_face[merged[(merged != np.roll(merged, 1, axis=1)).all(axis=1)]] = True
    alive = in_a_face[groups]
    alive[collapses[:, 1]] = False
    return np.flatnonzero(alive)


@jit
def _replay(
    corners: np.ndarray,
    collapses: np.ndarray,
    first: np.ndarray,
    following: np.ndarray,
    marks: np.ndarray,
) -> None:
    """Merge each pair's second vertex into its first where that is safe. Lost faces become -1.

    `first` and `following` chain the corners of each vertex.
    """
    for corner in range(len(corners)):
        following[corner], first[corners[corner]] = first[corners[corner]], corner
    for step in range(len(collapses)):
        kept, lost = collapses[step, 0], collapses[step, 1]
        stamp = 2 * step + 1
        near_kept, _, fan_kept, shared = _ring(corners, first, following, marks, kept, lost, stamp)
        near_lost, common, fan_lost, _ = _ring(
            corners, first, following, marks, lost, kept, stamp + 1
        )
        joins_rims = shared == 2 and near_kept > fan_kept and near_lost > fan_lost
        flattens = near_kept + near_lost - 2 - common <= common  # a tetrahedron, a lone triangle
        into_fin_tip = fan_kept == 0  # This only renames the vertex.
        if not into_fin_tip and (not 0 < shared == common <= 2 or joins_rims or flattens):
            continue
        corner, first[lost] = first[lost], -1
        while corner >= 0:
            face, later = corner - corner % 3, following[corner]
            if corners[face] == kept or corners[face + 1] == kept or corners[face + 2] == kept:
                corners[face] = corners[face + 1] = corners[face + 2] = -1
            elif corners[corner] >= 0:
                corners[corner], following[corner], first[kept] = kept, first[kept], corner
            corner = later


@inner
def _ring(
    corners: np.ndarray,
    first: np.ndarray,
    following: np.ndarray,
    marks: np.ndarray,
    vertex: int,
    partner: int,
    stamp: int,
) -> tuple[int, int, int, int]:
    """Stamp a vertex's neighbours.

    Count them, those that bore the stamp before this one, its faces, and those with `partner`.
    """
    neighbours = common = fan = shared = 0
    corner = first[vertex]
    while corner >= 0:
        if corners[corner] >= 0:
            fan += 1
            for turn in range(1, 3):
                other = corners[corner - corner % 3 + (corner + turn) % 3]
                shared += other == partner
                common += marks[other] == stamp - 1
                neighbours += marks[other] != stamp
                marks[other] = stamp
        corner = following[corner]
    return neighbours, common, fan, shared
