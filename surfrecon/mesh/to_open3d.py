"""A mesh as Open3D's."""

from typing import Any

from surfrecon._support.extras import require
from surfrecon.formats.write_arrays import Geometry


def as_open3d(geometry: Geometry) -> Any:
    o3d = require("open3d", "open3d")
    vectors = o3d.utility.Vector3dVector
    faces = o3d.utility.Vector3iVector(geometry.faces)
    mesh = o3d.geometry.TriangleMesh(vectors(geometry.vertices), faces)
    mesh.vertex_normals = vectors(geometry.normals)
    if geometry.colors is not None:
        mesh.vertex_colors = vectors(geometry.colors / 255)
    return mesh
