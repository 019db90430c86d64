"""The levels of patches that make θ: a fine one from all samples, and coarser ones for gaps."""

import numpy as np

from surfrecon.kernels import Kernel
from surfrecon.samples.samples import Samples
from surfrecon.solvers.patches import Patches
from surfrecon.surface.constraints import RowLayout
from surfrecon.surface.regression import fit_patches

# Exact normals say more than further points do. Those of planes say only where the outside is.
_EXACT = RowLayout(20, 20, 0.02, tangents=True, core=0.4)
_FINE = RowLayout(56, 16, 1.0, core=0.62, support=0.97)
_PILOT = RowLayout(32, 8, 1.0, core=0.62, support=0.97)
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


def fit_fine(samples: Samples, kernel: Kernel, exact: bool) -> Patches:
    """The finest level, for normals that are `exact` or not."""
    if exact:
        return fit_patches(samples, _EXACT, kernel, 2, "Fitting")
    return fit_patches(samples, _FINE, kernel, 3, "Fitting")


def fit_pilot(samples: Samples, kernel: Kernel) -> Patches:
    """A quick finest level, against which the points are judged."""
    return fit_patches(with_smoothing(samples, 1.0), _PILOT, kernel, 2, "Weighing points")


def fit_coarse(samples: Samples, kernel: Kernel) -> Patches:
    """One level on thinned samples."""
    return fit_patches(samples, COARSE, kernel, 1, "Filling holes")


def thinned(samples: Samples) -> Samples:
    """Every fourth sample, standing for the area of four."""
    samples = samples.select(slice(None, None, THINNING))
    areas = samples.areas * THINNING
    variances = np.maximum(samples.variances, _COARSE_NOISE**2 * areas)
    return samples._replace(areas=areas, variances=variances)
