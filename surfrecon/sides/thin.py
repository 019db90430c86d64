"""Thin parts of a solid, such as wings and fingers, whose two sides the noise has merged.

Their samples form one sheet or one curve, with normals that point either way, and θ would leave
them out or blow a balloon behind them. The winding number shows them: it is about ½ on a solid's
skin, but 0 on them. They are replaced by samples on their envelope, which all face outward.
"""

import numpy as np

from surfrecon.samples.envelope import bridging_levels, find_envelope
from surfrecon.samples.roughness import NEAR
from surfrecon.samples.samples import Samples, sorted_samples
from surfrecon.samples.table import Table, thick_sheets
from surfrecon.sides.flaps import OUTSIDE, Skin
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.vectors import unit


def with_thin_parts(
    samples: Samples, table: Table, kept: np.ndarray, skin: Skin
) -> tuple[Samples, np.ndarray]:
    """The `kept` samples with thin parts enveloped, and each old sample's new row, or -1."""
    points, hoods, ones = table.points, table.hoods, np.ones(len(kept))
    # Two rings of neighbours must agree, or a few strays would become a knob.
    outside = hoods.average(hoods.average(skin.excess < -OUTSIDE)) > 0.5
    thin = outside & samples.solid & thick_sheets(table)
    if not thin.any():
        return samples.renumbered(kept)
    # The part goes on through all that would else be dropped as flaps, down to its root.
    loose = np.flatnonzero(thin | samples.solid & ~kept)
    while (joining := loose[~thin[loose] & thin[hoods.rows[loose, :NEAR]].any(axis=1)]).size:
        thin[joining] = True
    levels = hoods.average(bridging_levels(samples.tree, ones, points))
    envelope = find_envelope(samples.tree, ones, levels, np.flatnonzero(thin))
    within = skin.windings(envelope.places(envelope.heights)) > 0.5
    envelope = envelope.select(thin[envelope.rows] & ~within)
    if not envelope.rows.size:
        return samples.renumbered(kept)
    # Each side lies at the mean of its half of a normal distribution.
    places, normals, sources = envelope.skin(np.sqrt(2 / np.pi) * table.thickness[envelope.rows])
    others = np.flatnonzero(kept & ~thin)
    rows = np.append(others, sources)
    samples = sorted_samples(
        np.vstack([points[others], places]),
        np.vstack([samples.normals[others], unit(normals)]),
        *(field if field is None else field[rows] for field in samples[2:]),
    )
    return samples, np.where(kept | thin, nearest(samples.tree, points, 1)[0][:, 0], -1)
