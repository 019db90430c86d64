"""Robust reweighting: a first, stiff fit corrects the normals, and finds whom to trust less."""

import numpy as np

from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.samples import Samples
from surfrecon.kernels import Kernel
from surfrecon.solvers.patches import find_overlaps, local_values, weighted_means
from surfrecon.spatial.vectors import dots, unit
from surfrecon.surface.constraints import RowLayout
from surfrecon.surface.regression import fit_patches

_TYPICAL = (0.1,)  # stiff enough not to follow the stray points at the edge of a view
# Zeros alone are best explained by θ = 0 everywhere, so the slopes must be firm.
_PILOT = RowLayout(32, 8, 0.1)
_STRAY = 3.5  # residuals beyond this many standard deviations lose weight
_POOR = 2.25  # a patch's mean squared residual, in variances, that chance does not explain
_MOST_DOUBT = 10.0  # on a poor patch's variances: more would flatten detail that the pilot missed


def revised(samples: Samples, kernel: Kernel) -> Samples:
    """Take the normals from a pilot fit, and trust less the points that it cannot explain.

    A plane through the neighbours blurs creases and fails on thin parts. The pilot's gradient
    follows the positions there, and needs of the first normals only that most be roughly right.
    """
    points, step = samples.tree.points, 1e-3
    pilot = fit_patches(samples, _PILOT, kernel, _TYPICAL, "Refining normals")
    normals, variances = samples.normals, samples.variances

    def measure(start: int, stop: int) -> tuple[np.ndarray, ...]:
        found = find_overlaps(pilot, points[start:stop])
        values = local_values(pilot, kernel, found)
        lengths = step * pilot.radii[found.patches]
        columns = [values] + [
            (local_values(pilot, kernel, found._replace(places=found.places + move)) - values)
            / lengths
            for move in step * np.eye(3)
        ]
        means = np.column_stack([found.mean(column, stop - start)[0] for column in columns])
        return means[:, 0], means[:, 1:], start + found.queries, found.patches, found.weights

    measured = map_blocks(measure, len(points), 4096)
    values, gradients, rows, patches, weights = map(np.concatenate, zip(*measured, strict=True))
    squares = dots(gradients, gradients)
    misfits = values**2 / (np.maximum(squares, 0.1) * variances)
    # A point can fit by chance among others that do not, so each is also judged by its patches.
    by_patch = weighted_means(patches, misfits.clip(max=100)[rows], weights, len(pilot.radii))[0]
    around = weighted_means(rows, by_patch[patches], weights, len(points))[0]
    variances = variances * np.maximum(
        (misfits / _STRAY**2).clip(1, 100) ** 2, ((around / _POOR) ** 3).clip(max=_MOST_DOUBT)
    )
    normals = np.where(squares[:, None] > 0, unit(gradients), normals)
    return samples._replace(normals=normals, variances=variances)
