"""Write a mesh that is never whole in memory as PLY, a piece at a time."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from surfrecon._support.parallel import report
from surfrecon.errors import InputError
from surfrecon.export.options import OutputOptions
from surfrecon.extract.weld import Share, Welded
from surfrecon.formats.atomic import replacing
from surfrecon.formats.local_frame import LocalFrame
from surfrecon.formats.notes import header_notes
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_ply import face_records, header, vertex_records
from surfrecon.mesh.halfedges import link, rim_edges
from surfrecon.mesh.local import in_scan_coordinates
from surfrecon.spatial.graph import components
from surfrecon.spatial.vectors import dots, unit
from surfrecon.tiles.budget import BASE, BYTES_PER_FINISHED_FACE, shown_size

_FRAME = ("origin", "scale")


def must_stream(
    faces: int, budget: float, output: Path, options: OutputOptions, cut: bool = False
) -> bool:
    """Whether the mesh is too large to hold. If so, refuses what cannot be done piece by piece.

    It is to be `cut` if its bounds are askew to its local frame.
    """
    if (needed := BASE + BYTES_PER_FINISHED_FACE * faces) <= budget:
        return False
    asked = [f.name for f in fields(options) if getattr(options, f.name) is not f.default]
    asked += ["bounds"] * cut
    refused = [f"the option {name}" for name in asked if name not in (*_FRAME, "ascii")]
    if refused := refused + [f"the format {output.suffix}"] * (output.suffix.lower() != ".ply"):
        raise InputError(
            f"{refused[0]} needs the whole mesh at once, and its {faces:,} faces need "
            f"{shown_size(1.01 * needed)} of memory, not {shown_size(budget)}; allow that much and "
            "the run goes on from its tiles, or write plain PLY, or ask for a coarser mesh"
        )
    return True


def stream_ply(
    welded: Welded, output: Path, options: OutputOptions, facts: dict[str, Any]
) -> dict[str, Any]:
    """Write the mesh in three passes over its pieces, and return its report."""
    frame = {name: value for name in _FRAME if (value := getattr(options, name)) is not None}
    local = LocalFrame.recorded(facts)

    def shares(turn: int) -> Iterator[Share]:
        report("Writing", turn, 3)
        for share in welded:
            mesh = in_scan_coordinates(share.mesh, local)
            yield share._replace(mesh=mesh.transformed(**frame) if frame else mesh)

    rims, corners, sides, volume, count, apex = [], [], [], 0.0, 0, None
    for mesh, numbers, new, seam in shares(0):
        a, b, c = mesh.vertices[mesh.faces.T]
        apex, normals = a[0].copy() if apex is None else apex, np.cross(b - a, c - a)
        volume, count = volume + float(dots(a - apex, normals).sum()) / 6, count + int(new.sum())
        rims.append(numbers[np.column_stack(rim_edges(link(mesh.faces, len(new))))])
        rows, columns = np.nonzero(seam[mesh.faces])
        corners.append(numbers[mesh.faces[rows, columns]])
        sides.append(normals[rows])
    facts = facts | {name: mesh.report[name] for name in _FRAME if frame}
    # A seam vertex's normal is the sum over its faces in every piece.
    shared, which = np.unique(np.concatenate(corners), return_inverse=True)
    sums = np.zeros((len(shared), 3))
    np.add.at(sums, which, np.concatenate(sides))

    with replacing(output) as file:
        for mesh, numbers, new, seam in shares(1):
            mesh.normals[seam] = unit(sums[np.searchsorted(shared, numbers[seam])])
            arrays = mesh.vertices, None, mesh.normals, mesh.colors, mesh.quality
            geometry = Geometry(*(None if part is None else part[new] for part in arrays))  # type: ignore[arg-type]
            if not file.tell():
                like = geometry._replace(notes=header_notes(facts))
                file.write(header(like, count, welded.faces, options.ascii))
            if new.any():
                file.writelines(vertex_records(geometry, options.ascii))
        for mesh, numbers, _, _ in shares(2):
            file.writelines(face_records(numbers[mesh.faces], options.ascii))
    shape = _shape(np.concatenate(rims), count, welded.faces, welded.parts)
    return facts | shape | {"volume": volume * abs(local.determinant) if shape["closed"] else None}


def _shape(edges: np.ndarray, vertices: int, faces: int, parts: int) -> dict[str, Any]:
    """The counts of `Mesh.report` for a manifold mesh, from the `edges` on its pieces' rims."""
    # An edge that another piece runs the other way is on a seam, and on no rim.
    edges = edges[~np.isin(edges @ np.array([vertices, 1]), edges @ np.array([1, vertices]))]
    used, ends = np.unique(edges.ravel(), return_inverse=True)
    groups = components(len(used), ends[::2], ends[1::2]).max(initial=-1) + 1
    holes = int(len(edges) - len(used) + groups)
    euler = vertices - (3 * faces + len(edges)) // 2 + faces
    genus = max(0, (2 * parts - holes - euler + 1) // 2)
    counts = {"vertices": vertices, "faces": faces, "closed": not holes}
    return counts | {"parts": parts, "holes": holes, "genus": genus}
