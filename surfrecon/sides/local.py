"""Sides as far as a block can tell them: from neighbours, sensors and given normals."""

import numpy as np

from surfrecon._support.parallel import together
from surfrecon.samples.noise import estimate_noise
from surfrecon.samples.normals import choose_normals
from surfrecon.samples.table import Table
from surfrecon.sides.ballot import CLEAR, Ballot, smooth_sides
from surfrecon.spatial.vectors import dots
from surfrecon.views.beams import SQUARE

_SQUARELY = 8.0  # a beam that hits squarely outweighs the votes of all of a sample's neighbours


def orient_pieces(table: Table, noise: float | None, sensors: bool) -> tuple[Table, bool]:
    """The table with normals that agree within each piece, and whether they are exact.

    Which way a piece faces stays open, unless its normals were given or its `sensors` count.
    """
    normals, known, exact = choose_normals(table)
    scatter = (table.thickness if noise is None else noise) / np.sqrt(table.masses)
    ballot, beams = Ballot(table.hoods, normals, table.trust, scatter), np.zeros(len(known))
    if table.towards is not None and sensors:
        beams = dots(normals, table.towards)
        signs = ballot.hinted(beams + _SQUARELY * table.trust * beams**3)
    elif table.is_sparse:
        signs = np.ones(len(known))  # so few points cannot vote
    else:
        signs = ballot.mended(known) if known.any() else ballot.consistent()
    normals = normals * signs[:, None]
    if not exact:
        smooth = smooth_sides(table.hoods, normals, scatter)
        normals = np.where((beams * signs > SQUARE)[:, None], normals, smooth)
    table = table._replace(normals=normals)
    scatter, pieces = together(
        lambda: estimate_noise(table, exact) if noise is None else scatter,
        lambda: ballot.pieces(table.points, normals),
    )
    # Where about half of a piece's given sides had to be turned, they say nothing of the whole.
    agreed = np.bincount(pieces, signs * known) > CLEAR * np.bincount(pieces, known)
    vouched = known & agreed[pieces]
    return table._replace(
        pieces=pieces, sensed=beams != 0, vouched=vouched, variances=scatter**2
    ), exact
