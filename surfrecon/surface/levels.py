"""The levels of patches that make θ: a fine one from all samples, and coarser ones for gaps."""

import numpy as np

from surfrecon._parallel import map_blocks
from surfrecon.cloud.samples import Samples, sorted_samples
from surfrecon.cloud.vectors import dots, unit
from surfrecon.kernels import Kernel
from surfrecon.surface.constraints import Recipe
from surfrecon.surface.patches import Patches, find_overlaps, local_values
from surfrecon.surface.regression import fit_patches

# Amplitudes of θ's departure from a plane, in patch radii: from a flat face to a crease.
ROUGHNESS = (0.02, 0.06, 0.15, 0.35)
_TYPICAL = (0.1,)  # stiff enough not to follow the stray points at the edge of a view
# Zeros alone are best explained by θ = 0 everywhere, so the slopes must be many and firm.
_PILOT = Recipe(32, 8, 0.1)
_EXACT_NORMALS = Recipe(20, 20, 0.05, tangents=True)
_CALM = Recipe(40, 16, 0.2)
_NOISY = Recipe(104, 24, 0.2)
_NOISY_FROM = 0.1  # noise over spacing, above which flat parts gain from wider patches
_COARSE = Recipe(32, 16, 0.2)
_COARSE_ROUGHNESS = (0.3,)
_COARSE_NOISE = 0.035  # in spacings: detail that a coarse level's points are too few to hold
_THINNING = 4
_STRAY = 3.5  # residuals beyond this many standard deviations lose weight
_POOR = 2.25  # a patch's mean squared residual, in variances, that chance does not explain
_MOST_DOUBT = 10.0  # on a poor patch's variances: more would flatten detail that the pilot missed


def fit_fine(samples: Samples, kernel: Kernel, exact_normals: bool) -> tuple[Samples, Patches]:
    """The finest level, and the samples as it saw them."""
    if exact_normals:
        recipe = _EXACT_NORMALS
    else:
        samples = _revised(samples, kernel)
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


def _revised(samples: Samples, kernel: Kernel) -> Samples:
    """Take the normals from a pilot fit, and trust less the points that it cannot explain.

    A plane through the neighbours blurs creases and fails on thin parts. The pilot's gradient
    follows the positions there, and needs of the first normals only that most be roughly right.
    """
    pilot = fit_patches(samples, _PILOT, kernel, _TYPICAL, "Refining normals")
    points, step = samples.tree.points, 1e-3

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
    misfits = values**2 / (np.maximum(squares, 0.1) * samples.variances)
    # A point can fit by chance among others that do not, so each is also judged by its patches.
    by_patch = _means(patches, misfits.clip(max=100)[rows], weights, len(pilot.radii))
    around = _means(rows, by_patch[patches], weights, len(points))
    doubts = np.maximum(
        (misfits / _STRAY**2).clip(1, 100) ** 2, ((around / _POOR) ** 3).clip(max=_MOST_DOUBT)
    )
    return samples._replace(
        normals=np.where(squares[:, None] > 0, unit(gradients), samples.normals),
        variances=samples.variances * doubts,
    )


def _means(labels: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(labels, weights * values, count) / (
        np.bincount(labels, weights, count) + 1e-300
    )
