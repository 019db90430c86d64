"""Write the pieces as one binary PLY, a piece at a time. The seams' vertices come last."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.parallel import report
from surfrecon.extract.surface import kept_parts
from surfrecon.formats.atomic import PathLike, replacing
from surfrecon.formats.write_arrays import Geometry, header_notes
from surfrecon.formats.write_ply import face_records, header, vertex_records
from surfrecon.mesh.mesh import Mesh
from surfrecon.tiles import archive
from surfrecon.tiles.blocks import Seam
from surfrecon.tiles.census import Census, face_normals
from surfrecon.tiles.pieces import Piece, load_piece
from surfrecon.tiles.seams import copied, join_groups, number_rows


class _Share(NamedTuple):
    """What a piece gives to the mesh."""

    path: Path
    faired: Path
    kept: np.ndarray  # for each of its parts
    seam: np.ndarray  # its kept vertices on the seam,
    welded: np.ndarray  # and their numbers among the seams' vertices


def write_pieces(
    paths: list[tuple[Path, Path]],
    output: PathLike,
    facts: dict[str, Any],
    keep_largest: bool,
    frame: dict[str, Any],
) -> dict[str, Any]:
    """Return the report of the mesh. `frame` holds the keywords of `Mesh.transformed`."""
    shares, parts, face_count, inner_count = _shares(paths, keep_largest)
    seam_count = max(share.welded.max(initial=-1) for share in shares) + 1
    colored = _piece(shares[0].path).colors is not None
    seams = Geometry(
        np.full((seam_count, 3), np.nan),
        normals=np.zeros((seam_count, 3)),
        colors=np.empty((seam_count, 3), np.uint8) if colored else None,
        quality=np.empty(seam_count, np.float32),
    )
    census = Census(inner_count)
    if frame:
        moved = Mesh(np.empty((0, 3)), np.empty((0, 3), int)).transformed(**frame).report
        facts = facts | {"origin": moved["origin"], "scale": moved["scale"]}
    with replacing(output) as file:
        like = seams._replace(notes=header_notes(facts))
        file.write(header(like, inner_count + seam_count, face_count))
        for share, mesh, numbers in _meshes(shares, inner_count, 0):
            mesh = mesh.transformed(**frame) if frame else mesh
            # Pieces fair a shared vertex a little differently, and the first has its way.
            placed = np.isfinite(seams.vertices[share.welded, 0])
            mesh.vertices[share.seam[placed]] = seams.vertices[share.welded[placed]]
            census.add(mesh, numbers)
            whole = Geometry(mesh.vertices, None, mesh.normals, mesh.colors, mesh.quality)
            inner = (numbers >= 0) & (numbers < inner_count)
            file.writelines(vertex_records(_rows(whole, inner)))
            _add_seam(seams, mesh, share, numbers >= inner_count)
        assert seams.normals is not None
        seams.normals[:] /= np.linalg.norm(seams.normals, axis=1, keepdims=True) + 1e-300
        file.writelines(vertex_records(seams))
        for _, mesh, numbers in _meshes(shares, inner_count, len(shares)):
            file.writelines(face_records(numbers[mesh.faces]))
    return facts | census.report(int(inner_count + seam_count), face_count, parts)


def _piece(path: Path) -> Piece:
    piece = load_piece(path)
    assert piece is not None
    return piece


def _shares(
    paths: list[tuple[Path, Path]], keep_largest: bool
) -> tuple[list[_Share], int, int, int]:
    """The shares, and the counts of kept parts, faces, and vertices off the seams."""
    seams: list[Seam] = []
    supports, sizes = [], []
    for piece in (_piece(path) for path, _ in paths):
        seams.append(copied(piece.seam))
        supports.append(np.array(piece.support))
        sizes.append(np.array(piece.sizes))
    labels = join_groups(seams, [len(support) for support in supports])
    kept = kept_parts(np.bincount(np.concatenate(labels), np.concatenate(supports)), keep_largest)
    stay = [kept[label[seam.groups]] for label, seam in zip(labels, seams, strict=True)]
    welded = number_rows([seam.keys[rows] for seam, rows in zip(seams, stay, strict=True)])
    shares = [
        _Share(*path, kept[label], seam.rows[rows], numbers)
        for path, label, seam, rows, numbers in zip(paths, labels, seams, stay, welded, strict=True)
        if kept[label].any()
    ]
    faces, inner = np.concatenate(sizes)[kept[np.concatenate(labels)]].sum(axis=0).tolist()
    return shares, int(kept.sum()), faces, inner


def _meshes(
    shares: list[_Share], inner_count: int, before: int
) -> Iterator[tuple[_Share, Mesh, np.ndarray]]:
    """Each share's kept faces, and its vertices' numbers in the file, or -1."""
    start = 0
    for done, share in enumerate(shares, before):
        report("Writing", done, 2 * len(shares))
        piece = _piece(share.path)
        inner = share.kept[piece.parts]
        faces = piece.faces[inner[piece.faces[:, 0]]]
        inner[share.seam] = False
        numbers = np.where(inner, start + np.cumsum(inner) - 1, -1).astype(np.int32)
        numbers[share.seam] = inner_count + share.welded
        start += int(inner.sum())
        yield (
            share,
            Mesh(archive.load(share.faired), faces, colors=piece.colors, quality=piece.quality),
            numbers,
        )


def _rows(geometry: Geometry, rows: np.ndarray) -> Geometry:
    return Geometry(*(part[rows] if isinstance(part, np.ndarray) else part for part in geometry))  # type: ignore[arg-type]


def _add_seam(seams: Geometry, mesh: Mesh, share: _Share, on_seam: np.ndarray) -> None:
    """A seam vertex's normal is the sum over its faces in every piece."""
    for name in ("vertices", "colors", "quality"):
        if (values := getattr(mesh, name)) is not None:
            getattr(seams, name)[share.welded] = values[share.seam]
    faces = mesh.faces[on_seam[mesh.faces].any(axis=1)]
    rows, corners = np.nonzero(on_seam[faces])
    welded = share.welded[np.searchsorted(share.seam, faces[rows, corners])]
    assert seams.normals is not None
    np.add.at(seams.normals, welded, face_normals(mesh.vertices, faces)[rows])
