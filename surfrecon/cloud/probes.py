"""Tell noise from shape at a few places, by restricted maximum likelihood."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.roughness import NEIGHBOURS
from surfrecon.kernels import Polyharmonic
from surfrecon.solvers.batched import solve_batch
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import spread_rows

_PROBE = 40  # points in a probe
# Noise variance over shape variance, from interpolation to a plane.
_RATIOS = np.geomspace(1e-6, 30, 12)
_PROBES = (250, 4000)  # at least and at most. In between, they cover the points once


class Probes(NamedTuple):
    """Arrays are in the order of `tree.points`."""

    tree: Tree
    rows: np.ndarray  # of the points that the probes are centred on
    noise: np.ndarray  # the standard deviation of a point of mass 1
    pools: np.ndarray  # the nearest probes

    def pooled(self, values: np.ndarray, share: float = 0.5) -> np.ndarray:
        """A quantile of (n,) or (n, k) values over each pool."""
        pools = np.sort(values[self.pools].reshape(len(self.pools), -1), axis=1)
        return pools[:, round(share * (pools.shape[1] - 1))]

    def nearest_to(self, places: np.ndarray) -> np.ndarray:
        """The number of the probe nearest to each place."""
        return nearest(self.tree, places, 1)[0][:, 0]


def rough_noise(tree: Tree, masses: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The noise around each place, from the fewest probes."""
    probes = probe(tree, masses, _PROBES[0])
    return probes.pooled(probes.noise)[probes.nearest_to(places)]


def probe(tree: Tree, masses: np.ndarray, most: int = _PROBES[1]) -> Probes:
    """Probes spread evenly among the points."""
    count = np.clip(len(masses) // _PROBE, _PROBES[0], most)
    rows = np.arange(len(masses))[spread_rows(len(masses), count)]
    centres = build_tree(tree.points[rows])
    pools = nearest(centres, centres.points, NEIGHBOURS)[0]
    return Probes(centres, rows[centres.order], _noise_at(tree, masses, centres.points), pools)


def _noise_at(tree: Tree, masses: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The standard deviation of a point of mass 1, around each place.

    Each probe fits a smooth height field over its plane, and splits the heights into shape and
    noise by restricted maximum likelihood.
    """
    rows, radii = nearest(tree, places, _PROBE)
    rows = rows[:, : rows.shape[1] // 8 * 8]
    normals = fit_planes(tree.points, rows).normals
    offsets = (tree.points[rows] - places[:, None]) / (radii[:, None, None] + 1e-300)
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
