"""STL output, and meshes for trimesh, which writes STL as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from surfrecon.formats.notes import stl_title
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_text import BLOCK
from surfrecon.spatial.boxes import longest_side

if TYPE_CHECKING:
    import trimesh

_STL_HEADER = 80
STL_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])


def as_trimesh(geometry: Geometry) -> "trimesh.Trimesh":
    """A copy as a trimesh mesh, with the same vertices and faces in the same order."""
    import trimesh

    mesh = trimesh.Trimesh(
        geometry.vertices.copy(),
        geometry.faces,
        vertex_normals=None if geometry.normals is None else geometry.normals.copy(),
        vertex_colors=geometry.colors,
        process=False,
    )
    if geometry.quality is not None:
        mesh.vertex_attributes["quality"] = geometry.quality.copy()
    mesh.vertex_attributes.update({name: values.copy() for name, values in geometry.fields})
    return mesh


def encode_stl(geometry: Geometry, ascii: bool) -> Iterator[bytes]:
    """The whole file. Its short title has room for the frame alone."""
    assert geometry.faces is not None
    title = stl_title(geometry.notes, longest_side(geometry.vertices))
    if ascii:
        from trimesh.exchange.stl import export_stl_ascii

        mesh = as_trimesh(Geometry(geometry.vertices, geometry.faces))
        mesh.metadata["name"] = title
        yield export_stl_ascii(mesh).encode()
        return
    # Importing trimesh would take longer than this does.
    yield title.encode().ljust(_STL_HEADER) + len(geometry.faces).to_bytes(4, "little")
    for start in range(0, len(geometry.faces), BLOCK):
        corners = geometry.vertices.take(geometry.faces[start : start + BLOCK], axis=0)
        records, (a, b, c) = np.zeros(len(corners), STL_FACE), corners.swapaxes(0, 1)
        normals = np.cross(b - a, c - a)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
        records["normal"], records["corners"] = normals, corners
        yield records.tobytes()
