"""The blocks' pieces as one mesh, which need never be whole in memory."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from surfrecon.extract.finish import FEWEST_SAMPLES, Piece
from surfrecon.extract.seams import Seam, join_groups, match_vertices
from surfrecon.mesh.mesh import Mesh
from surfrecon.mesh.topology import drop_unused


class Share(NamedTuple):
    """A piece's kept parts, as a mesh whose vertices are numbered in the whole."""

    mesh: Mesh
    numbers: np.ndarray
    new: np.ndarray  # a mask of the vertices that no earlier piece has, whose numbers run on
    seam: np.ndarray  # a mask


class Welded:
    """The pieces as one mesh, without the parts on which too few samples lie.

    Only the seams are held. Each piece is loaded when the iteration comes to it.
    """

    def __init__(self, pieces: list[Callable[[], Piece]], cell: float, keep_largest: bool) -> None:
        seams, totals = [], []
        for piece in (load() for load in pieces):
            support = np.array(piece.support)
            seams.append(Seam(piece.vertices[piece.seam], piece.parts[piece.seam], support))
            faces = np.bincount(piece.parts[piece.faces[:, 0]], minlength=len(support))
            totals.append(np.array([faces, piece.evidence, piece.sheets]))
        copies = match_vertices(np.concatenate([seam.places for seam in seams]), cell)
        labels, support = join_groups(seams, copies)
        sizes, evidence, areas = (
            np.bincount(np.concatenate(labels), row) for row in np.hstack(totals)
        )
        kept = (evidence >= (np.inf if keep_largest else FEWEST_SAMPLES)) & (sizes > 0)
        kept[np.where(sizes > 0, support, -1).argmax()] = True
        self.parts, self.faces = int(kept.sum()), int(sizes[kept].sum())
        # The areas of the separate sheets that are kept, but on few samples.
        self.scraps = areas[kept & (areas > 0) & (support < 5 * FEWEST_SAMPLES)]
        self._pieces, self._kept = pieces, [kept[label] for label in labels]
        self._copies = np.split(copies, np.cumsum([len(seam.groups) for seam in seams])[:-1])

    def __iter__(self) -> Iterator[Share]:
        known, count = np.full(sum(map(len, self._copies)), -1, np.int32), 0
        for load, kept, copies in zip(self._pieces, self._kept, self._copies, strict=True):
            if not kept.any():
                continue
            piece = load()
            copy = np.full(len(piece.vertices), -1)
            copy[piece.seam] = copies
            faces = piece.faces.compress(kept[piece.parts[piece.faces[:, 0]]], axis=0)
            faces, rows = drop_unused(faces, len(copy))
            seam, numbers = piece.seam[rows], np.full(len(rows), -1, np.int32)
            copies = copy[rows[seam]]
            numbers[seam] = known[copies]
            new = numbers < 0
            numbers[new] = count + np.arange(new.sum())
            known[copies], count = numbers[seam], count + int(new.sum())
            colors = None if piece.colors is None else piece.colors[rows]
            mesh = Mesh(piece.vertices[rows], faces, colors=colors, quality=piece.quality[rows])
            yield Share(mesh, numbers, new, seam)

    def whole(self, report: dict[str, object]) -> Mesh:
        """The mesh in memory."""
        vertices, faces, colors, quality = [], [], [], []
        for mesh, numbers, new, _ in self:
            vertices.append(mesh.vertices[new])
            faces.append(numbers[mesh.faces])
            colors += [] if mesh.colors is None else [mesh.colors[new]]
            quality += [] if mesh.quality is None else [mesh.quality[new]]
        return Mesh(
            np.concatenate(vertices),
            np.concatenate(faces),
            colors=np.concatenate(colors) if colors else None,
            quality=np.concatenate(quality),
            report=report,
        )
