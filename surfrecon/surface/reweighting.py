"""Robust reweighting: a sample loses its say where a first, stiff fit cannot explain it."""

import numpy as np

from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.samples import Samples
from surfrecon.kernels import Kernel
from surfrecon.solvers.patches import find_overlaps, local_values, weighted_means
from surfrecon.surface.constraints import RowLayout
from surfrecon.surface.regression import AMPLITUDES, fit_patches

# Zeros alone are best explained by θ = 0 everywhere, so the slopes must be firm.
_STIFF = RowLayout(32, 8, 0.1, core=0.6)
_STRAY = 3.5  # residuals beyond this many standard deviations lose weight
_POOR = 2.25  # a patch's mean squared residual, in variances, that chance does not explain
_MOST_DOUBT = 10.0  # on a poor patch's variances: more would flatten detail that the fit missed


def reweighted(samples: Samples, kernel: Kernel) -> Samples:
    """The samples, with larger variances for those that fit badly or lie among others that do."""
    points = samples.tree.points
    # One middling amplitude, which does not follow the stray points at the edge of a view.
    stiff = fit_patches(samples, _STIFF, kernel, AMPLITUDES[2:3], "Weighing points")

    def measure(start: int, stop: int) -> tuple[np.ndarray, ...]:
        found = find_overlaps(stiff, points[start:stop])
        residuals = found.mean(local_values(stiff, kernel, found), stop - start)[0]
        return residuals, start + found.queries, found.patches, found.weights

    measured = map_blocks(measure, len(points), 4096)
    residuals, rows, patches, weights = map(np.concatenate, zip(*measured, strict=True))
    misfits = residuals**2 / samples.variances
    # A sample can fit by chance among others that do not, so each is also judged by its patches.
    by_patch = weighted_means(patches, misfits.clip(max=100)[rows], weights, len(stiff.radii))[0]
    around = weighted_means(rows, by_patch[patches], weights, len(points))[0]
    alone = (misfits / _STRAY**2).clip(1, 100) ** 2
    doubt = np.maximum(alone, ((around / _POOR) ** 3).clip(max=_MOST_DOUBT))
    return samples._replace(variances=doubt * samples.variances)
