"""Meshes from files: PLY through our own parser, and OBJ, STL, GLB and OFF through trimesh."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.colors import to_bytes
from surfrecon.formats.files import identify, library_errors, naming
from surfrecon.formats.ply import vertex_scan
from surfrecon.formats.ply_body import read_rows
from surfrecon.formats.ply_header import read_header
from surfrecon.formats.scan import Scan
from surfrecon.formats.text import decode, padded_rows, quote


class MeshArrays(NamedTuple):
    """A mesh as plain arrays."""

    vertices: np.ndarray
    """(n, 3) float64."""
    faces: np.ndarray
    """(m, 3) int64."""
    colors: np.ndarray | None
    """(n, 3) uint8."""


def read_mesh(path: str | os.PathLike[str]) -> MeshArrays | None:
    """Return a file's triangles, or None if it has no faces. Polygons become fans."""
    with naming(path := Path(path)), np.errstate(all="ignore"):
        name = identify(path)
        if name == "ply":
            mesh = _ply(path)
        else:
            mesh = _other(path, name) if name in ("obj", "stl", "glb", "off") else None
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
            return MeshArrays(vertices[finite], renumbered, colors)
        return MeshArrays(vertices, np.ascontiguousarray(faces, np.int64), mesh.colors)


def read(path: Path) -> Iterator[Scan]:
    """Yield the vertices of an STL, GLB or OFF file as points."""
    mesh = _other(path, identify(path))
    yield Scan(mesh.vertices, colors=mesh.colors)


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
        parts.append(_fans(*corners) if name == "face" else _strips(*corners))
    if not parts:
        return None
    faces = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return MeshArrays(scan.points, faces, to_bytes(scan.colors))


def _fans(lengths: np.ndarray, corners: np.ndarray) -> np.ndarray:
    if (lengths == 3).all():
        return corners.reshape(-1, 3)
    counts = np.maximum(lengths - 2, 0)
    hubs = np.repeat(np.cumsum(lengths) - lengths, counts)
    turns = np.arange(len(hubs)) - np.repeat(np.cumsum(counts) - counts, counts)
    return corners[np.column_stack([hubs, hubs + turns + 1, hubs + turns + 2])]


def _strips(lengths: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Unroll strips, which end with their row or at -1. Every other triangle is turned over."""
    corners = np.insert(corners.astype(np.int64), np.cumsum(lengths), -1)
    at = np.arange(len(corners))
    is_odd = (at - np.maximum.accumulate(np.where(corners == -1, at + 1, 0))) % 2 == 1
    faces = np.column_stack([corners[:-2], corners[1:-1], corners[2:]])
    faces = np.where(is_odd[:-2, None], faces[:, [1, 0, 2]], faces)
    return faces[((faces != -1) & (faces != np.roll(faces, 1, axis=1))).all(axis=1)]


def _other(path: Path, name: str) -> MeshArrays:
    data, colors = path.read_bytes(), None
    nothing = MeshArrays(np.empty((0, 3)), np.empty((0, 3), np.int64), None)
    is_binary_stl = len(data) == 84 + 50 * int.from_bytes(data[80:84], "little")
    if name != "glb" and not (name == "stl" and is_binary_stl):
        text = decode(data)
        if name == "obj":
            if not re.search(r"(?m)^[ \t]*f[ \t]", text):
                return nothing
            text = _plain_obj(text)
        elif name == "off":
            colors = _off_colors(text)
        elif "\0" in text or not re.search(r"(?i)endsolid.*\s*$", text[-4096:]):
            raise InputError("truncated or not STL: it does not end where it should")
        data = text.encode()
    with library_errors():
        mesh = _load(data, name) or nothing
    if name == "stl":
        # Each triangle has corners of its own. Adding zero makes -0.0 equal to 0.0 as bytes.
        corners = np.ascontiguousarray(mesh.vertices + 0.0).view("V24")[:, 0]
        _, first, number = np.unique(corners, return_index=True, return_inverse=True)
        return MeshArrays(mesh.vertices[first], number[mesh.faces], None)
    return mesh if colors is None else mesh._replace(colors=colors)


def _load(data: bytes, name: str) -> MeshArrays | None:
    """Join the placed parts of a scene."""
    import trimesh

    scene = trimesh.load(
        io.BytesIO(data),
        file_type=name,
        force="scene",
        process=False,
        maintain_order=True,
        skip_materials=True,
    )
    assert isinstance(scene, trimesh.Scene)
    vertices, faces, colors, total = [], [], [], 0
    for node in scene.graph.nodes_geometry:
        matrix, key = scene.graph[node]
        part = scene.geometry[key]
        if not isinstance(part, trimesh.Trimesh | trimesh.PointCloud):
            continue
        vertices.append(np.asarray(part.vertices) @ matrix[:3, :3].T + matrix[:3, 3])
        triangles = np.asarray(getattr(part, "faces", []), np.int64).reshape(-1, 3) + total
        faces.append(triangles[:, ::-1] if np.linalg.det(matrix[:3, :3]) < 0 else triangles)
        visual: Any = part.visual
        if visual is not None and visual.kind == "vertex":
            colors.append(np.asarray(visual.vertex_colors).reshape(-1, 4)[:, :3])
        total += len(part.vertices)
    if not total:
        return None
    all_colors = np.concatenate(colors) if sum(map(len, colors)) == total else None
    return MeshArrays(np.concatenate(vertices), np.concatenate(faces), all_colors)


def _plain_obj(text: str) -> str:
    """Reduce OBJ to what trimesh reads as it stands."""
    if short := re.search(r"(?m)^[ \t]*f(?:[ \t]+[-/0-9]+){0,2}[ \t]*$", text):
        at = 1 + text.count("\n", 0, short.start())
        raise InputError(f"truncated or damaged: the face on line {at} lacks a corner")
    # trimesh would split the mesh by material, and its vertices by normal and texture.
    text = re.sub(r"(?m)^[ \t]*(?:v[nt]|usemtl|mtllib)\b.*|/[-/0-9]*|^[ \t]+", "", text)
    text = text.replace("\t", " ")
    if not re.search(r"(?m)^f .*-", text):
        return text
    # It would also count a negative index from the end of the file, and not from its own line.
    lines, vertices = text.split("\n"), 0

    def absolute(index: re.Match[str]) -> str:
        if int(index[0]) < -vertices:
            raise InputError("damaged: a face counts back past the first vertex")
        return str(vertices + 1 + int(index[0]))

    for at, line in enumerate(lines):
        vertices += line.startswith("v ")
        if line.startswith("f "):
            lines[at] = re.sub(r"-[0-9]{1,18}", absolute, line.partition("#")[0])
    return "\n".join(lines)


def _off_colors(text: str) -> np.ndarray | None:
    """Return the colours, which trimesh drops, and refuse a cut file, which it accepts."""
    bare = re.sub("#.*", "", text)
    header = re.match(r"\s*(C?)(N?)OFF\s+([0-9]{1,18})[ \t]+([0-9]{1,18}).*", bare)
    if header is None:
        raise InputError(f"not an OFF file: it starts with {quote(text)}")
    lines = enumerate(bare[header.end() :].split("\n"), 1 + header[0].count("\n"))
    rows = [(at, line) for at, line in lines if line.strip()]
    count, faces = int(header[3]), int(header[4])
    last = rows[-1][1].split() if rows and faces else ["0"]
    if len(rows) < count + faces or (last[0].isdecimal() and len(last) <= float(last[0])):
        raise InputError(f"truncated: it ends before its {count:,} vertices and {faces:,} faces")
    if not header[1]:
        return None
    start = 6 if header[2] else 3
    widths = (start + 3, start + 4)
    table = padded_rows([line for _, line in rows[:count]], widths, lambda row: rows[row][0])
    return to_bytes(table[:, start : start + 3])
