"""A thing's mesh on the support that its report records: cut flat there, and stood upright."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon.formats.local_frame import LocalFrame
from surfrecon.mesh.frame import Frame, direction, turn_between
from surfrecon.mesh.local import side_by_side
from surfrecon.mesh.mesh import Mesh
from surfrecon.spatial.vectors import plane_axes, unit

_BENT = 0.02  # of a thing's height: the most that simplifying lifts its base
_LEVEL = 0.98  # the least cosine of a face of that base with the support


def support_frame(report: Mapping[str, Any]) -> Frame | None:
    """From the local frame to one in which the support is z = 0. None if there is no support."""
    if not (support := report.get("object", {}).get("support")):
        return None
    up = np.array([support["up"]])
    return Frame(np.array(support["point"]), turn=np.vstack([*plane_axes(up), up]))


def with_flat_base(mesh: Mesh) -> Mesh:
    """The mesh, which is in the local frame, without what lies beneath its support."""
    if (frame := support_frame(mesh._history)) is None:
        return mesh
    level = _with_vertices(mesh, frame.apply(mesh.vertices))
    level = level.clipped([(-np.inf, -np.inf, 0), (np.inf, np.inf, np.inf)])
    return _with_vertices(level, frame.undo(level.vertices))


def above_support(points: np.ndarray, report: Mapping[str, Any]) -> np.ndarray:
    """The samples of a fit, without any that lie beneath its support."""
    frame = support_frame(report)
    return points if frame is None else points[frame.apply(points)[:, 2] > 0]


def without_base(mesh: Mesh) -> np.ndarray:
    """The faces that a scan could have seen: all but those on the support."""
    if (frame := support_frame(mesh._history)) is None:
        return mesh.faces
    heights = frame.apply(mesh.vertices)[:, 2]
    return mesh.faces[heights[mesh.faces].max(axis=1) > 1e-6 * heights.max()]


def stood(mesh: Mesh, up: str | None, origin: ArrayLike | None = None) -> Mesh:
    """The mesh with its support's normal along the axis `up`, unless it was `turned` by hand.

    With no `up`, a mesh that stands already stays so, and any other gets z. Its zero is the scan's
    point `origin`, or else lies on the support.
    """
    found = mesh._history.get("object", {})
    if not found.get("support") or found.get("turned"):
        return mesh
    if "pose" not in found:
        mesh = _levelled(mesh, origin)
    if up is None:
        return mesh
    return mesh._moved(Frame(turn=turn_between(_plane(mesh)[1].round(), direction("up", up))))


def with_level_base(mesh: Mesh) -> Mesh:
    """A simplified mesh with its base put back on its support, which collapses bend a little."""
    if support_frame(mesh._history) is None:
        return mesh
    point, up = _plane(mesh)
    heights, (a, b, c) = (mesh.vertices - point) @ up, mesh.vertices[mesh.faces.T]
    low = np.abs(heights)[mesh.faces].max(axis=1) < _BENT * heights.max()
    on_it = heights < 0
    on_it[mesh.faces[low & (unit(np.cross(b - a, c - a)) @ up < -_LEVEL)]] = True
    return _with_vertices(mesh, mesh.vertices - (heights * on_it)[:, None] * up)


def _plane(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """A point of the support and its normal, in the coordinates of the mesh."""
    frame, history = support_frame(mesh._history), mesh._history
    assert frame is not None
    points = frame.undo(np.vstack([np.zeros(3), np.eye(3)]))
    if "pose" in history["object"]:
        points = Frame.from_matrix(history["object"]["pose"]).apply(points)
    else:
        points = Frame.recorded(history).apply(LocalFrame.recorded(history).undo(points))
    x, y, z = points[1:] - points[0]
    return points[0], unit(np.cross(x, y)[None] * (np.cross(x, y) @ z))[0]


def _levelled(mesh: Mesh, origin: ArrayLike | None) -> Mesh:
    """The mesh with its support's normal along z, and with all its moves as one matrix.

    It is also turned about z into its smallest box, so that the sides of a carton lie along the
    axes. A file's header records only quarter turns, so it gets none of the moves.
    """
    import shapely

    frame, true = support_frame(mesh._history), side_by_side(mesh, [])[0]
    assert frame is not None
    plan = shapely.linestrings(frame.apply(true.vertices)[:, :2])
    sides = np.diff(shapely.get_coordinates(shapely.oriented_envelope(plan))[:3] @ [1, 1j])
    angle = np.angle(sides[np.abs(sides).argmax()])
    cosine, sine = np.cos(angle), np.sin(angle)
    turn = [[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]] @ frame.turn
    frame = frame._replace(turn=turn, scale=Frame.recorded(mesh._history).scale)
    if origin is not None:
        local = LocalFrame.recorded(mesh._history).apply(np.array([origin], float))
        frame = frame._replace(origin=local[0])
    level = _with_vertices(true, frame.apply(true.vertices))
    level._history |= {"crs": None, "object": level._history["object"] | {"pose": frame.matrix()}}
    level.texture = true.texture
    return level


def _with_vertices(mesh: Mesh, vertices: np.ndarray) -> Mesh:
    return mesh._derived(vertices, mesh.faces, slice(None), {})
