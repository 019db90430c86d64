"""Robust reweighting: a sample loses its say where a first, stiff fit cannot explain it."""

import numpy as np

from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.samples import Samples
from surfrecon.kernels import Kernel
from surfrecon.solvers.patches import find_overlaps, local_values, weighted_means
from surfrecon.spatial.vectors import dots, unit
from surfrecon.surface.constraints import RowLayout
from surfrecon.surface.regression import AMPLITUDES, fit_patches

# Zeros alone are best explained by θ = 0 everywhere, so the slopes must be firm.
_STIFF = RowLayout(32, 8, 0.1)
_STRAY = 3.5  # residuals beyond this many standard deviations lose weight
_POOR = 2.25  # a patch's mean squared residual, in variances, that chance does not explain
_MOST_DOUBT = 10.0  # on a poor patch's variances: more would flatten detail that the fit missed


def reweighted(samples: Samples, kernel: Kernel) -> Samples:
    """The samples, with larger variances for those that fit badly or lie among others that do.

    Their normals become the fit's gradient, which errs less than a plane on creases and thin parts.
    """
    points = samples.tree.points
    # One middling amplitude, which does not follow the stray points at the edge of a view.
    stiff = fit_patches(samples, _STIFF, kernel, AMPLITUDES[2:3], "Weighing points")

    def measure(start: int, stop: int) -> tuple[np.ndarray, ...]:
        found = find_overlaps(stiff, points[start:stop])
        values = local_values(stiff, kernel, found)
        lengths = _STIFF.step * stiff.radii[found.patches]
        columns = [values] + [
            (local_values(stiff, kernel, found._replace(places=found.places + move)) - values)
            / lengths
            for move in _STIFF.step * np.eye(3)
        ]
        means = np.column_stack([found.mean(column, stop - start)[0] for column in columns])
        return means[:, 0], means[:, 1:], start + found.queries, found.patches, found.weights

    measured = map_blocks(measure, len(points), 4096)
    values, gradients, rows, patches, weights = map(np.concatenate, zip(*measured, strict=True))
    # Points that disagree flatten θ, which would make their residuals look small.
    squares = dots(gradients, gradients)
    misfits = values**2 / (np.maximum(squares, 0.1) * samples.variances)
    # A sample can fit by chance among others that do not, so each is also judged by its patches.
    by_patch = weighted_means(patches, misfits.clip(max=100)[rows], weights, len(stiff.radii))[0]
    around = weighted_means(rows, by_patch[patches], weights, len(points))[0]
    alone = (misfits / _STRAY**2).clip(1, 100) ** 2
    doubt = np.maximum(alone, ((around / _POOR) ** 3).clip(max=_MOST_DOUBT))
    normals = np.where(squares[:, None] > 0, unit(gradients), samples.normals)
    return samples._replace(normals=normals, variances=doubt * samples.variances)
