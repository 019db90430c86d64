"""Join what blocks have found on their own: vertices by their place, and groups through those."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from surfrecon.extract.blocks import FEWEST_SAMPLES, Piece
from surfrecon.mesh.mesh import Mesh
from surfrecon.mesh.topology import drop_unused
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots

_SAME = 1e-6  # of a finest cell: far more than rounding, and far less than any edge
_MOST_COPIES = 4  # of a vertex: so many cells lie around its edge


class Seam(NamedTuple):
    """A block's vertices that others may have too, each in a group that has a weight."""

    places: np.ndarray
    groups: np.ndarray  # of each vertex
    weights: np.ndarray  # of each group


def match_vertices(seams: Sequence[Seam], cell: float) -> np.ndarray:
    """For the vertices of all seams in a row, numbers from 0 that the copies of a vertex share."""
    places = np.concatenate([seam.places for seam in seams])
    if not len(places):
        return np.empty(0, np.int32)
    tree = build_tree(places)
    others = tree.order[nearest(tree, places, _MOST_COPIES)[0]]
    steps = places[others] - places[:, None]
    rows, columns = np.nonzero(dots(steps, steps) < (_SAME * cell) ** 2)
    return components(len(places), rows, others[rows, columns])


def join_groups(seams: Sequence[Seam], numbers: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Join the groups that share a vertex: each block's groups' labels, and each label's weight."""
    starts = np.cumsum([0, *(len(seam.weights) for seam in seams)])
    groups = np.concatenate([seam.groups + at for seam, at in zip(seams, starts, strict=False)])
    one_group = np.empty(len(numbers), np.int64)
    one_group[numbers] = groups
    labels = components(starts[-1], groups, one_group[numbers])
    weights = np.bincount(labels, np.concatenate([seam.weights for seam in seams]))
    return np.split(labels, starts[1:-1]), weights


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
        seams, faces = [], []
        for piece in (load() for load in pieces):
            support = np.array(piece.support)
            seams.append(Seam(piece.vertices[piece.seam], piece.parts[piece.seam], support))
            faces.append(np.bincount(piece.parts[piece.faces[:, 0]], minlength=len(support)))
        copies = match_vertices(seams, cell)
        labels, support = join_groups(seams, copies)
        sizes = np.bincount(np.concatenate(labels), np.concatenate(faces))
        kept = (support >= (np.inf if keep_largest else FEWEST_SAMPLES)) & (sizes > 0)
        kept[np.where(sizes > 0, support, -1).argmax()] = True
        self.parts, self.faces = int(kept.sum()), int(sizes[kept].sum())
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
