"""How far the means of the points scatter about their surface."""

import numpy as np

from surfrecon.samples.probes import probe_noise
from surfrecon.samples.table import Table
from surfrecon.spatial.neighbours import Neighbourhoods
from surfrecon.spatial.vectors import dots, spread_rows

_HALF_NORMAL = 0.6745  # the median of |z|
_MERGED = 0.3  # spacings: the most noise that is left once layers are merged


def pair_scatter(hoods: Neighbourhoods, normals: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For the points in `rows`, the noise that would explain how they misfit their four nearest.

    On a circle, a chord is at right angles to the mean of its ends' normals. So this measure
    hardly feels shape.
    """
    points, near = hoods.tree.points, hoods.rows[rows, 1:5]
    own, others = normals[rows, None], normals[near]
    twice = own + np.sign(dots(own, others))[..., None] * others
    return np.abs(dots(points[near] - points[rows, None], twice)) / (_HALF_NORMAL * np.sqrt(8))


def estimate_noise(table: Table, exact: bool) -> np.ndarray:
    """The standard deviation of each mean along its normal, which has its side."""
    hoods, masses, thickness, normals = table.hoods, table.masses, table.thickness, table.normals
    if exact:
        # The nearest pair is the one that creases disturb least.
        rows = np.arange(len(masses))[spread_rows(len(masses), 5000)]
        paired = np.median(pair_scatter(hoods, normals, rows)[:, 0] * np.sqrt(masses[rows]))
        noise = np.where(thickness > 0, np.minimum(thickness, paired), paired)
    else:
        # Where close points share their errors, as in photogrammetry, their means show more noise
        # than the thickness would leave them.
        noise = np.maximum(probe_noise(hoods.tree, masses, hoods.tree.points, normals), thickness)
    noise = hoods.average(noise) / np.sqrt(masses)
    # Where errors are shared, a mean of few points is hardly worse than one of many.
    return np.where(table.shared > 0, np.minimum(noise, _MERGED * np.sqrt(table.areas)), noise)
