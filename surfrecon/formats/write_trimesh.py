"""STL and GLB output, through trimesh."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_text import comment_lines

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
    return mesh


def encode_stl(geometry: Geometry, ascii: bool) -> Iterator[bytes]:
    """The whole file. Its short title has room for the shift and the scale alone."""
    from trimesh.exchange.stl import export_stl, export_stl_ascii

    notes = [note for note in geometry.notes if note[0] in ("origin", "scale")]
    title = " ".join(f"surfrecon {comment_lines('', notes)}".split())[:_STL_HEADER]
    mesh = as_trimesh(Geometry(geometry.vertices, geometry.faces))
    if ascii:
        mesh.metadata["name"] = title
        yield export_stl_ascii(mesh).encode()
    else:
        yield title.encode().ljust(_STL_HEADER)
        yield export_stl(mesh)[_STL_HEADER:]


def encode_glb(geometry: Geometry, ascii: bool) -> Iterator[bytes]:
    """The whole file, with the notes as the mesh's `extras`."""
    from trimesh.exchange.gltf import export_glb

    mesh = as_trimesh(geometry)
    mesh.metadata.update(geometry.notes)
    yield export_glb(mesh, include_normals=True)
