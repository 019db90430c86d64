"""A thing's mesh on the support that its report records: cut flat there, and stood upright."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon.formats.local_frame import LocalFrame
from surfrecon.formats.notes import FRAME_KEYS
from surfrecon.mesh.frame import Frame
from surfrecon.mesh.local import side_by_side
from surfrecon.mesh.mesh import Mesh
from surfrecon.spatial.vectors import plane_axes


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


def levelled(mesh: Mesh, origin: ArrayLike | None) -> tuple[Mesh, Frame]:
    """The mesh with its support's normal along z, and the move that took it there.

    It is also turned about z into its smallest box, so that the sides of a carton lie along the
    axes. Its zero is the scan's point `origin`, or else lies on the support.
    """
    import shapely

    frame, true = support_frame(mesh._history), side_by_side(mesh, [])[0]
    assert frame is not None
    plan = shapely.linestrings(frame.apply(true.vertices)[:, :2])
    sides = np.diff(shapely.get_coordinates(shapely.oriented_envelope(plan))[:3] @ [1, 1j])
    angle = np.angle(sides[np.abs(sides).argmax()])
    cosine, sine = np.cos(angle), np.sin(angle)
    frame = frame._replace(turn=[[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]] @ frame.turn)
    if origin is not None:
        local = LocalFrame.recorded(mesh._history).apply(np.array([origin], float))
        frame = frame._replace(origin=local[0])
    level = _with_vertices(true, frame.apply(true.vertices))
    level._history["crs"] = None
    return level, frame


def with_pose(placed: Mesh, first: Frame) -> Mesh:
    """A mesh that was moved after it was `levelled`, with all its moves as one matrix.

    A file's header records only quarter turns. Half of the way back would mislead, so it gets none.
    """
    frame, pose = first.then(Frame.recorded(placed.report)), np.eye(4)
    pose[:3, :3], pose[:3, 3] = frame.turn * frame.scale, frame.apply(np.zeros(3))
    mesh = _with_vertices(placed, placed.vertices)
    mesh._history = {key: value for key, value in mesh._history.items() if key not in FRAME_KEYS}
    mesh._history["object"] = mesh._history["object"] | {"pose": pose.tolist()}
    return mesh


def _with_vertices(mesh: Mesh, vertices: np.ndarray) -> Mesh:
    return mesh._derived(vertices, mesh.faces, slice(None), {})
