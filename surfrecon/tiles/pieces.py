"""From a marched block to its piece of the final mesh, by the steps that finish a whole one."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from surfrecon.extract.surface import Draft, part_support, without_false_handles
from surfrecon.extract.trim import cut_away, pull_in
from surfrecon.mesh.smoothing import fair
from surfrecon.mesh.topology import drop_unused
from surfrecon.spatial.boxes import holds
from surfrecon.spatial.graph import components
from surfrecon.tiles import archive
from surfrecon.tiles.blocks import Marched, Meshing, Seam, find_seam, load_block
from surfrecon.tiles.seams import number_rows

FAIRING_MARGIN = 24  # cells: over three times as far as fairing spreads


class Piece(NamedTuple):
    """A block's share of the final mesh, before parts are dropped and holes are faired."""

    vertices: np.ndarray
    faces: np.ndarray
    colors: np.ndarray | None
    quality: np.ndarray
    filled: np.ndarray
    parts: np.ndarray  # of each vertex
    support: np.ndarray  # for each part, the samples on it,
    sizes: np.ndarray  # and its faces and its vertices off the seam
    seam: Seam  # by part


def load_piece(path: Path) -> Piece | None:
    """The result of `finish_block`. None if nothing was left."""
    return archive.load(path, Piece, Seam)


def find_rim(source: Path, path: Path, unfilled_seam: np.ndarray) -> None:
    """Save the points of a marched block at which trimming ends the surface."""
    if not path.exists():
        _, vertices, _, ends = _trimmed(source, unfilled_seam)
        archive.save(path, vertices[ends[:, 0] != ends[:, 1]])


def finish_block(
    meshing: Meshing,
    source: Path,
    path: Path,
    box: np.ndarray,
    unfilled_seam: np.ndarray,
    rims: list[Path],
) -> None:
    """Trim a marched block, now that its seam knows which regions go, and find its parts.

    With `rims`, the results of `find_rim` here and nearby, its own rim is pulled in.
    """
    if path.exists():
        return
    block, vertices, faces, ends = _trimmed(source, unfilled_seam)
    closest, grid = block.closest, meshing.grid
    if rims and meshing.reach:
        margins = meshing.reach.margins(closest.areas[ends[:, 0]])
        rim = np.concatenate([archive.load(near) for near in rims])
        vertices, faces, between = pull_in(vertices, faces, margins, rim)
        ends = ends[between].reshape(-1, 4)
    if not len(faces):
        archive.save(path, None)
        return
    # The draft's samples are rows of `ends`, so that every vertex can be traced back.
    draft = Draft(vertices, faces, np.arange(len(vertices)), closest.gaps[ends[:, 0]])
    draft, areas = draft.changed(vertices, faces, draft.samples), closest.areas[ends[:, 0]]
    del vertices, faces
    draft = without_false_handles(draft, closest.normals[ends[:, 0]], areas, grid.voxel_size)
    ends, faces = ends[draft.samples], draft.faces
    sources = ends[:, 0]
    parts = components(len(ends), faces[:, :2].ravel(), faces[:, 1:].ravel())
    seam, count = find_seam(box, block.keys[ends], parts), parts.max() + 1
    samples = np.unique(block.samples[sources], return_inverse=True)[1]
    counted = holds(grid.origin + grid.voxel_size * box, closest.points[sources])
    inner = np.bincount(parts) - np.bincount(seam.groups, minlength=count)
    piece = Piece(
        draft.vertices,
        faces,
        None if block.colors is None else block.colors[sources],
        draft.quality(areas).astype(np.float32),
        draft.filled(areas),
        parts,
        part_support(parts, samples, draft.gaps, counted),
        np.column_stack([np.bincount(parts[faces[:, 0]], minlength=count), inner]),
        seam,
    )
    archive.save(path, piece)


def fair_piece(source: Path, path: Path, around: np.ndarray, others: list[Path]) -> None:
    """Save a piece's faired vertices, for which it is welded to the `others` in a box `around`."""
    if path.exists():
        return
    own = load_piece(source)
    assert own is not None
    vertices, faces, filled = [own.vertices], [own.faces], [own.filled]
    rows, keys, count = [own.seam.rows], [own.seam.keys], len(own.vertices)
    for piece in filter(None, map(load_piece, others)):
        near = holds(around, piece.vertices)
        inner, kept = drop_unused(piece.faces[near[piece.faces].all(axis=1)], len(near))
        _, here, there = np.intersect1d(kept, piece.seam.rows, True, return_indices=True)
        vertices.append(piece.vertices[kept])
        faces.append(inner + np.int32(count))
        filled.append(piece.filled[kept])
        rows.append(here + count)
        keys.append(piece.seam.keys[there])
        count += len(kept)
    _, first, copies = np.unique(np.concatenate(number_rows(keys)), True, True)
    welded, seams = np.arange(count, dtype=np.int32), np.concatenate(rows)
    welded[seams] = seams[first[copies]]
    faired = fair(np.concatenate(vertices), welded[np.concatenate(faces)], np.concatenate(filled))
    archive.save(path, faired[: len(own.vertices)])


def _trimmed(
    source: Path, unfilled_seam: np.ndarray
) -> tuple[Marched, np.ndarray, np.ndarray, np.ndarray]:
    """The block, and what `cut_away` leaves of it."""
    block = load_block(source)
    assert isinstance(block, Marched)
    if not block.excess.size:
        return block, block.vertices, block.faces, np.arange(len(block.vertices))[:, None]
    block.unfilled[block.seam.groups[unfilled_seam]] = True
    unfilled = block.unfilled[block.regions]
    return block, *cut_away(block.vertices, block.faces, block.excess, unfilled)
