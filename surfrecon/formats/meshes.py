"""Meshes from files: STL as text through trimesh, and the rest through our own parsers."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.colors import to_bytes
from surfrecon.formats.files import identify, library_errors, naming, unpacked
from surfrecon.formats.notes import noted_frame, title_lines
from surfrecon.formats.obj import read_obj
from surfrecon.formats.ply import vertex_scan
from surfrecon.formats.ply_body import read_rows
from surfrecon.formats.ply_header import read_header
from surfrecon.formats.read_glb import read_glb
from surfrecon.formats.read_off import read_off
from surfrecon.formats.scan import Scan
from surfrecon.formats.scene import Part, fans, joined, strips
from surfrecon.formats.text import decode
from surfrecon.formats.write_arrays import distinct_rows
from surfrecon.formats.write_trimesh import STL_FACE


class MeshArrays(NamedTuple):
    """A mesh as plain arrays."""

    vertices: np.ndarray
    """(n, 3) float64."""
    faces: np.ndarray
    """(m, 3) int64."""
    colors: np.ndarray | None
    """(n, 3) uint8."""
    notes: Sequence[str] = ()
    """The lines of its header or its comments."""
    unit: str | None = None
    """The unit of length, if the file names one."""
    normals: np.ndarray | None = None
    """(n, 3), for a file of points."""

    @property
    def frame(self) -> dict[str, Any]:
        """The transform that the file records, as keys of a report."""
        return noted_frame(self.notes)


_TRIANGLE_FORMATS = ("obj", "stl", "glb", "off", "3mf")


def read_mesh(path: str | os.PathLike[str]) -> MeshArrays | None:
    """Return a file's triangles, or None if it has no faces. Polygons become fans."""
    with naming(path := Path(path)), unpacked(path) as path, np.errstate(all="ignore"):
        name = identify(path)
        if name == "ply":
            mesh = _ply(path)
        else:
            mesh = _other(path, name) if name in _TRIANGLE_FORMATS else None
        if mesh is None or not len(mesh.faces):
            return None
        vertices, faces = np.ascontiguousarray(mesh.vertices, np.float64), mesh.faces
        if not 0 <= faces.min() <= faces.max() < len(vertices):
            raise InputError(f"damaged: a face names none of its {len(vertices):,} vertices")
        if not np.isfinite(vertices).all():
            finite = np.asarray(np.isfinite(vertices).all(axis=1))
            if not finite[faces.astype(np.int64)].all():
                raise InputError("damaged: a face has a corner that is not finite")
            renumbered = (np.cumsum(finite) - 1)[faces.astype(np.int64)]
            colors = None if mesh.colors is None else mesh.colors[finite]
            return MeshArrays(vertices[finite], renumbered, colors, mesh.notes, mesh.unit)
        return mesh._replace(vertices=vertices, faces=np.ascontiguousarray(faces, np.int64))


def read(path: Path) -> Iterator[Scan]:
    """Yield the vertices of an STL, GLB, OFF or 3MF file as points."""
    mesh = _other(path, identify(path))
    yield Scan(mesh.vertices, mesh.normals, mesh.colors)


def _ply(path: Path) -> MeshArrays | None:
    with path.open("rb") as file:
        header = read_header(file)
        surfaces = {e.name for e in header.elements if e.count} & {"face", "tristrips"}
        if not surfaces:
            return None
        wanted = [header.vertices.name, *surfaces]
        elements = {rows.element.name: rows for rows in read_rows(file, header, wanted)}
    scan = vertex_scan(elements.pop(header.vertices.name))
    parts = []
    for name, rows in elements.items():
        corners = rows.lists.get("vertex_indices") or rows.lists.get("vertex_index")
        if corners is None:
            raise InputError(f"its {name} element has no list called vertex_indices")
        parts.append(fans(*corners) if name == "face" else strips(*corners))
    if not parts:
        return None
    faces = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return MeshArrays(scan.points, faces, to_bytes(scan.colors), header.comments)


def _other(path: Path, name: str) -> MeshArrays:
    if name == "3mf":
        from surfrecon.formats.read_3mf import read_3mf

        with library_errors():
            parts, notes, unit = read_3mf(path)
        return _joined(parts)._replace(notes=notes, unit=unit)
    data = path.read_bytes()
    if name == "glb":
        with library_errors():
            parts, notes = read_glb(data)
        return _welded(_joined(parts))._replace(notes=notes)
    return _stl(data) if name == "stl" else _text(data, name)


def _text(data: bytes, name: str) -> MeshArrays:
    """An OBJ or OFF file."""
    text = decode(data)
    notes = re.findall(r"\n# (.*)", f"\n{text}")
    return _joined([read_off(text)] if name == "off" else read_obj(text))._replace(notes=notes)


def _stl(data: bytes) -> MeshArrays:
    if len(data) == 84 + STL_FACE.itemsize * int.from_bytes(data[80:84], "little"):
        corners = np.frombuffer(data, STL_FACE, offset=84)["corners"].astype(float).reshape(-1, 3)
        mesh = MeshArrays(corners, np.arange(len(corners)).reshape(-1, 3), None)
        title = data[:80].decode("latin-1")
    else:
        text = decode(data)
        if "\0" in text or not re.search(r"(?i)endsolid.*\s*$", text[-4096:]):
            raise InputError("truncated or not STL: it does not end where it should")
        mesh, title = _text_stl(text), text.partition("\n")[0].removeprefix("solid ")
    return _welded(mesh)._replace(notes=title_lines(title))


def _welded(mesh: MeshArrays) -> MeshArrays:
    """Join the vertices that a format repeats, for each face or at creases and seams."""
    if not len(mesh.faces) or mesh.faces.max() >= len(mesh.vertices):
        return mesh
    kept, number = distinct_rows(mesh.vertices)
    colors = None if mesh.colors is None else mesh.colors[kept]
    return MeshArrays(mesh.vertices[kept], number[mesh.faces], colors)


def _text_stl(text: str) -> MeshArrays:
    import trimesh

    with library_errors():
        scene = trimesh.load(io.BytesIO(text.encode()), "stl", force="scene", process=False)
        assert isinstance(scene, trimesh.Scene)
        return _joined([Part(solid.vertices, solid.faces) for solid in scene.geometry.values()])


def _joined(parts: Sequence[Part]) -> MeshArrays:
    vertices, faces, colors, normals = joined(parts)
    return MeshArrays(vertices, faces, colors, normals=normals)
