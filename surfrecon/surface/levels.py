"""The levels of patches that make θ: a fine one from all samples, and coarser ones for gaps."""

import numpy as np

from surfrecon.cloud.samples import Samples, sorted_samples
from surfrecon.kernels import Kernel
from surfrecon.solvers.patches import Patches
from surfrecon.surface.constraints import Recipe
from surfrecon.surface.pilot import revised
from surfrecon.surface.regression import fit_patches

# Amplitudes of θ's departure from a plane, in patch radii: from a flat face to a crease.
ROUGHNESS = (0.02, 0.06, 0.15, 0.35)
_EXACT_NORMALS = Recipe(20, 20, 0.05, tangents=True)
_CALM = Recipe(40, 16, 0.2)
_NOISY = Recipe(104, 24, 0.2)
_NOISY_FROM = 0.1  # noise over spacing, above which flat parts gain from wider patches
_COARSE = Recipe(32, 16, 0.2)
_COARSE_ROUGHNESS = (0.3,)
_COARSE_NOISE = 0.035  # in spacings: detail that a coarse level's points are too few to hold
_THINNING = 4


def fit_fine(
    samples: Samples, kernel: Kernel, exact_normals: bool, doubtful: np.ndarray
) -> tuple[Samples, Patches]:
    """The finest level, and the samples as it saw them. `doubtful` is for `revised`."""
    if exact_normals:
        recipe = _EXACT_NORMALS
    else:
        samples = revised(samples, kernel, doubtful)
        noisy = np.median(samples.variances / samples.areas) > _NOISY_FROM**2
        recipe = _NOISY if noisy else _CALM
    return samples, fit_patches(samples, recipe, kernel, ROUGHNESS, "Fitting")


def fit_coarse(samples: Samples, kernel: Kernel) -> list[Patches]:
    """Levels on every fourth sample, every sixteenth and so on, until one patch holds them all."""
    levels = []
    while len(samples.areas) > _COARSE.points:
        samples = thinned(samples)
        levels.append(fit_patches(samples, _COARSE, kernel, _COARSE_ROUGHNESS, "Filling holes"))
    return levels


def thinned(samples: Samples) -> Samples:
    """Every fourth sample, standing for the area of four."""
    rows = slice(None, None, _THINNING)
    areas = samples.areas[rows] * _THINNING
    variances = np.maximum(samples.variances[rows], _COARSE_NOISE**2 * areas)
    return sorted_samples(samples.tree.points[rows], samples.normals[rows], areas, variances)
