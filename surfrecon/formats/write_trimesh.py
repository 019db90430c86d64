"""STL output, through trimesh."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from surfrecon.formats.notes import stl_title
from surfrecon.formats.write_arrays import Geometry

if TYPE_CHECKING:
    import trimesh

_STL_HEADER = 80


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
    from trimesh.exchange.stl import export_stl, export_stl_ascii

    size = np.ptp(geometry.vertices, axis=0).max() if len(geometry.vertices) else 0.0
    title = stl_title(geometry.notes, size)
    mesh = as_trimesh(Geometry(geometry.vertices, geometry.faces))
    if ascii:
        mesh.metadata["name"] = title
        yield export_stl_ascii(mesh).encode()
    else:
        yield title.encode().ljust(_STL_HEADER)
        yield export_stl(mesh)[_STL_HEADER:]
