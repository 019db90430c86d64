"""Meshes into a scan's local frame, where distances are true, and out of it."""

from collections.abc import Iterable, Iterator

import numpy as np

from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.systems import in_local_frame
from surfrecon.formats.local_frame import KEY, LocalFrame
from surfrecon.mesh.mesh import Mesh


def in_scan_coordinates(mesh: Mesh, frame: LocalFrame, bounds: np.ndarray | None = None) -> Mesh:
    """A mesh that was made in the local frame, as the scan has it and within its `bounds`."""
    if frame.is_identity:
        return mesh
    mesh = _mapped(mesh, frame.undo(mesh.vertices), frame)
    mesh._history |= frame.record()
    return mesh if bounds is None or frame.keeps_boxes else mesh.clipped(bounds)


def side_by_side(
    mesh: Mesh, scan: Iterable[PointCloud], frame: LocalFrame | None = None
) -> tuple[Mesh, Iterator[PointCloud]]:
    """A mesh with its moves undone, and the clouds of its scan, both in the local frame.

    The `frame` is by default the one that the mesh records.
    """
    mesh, frame = mesh.untransformed(), frame or LocalFrame.recorded(mesh._history)
    if not frame.is_identity:
        mesh = _mapped(mesh, frame.apply(mesh.vertices), frame)
        mesh._history.pop(KEY, None)
    return mesh, (in_local_frame(cloud, frame) for cloud in scan)


def _mapped(mesh: Mesh, vertices: np.ndarray, frame: LocalFrame) -> Mesh:
    # In a mirror image, the faces must wind the other way to keep their outside.
    corners = slice(None, None, 1 if frame.determinant > 0 else -1)
    mapped = mesh._derived(vertices, mesh.faces[:, corners], slice(None), {})
    mapped.texture = mesh.texture and mesh.texture._replace(uv=mesh.texture.uv[:, corners].copy())
    return mapped
