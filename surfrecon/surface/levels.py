"""The levels of patches that make θ: a fine one from all samples, and coarser ones for gaps."""

import numpy as np

from surfrecon.cloud.samples import Samples
from surfrecon.kernels import Kernel
from surfrecon.solvers.patches import Patches
from surfrecon.surface.constraints import RowLayout
from surfrecon.surface.regression import AMPLITUDES, fit_patches
from surfrecon.surface.reweighting import reweighted

_EXACT = RowLayout(20, 20, 0.02, tangents=True)  # exact normals say more than further points do
_FINE = RowLayout(56, 16, 0.2)
COARSE = RowLayout(32, 16, 0.2)
_COARSE_NOISE = 0.035  # in spacings: detail that a coarse level's samples are too few to hold
THINNING = 4  # so that each level's patches are twice as wide as the last's
# In spacings: the least noise, which keeps close samples from clashing, and what each unit of
# `smooth` above 1 adds, for the sake of scans that have no noise to multiply.
_ADDED_NOISE = (1e-3, 0.05)


def with_smoothing(samples: Samples, smooth: float) -> Samples:
    """The samples with the noise that the fit is to assume."""
    added = (_ADDED_NOISE[0] + _ADDED_NOISE[1] * max(smooth - 1, 0)) * np.sqrt(samples.areas)
    return samples._replace(variances=(smooth * np.sqrt(samples.variances) + added) ** 2)


def fit_fine(samples: Samples, kernel: Kernel, precision: float) -> tuple[Samples, Patches]:
    """The finest level, and the samples as it saw them. `precision` is that of their normals."""
    if precision >= 0.5:
        return samples, fit_patches(samples, _EXACT, kernel, AMPLITUDES[1::2], "Fitting")
    samples = reweighted(samples, kernel)
    return samples, fit_patches(samples, _FINE, kernel, AMPLITUDES, "Fitting")


def fit_coarse(samples: Samples, kernel: Kernel) -> Patches:
    """One level on thinned samples."""
    return fit_patches(samples, COARSE, kernel, AMPLITUDES[-1:], "Filling holes")


def thinned(samples: Samples) -> Samples:
    """Every fourth sample, standing for the area of four."""
    samples = samples.select(slice(None, None, THINNING))
    areas = samples.areas * THINNING
    variances = np.maximum(samples.variances, _COARSE_NOISE**2 * areas)
    return samples._replace(areas=areas, variances=variances)
