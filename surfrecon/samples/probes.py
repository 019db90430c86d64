"""Tell noise from shape at a few places, by restricted maximum likelihood."""

import numpy as np

from surfrecon._support.parallel import map_blocks, together
from surfrecon.kernels import Polyharmonic
from surfrecon.samples.roughness import NEIGHBOURS
from surfrecon.solvers.batched import solve_batch
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import dots, plane_axes, spread_rows

# Noise variance over shape variance, from interpolation to a plane.
_RATIOS = np.geomspace(1e-6, 30, 12)
_PROBES = 1000  # which cost a few hundredths of a second
_PROBE = 2 * NEIGHBOURS  # points in each


def probe_noise(
    tree: Tree, masses: np.ndarray, places: np.ndarray, normals: np.ndarray | None = None
) -> np.ndarray:
    """The noise around each place: the median of the nearest probes, which are spread evenly.

    With the points' `normals`, a probe keeps to its own side of a thin wall.
    """
    probes = build_tree(tree.points[spread_rows(len(masses), _PROBES)])

    def measure(start: int, stop: int) -> np.ndarray:
        count = _PROBE if normals is None else 2 * _PROBE
        rows = nearest(tree, probes.points[start:stop], count)[0]
        if normals is not None:
            behind = dots(normals.take(rows, axis=0), normals[rows[:, :1]]) < 0
            rows = np.take_along_axis(rows, behind.argsort(kind="stable"), axis=1)[:, :_PROBE]
        return _noise_among(tree.points, masses, rows)

    noise, pools, closest = together(
        lambda: np.concatenate(map_blocks(measure, len(probes.points), 256)),
        lambda: nearest(probes, probes.points, NEIGHBOURS)[0],
        lambda: nearest(probes, places, 1)[0][:, 0],
    )
    return np.median(noise[pools], axis=1).take(closest)


def _noise_among(points: np.ndarray, masses: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The standard deviation of a point of mass 1, among each of the `rows`.

    Each probe fits a smooth height field over its plane, and splits the heights into shape and
    noise by restricted maximum likelihood.
    """
    rows = np.ascontiguousarray(rows[:, : rows.shape[1] // 8 * 8])
    normals, offsets = fit_planes(points, rows).normals, points.take(rows, axis=0)
    offsets -= offsets[:, :1]
    radii = np.sqrt(dots(offsets, offsets).max(axis=1))
    offsets /= radii[:, None, None] + 1e-300
    local = np.stack([*plane_axes(normals), normals], axis=1) @ offsets.mT
    usual = masses[rows].mean(axis=1)
    variances = usual[:, None] / masses[rows]
    free, ratios = rows.shape[1] - 3, np.broadcast_to(_RATIOS, (len(rows), len(_RATIOS)))
    fit = solve_batch(Polyharmonic(), local[:, :2], local[:, 2], variances, ratios, order=2)
    misfit = fit.misfit + 1e-300
    cost = free * np.log(misfit) + fit.log_determinant
    shares = np.exp((cost.min(axis=1, keepdims=True) - cost) / 2)
    logs = np.average(np.log(ratios * misfit / free), weights=shares, axis=1)
    return radii * np.sqrt(usual) * np.exp(logs / 2)
