"""Settle the sides of all blocks at once, and hand each block its share of the result."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import report
from surfrecon.samples.layers import parted
from surfrecon.samples.roughness import NEAR
from surfrecon.samples.samples import Samples
from surfrecon.samples.table import Table, joined_tables, sheet_areas
from surfrecon.sides.ballot import CLEAR, Ballot, smooth_sides
from surfrecon.sides.flaps import find_flaps, find_inside_out, measure_skin
from surfrecon.sides.settle import Kind, settle_sides
from surfrecon.sides.thin import with_thin_parts
from surfrecon.sides.votes import Votes, merge_nodes
from surfrecon.spatial.boxes import holds, route
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.vectors import dots


class Surveyed(NamedTuple):
    """What a block has learnt from its own points, and from those in a halo around it."""

    box: np.ndarray
    points: Table  # that count
    means: Table  # of those points
    table: Table  # of the means that lie on a surface, with normals that agree within each piece
    exact: bool  # whether its normals say more than its points do
    excerpt: Table  # of the samples in the box
    rows: np.ndarray  # of the excerpt in the table
    inside: np.ndarray  # for each point of the cloud, whether it is in the box
    given: np.ndarray | None  # and its normal


class BlockSides(NamedTuple):
    """The `Sides` of the whole scan, for one block's pieces and excerpt."""

    signs: np.ndarray
    solid: np.ndarray
    hints: np.ndarray
    exact: bool  # whether most of the scan's normals are
    size: int  # the count of the block's samples
    scan: Samples  # the excerpts of all blocks, on their sides
    contested: float  # of the whole scan

    def on_sheets(self, table: Table) -> np.ndarray:
        """A mask of the block's samples that are kept, and lie on no solid."""
        return (~self.solid & (self.signs != 0))[table.pieces]

    def applied(
        self, block: Surveyed, keep_outliers: bool, flip: bool
    ) -> tuple[Samples, np.ndarray]:
        """The block's samples on their final sides, and for each row of its table theirs, or -1."""
        table, kept = parted(self._turned(block)), self.signs[block.table.pieces] != 0
        solid = self.solid[table.pieces] & kept
        areas = np.where(solid & (not flip), table.areas, sheet_areas(table))
        samples = table.samples(solid)._replace(areas=areas)
        if keep_outliers or not solid.any():
            samples, rows = samples.renumbered(kept)
        else:
            samples, rows = self._mended(samples, kept, table)
        if flip:
            samples = samples._replace(normals=-samples.normals, solid=np.zeros_like(samples.solid))
        return samples, rows

    def _turned(self, block: Surveyed) -> Table:
        """The block's table, turned with its pieces and then by the hints."""
        table = block.table.turned(np.where(self.signs < 0, -1, 1)[block.table.pieces])
        # A hint that those around it contradict would lose the vote.
        some = block.excerpt
        around = nearest(some.tree, some.points[self.hints < 0], NEAR // 2)[0]
        if not (self.hints[around].sum(axis=1) < 0).any():
            return table
        # Each hint speaks for the samples that it stands for, but more softly than a neighbour.
        hints, noise = np.zeros(len(table.masses)), np.sqrt(table.variances)
        hints[block.rows] = CLEAR * self.hints * some.masses / table.masses[block.rows]
        table = table.turned(Ballot(table.hoods, table.normals, table.trust, noise).hinted(hints))
        return table._replace(normals=smooth_sides(table.hoods, table.normals, noise))

    def _mended(
        self, samples: Samples, kept: np.ndarray, table: Table
    ) -> tuple[Samples, np.ndarray]:
        """The samples, where those of solids all have the inside behind them, and their rows."""
        hoods, trust = table.hoods, table.trust
        skin = measure_skin(samples, hoods, trust, self.scan)
        if (turned := find_inside_out(samples, table, skin)).any():
            samples = samples._replace(normals=samples.normals * np.where(turned, -1, 1)[:, None])
            skin = measure_skin(samples, hoods, trust, self.scan)
        flaps = find_flaps(samples, hoods, skin, table.thickness, self.exact, self.scan)
        return with_thin_parts(samples, table, kept & ~flaps, skin)


def settle_blocks(
    loads: list[Callable[[], Surveyed]], surface: Kind, viewpoint: np.ndarray | None, search: bool
) -> list[BlockSides]:
    """The sides of each block. The options are those of `settle_sides`."""
    report("Settling sides", 0, 0)
    sizes, counts, exacts, excerpts = zip(*map(_outline, loads), strict=True)
    starts = np.cumsum([0, *sizes])
    pieces, turns = merge_nodes(starts[-1], _seam_votes(loads, starts))
    numbered = zip(starts, excerpts, strict=False)
    whole = joined_tables([part._replace(pieces=start + part.pieces) for start, part in numbered])
    present, labels = np.unique(pieces[whole.pieces], return_inverse=True)
    whole = whole.turned(turns[whole.pieces])._replace(pieces=labels)
    sides = settle_sides(whole, surface, viewpoint, search)

    # A piece that lies in a halo alone, and meets none of the next block's, is debris.
    signs, solid, hints = np.zeros(len(pieces)), np.zeros(len(pieces), bool), np.empty(len(labels))
    signs[present], solid[present], hints[whole.tree.order], contested = sides
    scan = whole.turned(sides.signs[labels]).samples(sides.solid[labels])
    exact = bool(np.average(exacts, weights=counts) > 0.5)
    shares = zip(
        np.split(signs[pieces] * turns, starts[1:-1]),
        np.split(solid[pieces], starts[1:-1]),
        np.split(hints, np.cumsum([len(part.masses) for part in excerpts])[:-1]),
        counts,
        strict=True,
    )
    return [BlockSides(*share[:3], exact, share[3], scan, contested) for share in shares]


def _outline(load: Callable[[], Surveyed]) -> tuple[int, int, bool, Table]:
    """A block's counts of pieces and samples, whether its normals are exact, and its excerpt."""
    block = load()
    pieces = block.table.pieces
    # The excerpt is copied, so that the block's file is let go.
    return pieces.max() + 1, len(pieces), block.exact, deepcopy(block.excerpt)


def _seam_votes(loads: list[Callable[[], Surveyed]], starts: np.ndarray) -> Votes:
    """Votes between the pieces of different blocks, from the samples that both have."""
    boxes, edges = np.array([load().box for load in loads]), [np.empty((3, 0))]
    for number, load in enumerate(loads):
        table = load().table
        halo = np.flatnonzero(~holds(boxes[number], table.points))
        for owner, rows in route(boxes, table.points[halo], np.zeros(len(halo))):
            theirs, ours = loads[owner]().table, halo[rows]
            twins, gaps = nearest(theirs.tree, table.points[ours], 1)
            twins, near = twins[:, 0], gaps**2 < table.areas[ours]
            votes = near * dots(table.normals[ours], theirs.normals[twins])
            pairs = [starts[number] + table.pieces[ours], starts[owner] + theirs.pieces[twins]]
            distinct, which = np.unique(pairs, axis=1, return_inverse=True)
            edges.append(np.vstack([distinct, np.bincount(which.ravel(), votes)]))
    first, second, votes = np.hstack(edges)
    return Votes(first.astype(np.int32), second.astype(np.int32), votes.astype(np.float32))
