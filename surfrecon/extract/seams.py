"""Join what blocks have found on their own: vertices by their place, and groups through those."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from surfrecon.extract.blocks import Marched, Surface
from surfrecon.extract.cells import Cells
from surfrecon.extract.finish import Settled, around_seam_gaps, find_rim, spanned
from surfrecon.mesh.halfedges import rim_vertices
from surfrecon.mesh.topology import drop_unused, touching
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots
from surfrecon.surface.blend import Closest

_SAME = 1e-6  # of a finest cell: far more than rounding, and far less than any edge
_MOST_COPIES = 4  # of a vertex: so many cells lie around its edge


class Seam(NamedTuple):
    """A block's vertices that others may have too, each in a group that has a weight."""

    places: np.ndarray
    groups: np.ndarray  # of each vertex
    weights: np.ndarray  # of each group


def match_vertices(places: np.ndarray, cell: float) -> np.ndarray:
    """For vertices on seams, numbers from 0 that the copies of a vertex share."""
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


def settle(blocks: list[Callable[[], Marched]], cells: Cells) -> list[Settled]:
    """Decide, for all blocks alike, what is trimmed and how the gaps between them are spanned."""
    unfilled = _unfilled_seams(blocks, cells)

    def surfaces() -> Iterable[Surface]:
        return (load().trimmed(cut) for load, cut in zip(blocks, unfilled, strict=True))

    rim = np.empty((0, 3))
    moves = [(np.empty(0, np.intp), rim)]
    if len(blocks) > 1:
        moves = _span_seam_gaps(surfaces(), cells)
    if cells.options.trim is not None:
        rim = np.concatenate([find_rim(surface) for surface in surfaces()])
    return [Settled(cut, rim, *move) for cut, move in zip(unfilled, moves, strict=True)]


def _unfilled_seams(blocks: list[Callable[[], Marched]], cells: Cells) -> list[np.ndarray]:
    """For each vertex of each seam, whether any block has a reason to cut its region away."""
    seams = []
    for block in (load() for load in blocks):
        regions, groups = np.unique(block.regions[block.surface.seam], return_inverse=True)
        places = block.surface.vertices[block.surface.seam]
        seams.append(Seam(places, groups, block.unfilled[regions]))
    copies = match_vertices(np.concatenate([seam.places for seam in seams]), cells.grid.size)
    labels, reasons = join_groups(seams, copies)
    joined = [label[seam.groups] for label, seam in zip(labels, seams, strict=True)]
    # Where no other block goes on, the surface was followed no further: that is no inner gap.
    reasons[np.concatenate(joined)[np.bincount(copies)[copies] == 1]] = 1
    return [reasons[region] > 0 for region in joined]


def _span_seam_gaps(
    surfaces: Iterable[Surface], cells: Cells
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each surface, the rows in and around the gaps that it shares, and their new places."""
    rows, parts, count = [], [], 0
    for whole in surfaces:
        around = around_seam_gaps(whole, cells)
        faces, kept = drop_unused(whole.faces[touching(whole.faces, around)], len(around))
        rows.append(kept)
        parts.append(
            (
                whole.vertices[kept],
                faces + np.int32(count),
                whole.seam[kept],
                whole.sides[kept],
                *whole.closest.select(kept),
            )
        )
        count += len(kept)
    vertices, faces, seam, sides, *closest = map(np.concatenate, zip(*parts, strict=True))
    if count:
        copies, numbers = (
            match_vertices(vertices[seam], cells.grid.size),
            np.arange(count, dtype=np.int32),
        )
        numbers[seam] = numbers[seam][np.unique(copies, return_index=True)[1]][copies]
        joined = Surface(vertices, numbers[faces], Closest(*closest), None, seam, sides)
        border = rim_vertices(joined.faces, count)
        vertices = spanned(joined, cells, border)[numbers]
    return list(
        zip(rows, np.split(vertices, np.cumsum([len(kept) for kept in rows])[:-1]), strict=True)
    )
