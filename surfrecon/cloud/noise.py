"""How far the points scatter about their surface."""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.layer import Layer
from surfrecon.kernels import Polyharmonic
from surfrecon.solvers.batched import solve_batch
from surfrecon.spatial.neighbours import Neighbourhoods, nearest
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.triples import dot, minus, plus_scaled, row
from surfrecon.spatial.vectors import spread_rows

PROBE = 40  # points in a probe
# Noise variance over shape variance, from interpolation to a plane.
_RATIOS = np.geomspace(1e-6, 30, 12)
_MOST_PROBES = 4000
_POOL = 25  # probes whose median gives the noise at one place
_TOLERANCE = 1.5  # how far a place's estimate may stray from the cloud's before it is believed
_HALF_NORMAL = 0.6745  # the median of |z|
# Where two views overlap, half of the pairs lie within one view, so the upper quartile is read.
_UPPER = 1.1503 / _HALF_NORMAL
_SATURATION = 0.65  # in spacings: what pairs read on a plane under unbounded noise
_PAIR_MARGIN = 1.2


def probe_noise(tree: Tree, masses: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The standard deviation of a point of mass 1, around each place.

    Each probe fits a smooth height field over its plane, and splits the heights into shape and
    noise by restricted maximum likelihood.
    """
    rows, radii = nearest(tree, places, PROBE)
    rows = rows[:, : rows.shape[1] // 8 * 8]
    normals = fit_planes(tree.points, rows).normals
    offsets = (tree.points[rows] - places[:, None]) / radii[:, None, None]
    across = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    local = np.stack([across, np.cross(normals, across), normals], axis=1) @ offsets.mT
    usual = masses[rows].mean(axis=1)
    variances = usual[:, None] / masses[rows]
    free, kernel = rows.shape[1] - 3, Polyharmonic()

    def estimate(start: int, stop: int) -> np.ndarray:
        sites, heights = local[start:stop, :2], local[start:stop, 2]
        ratios = np.broadcast_to(_RATIOS, (stop - start, len(_RATIOS)))
        fit = solve_batch(kernel, sites, heights, variances[start:stop], ratios, order=2)
        misfit = fit.misfit + 1e-300
        cost = free * np.log(misfit) + fit.log_determinant
        shares = np.exp((cost.min(axis=1, keepdims=True) - cost) / 2)
        return np.exp(np.average(np.log(ratios * misfit / free), weights=shares, axis=1) / 2)

    return radii * np.sqrt(usual) * np.concatenate(map_blocks(estimate, len(places), 256))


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
    points = hoods.tree.points
    rows = spread_rows(len(points), min(max(len(points) // PROBE, 250), _MOST_PROBES))
    probes = build_tree(points[rows])
    around = nearest(probes, probes.points, _POOL)[0]

    def pooled(values: np.ndarray, share: float = 0.5) -> np.ndarray:
        pools = np.sort(values[around].reshape(len(around), -1), axis=1)
        return pools[:, round(share * (pools.shape[1] - 1))]

    # Each probe lends its nearest points to the pairs' measure, which is the rougher of the two.
    near = hoods.rows[rows][probes.order, ::4]
    pairs = pair_scatter(hoods, normals, near.ravel()).reshape(len(near), -1)
    usual = np.sqrt(hoods.average(masses)[near[:, :1]])
    pairs, spacing = usual * pairs, usual * np.sqrt(hoods.areas[near])

    def bounded(probed: np.ndarray, paired: np.ndarray, spacing: np.ndarray) -> np.ndarray:
        # Pairs read low as the noise nears the spacing: the nearest points lie at like heights.
        shortfall = np.maximum(1 - (paired / (_SATURATION * spacing)) ** 2, 0.01)
        return np.minimum(probed, _PAIR_MARGIN * paired / shortfall)

    probed = probe_noise(hoods.tree, masses, probes.points)
    overall = bounded(np.median(probed), np.quantile(pairs, 0.75) / _UPPER, np.median(spacing))
    local = bounded(pooled(probed), pooled(pairs, 0.75) / _UPPER, pooled(spacing))
    noise = np.clip(overall, local / _TOLERANCE, local * _TOLERANCE)
    if given is not None:
        # The nearest pair is the one that creases disturb least.
        closest = pair_scatter(hoods, given, near[:, 0])[:, 0] * usual[:, 0]
        noise = np.minimum(noise, _PAIR_MARGIN * np.median(closest))
    return hoods.average(noise[nearest(probes, points, 1)[0][:, 0]]) / np.sqrt(masses)
