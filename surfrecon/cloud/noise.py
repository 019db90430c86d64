"""How far the points scatter about their surface."""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon.cloud.layer import Layer
from surfrecon.cloud.probes import probe
from surfrecon.spatial.neighbours import Neighbourhoods
from surfrecon.spatial.triples import dot, minus, plus_scaled, row

_HALF_NORMAL = 0.6745  # the median of |z|
# Where two views overlap, half of the pairs lie within one view, so the upper quartile is read.
_UPPER = 1.1503 / _HALF_NORMAL
_SATURATION = 0.65  # in spacings: what pairs read on a plane under unbounded noise
_PAIR_MARGIN = 1.2


def pair_scatter(hoods: Neighbourhoods, normals: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For the points in `rows`, the noise that would explain how they misfit their four nearest.

    On a circle, a chord is at right angles to the mean of its ends' normals. So this measure
    hardly feels shape, even where a probe wraps around a thin part.
    """
    near = np.ascontiguousarray(hoods.rows[rows, 1:5])
    own, rises = rows.astype(np.intp), np.empty(near.shape)
    _chord_rises(hoods.tree.points, normals, own, near, rises)
    return rises / (_HALF_NORMAL * np.sqrt(2))


@uncounted
def _chord_rises(
    points: np.ndarray, normals: np.ndarray, own: np.ndarray, near: np.ndarray, rises: np.ndarray
) -> None:
    for entry, i in enumerate(own):
        for k, j in enumerate(near[entry]):
            side = np.sign(dot(row(normals, i), row(normals, j)))
            twice = plus_scaled(row(normals, i), side, row(normals, j))
            rises[entry, k] = abs(dot(minus(row(points, j), row(points, i)), twice)) / 2


def estimate_noise(layer: Layer, given: np.ndarray | None) -> np.ndarray:
    """The standard deviation of each mean along its normal. `given` normals beat its plane's."""
    hoods, normals, masses = layer.hoods, layer.planes.normals, layer.means.masses
    probes = probe(hoods.tree, masses)
    probed, pooled = probes.noise, probes.pooled

    # Each probe lends its nearest points to the pairs' measure, which is the rougher of the two.
    near = hoods.rows[probes.rows, ::4]
    pairs = pair_scatter(hoods, normals, near.ravel()).reshape(len(near), -1)
    usual = np.sqrt(hoods.average(masses)[near[:, :1]])
    pairs, spacing = usual * pairs, usual * np.sqrt(hoods.areas[near])

    paired = pooled(pairs, 0.75) / _UPPER
    # Pairs read low as the noise nears the spacing: the nearest points lie at like heights.
    shortfall = np.maximum(1 - (paired / (_SATURATION * pooled(spacing))) ** 2, 0.01)
    noise = np.minimum(pooled(probed), _PAIR_MARGIN * paired / shortfall)
    if given is not None:
        # The nearest pair is the one that creases disturb least.
        closest = pair_scatter(hoods, given, near[:, 0])[:, 0] * usual[:, 0]
        noise = np.minimum(noise, _PAIR_MARGIN * np.median(closest))
    return hoods.average(noise[probes.nearest_to(hoods.tree.points)]) / np.sqrt(masses)
