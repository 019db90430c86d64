"""Fit patches to samples: many small ones through the batched solve, or one around everything."""

import numpy as np

from surfrecon._support.memory import require_memory
from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.samples import Samples
from surfrecon.errors import InputError
from surfrecon.kernels import Kernel
from surfrecon.solvers.batched import solve_batch
from surfrecon.solvers.patches import Patches, make_patches, shared_noise, tail_order
from surfrecon.solvers.tail import exponents, monomials
from surfrecon.spatial.neighbours import nearest, spread_points
from surfrecon.spatial.tree import build_tree
from surfrecon.surface.constraints import Constraints, Recipe, build_constraints

SUPPORT = 0.9  # of a patch's radius: at its very edge a fit extrapolates
_CORE = 0.4  # every point is among this share of some patch's nearest points
_LAG = 0.3  # in patch radii, about the spacing: where kernels are scaled to bend alike
MOST_EXACT = 5000


def fit_patches(
    samples: Samples,
    recipe: Recipe,
    kernel: Kernel,
    roughness: tuple[float, ...],
    stage: str | None = None,
    wanted: np.ndarray | None = None,
) -> Patches:
    """Cover the samples, or a `wanted` mask of them, with patches.

    Each patch weighs the `roughness` values by their likelihood.
    """
    tree, recipe = samples.tree, recipe.within(len(samples.areas))
    centres = build_tree(tree.points[spread_points(tree, round(_CORE * recipe.points), wanted)])
    count, bases = len(centres.points), recipe.bases
    radii, amplitudes = np.empty((2, count))
    sites = np.empty((count, 3, len(bases)), np.float32)
    noise = np.full((count, len(bases)), np.inf, np.float32)
    weights = np.empty((count, len(bases) + len(exponents(3, tail_order(kernel)))))
    choices = _amplitudes(kernel, roughness)

    def fit(start: int, stop: int) -> None:
        part = slice(start, stop)
        members, radii[part] = nearest(tree, centres.points[part], recipe.points)
        told = build_constraints(samples, members, centres.points[part], radii[part], recipe)
        weights[part], amplitudes[part] = _solve(told, recipe, kernel, choices)
        sites[part] = told.sites
        noise[part, : recipe.rows] = told.noise[:, : recipe.rows] / amplitudes[part, None]

    map_blocks(fit, count, 8 * max(1, 125_000 // len(bases) ** 2), stage)
    return make_patches(centres, SUPPORT, radii, sites, weights, bases, noise, amplitudes)


def fit_exact(samples: Samples, kernel: Kernel, roughness: tuple[float, ...]) -> Patches:
    """The textbook fit: one dense solve with a value and an off-surface row for every sample."""
    from surfrecon.solvers.ridge import solve_ridge

    points, count = samples.tree.points, len(samples.areas)
    if count > MOST_EXACT:
        raise InputError(
            f"method='exact' takes at most {MOST_EXACT:,} points, not {count:,}, since its cost is "
            "cubic. Use method='patches'"
        )
    require_memory(2 * count, 2 * count, copies=5, task="method='exact'", instead="Use 'patches'")
    centre = points.mean(axis=0, keepdims=True)
    radius = np.linalg.norm(points - centre, axis=1).max(keepdims=True)
    spacing = float(np.sqrt(np.median(samples.areas)) / radius[0])
    recipe = Recipe(count, count, 0.1, step=spacing / 15)
    told = build_constraints(
        samples, np.arange(count, dtype=np.int32)[None], centre, radius, recipe
    )
    used = slice(recipe.rows)
    sites = told.sites[0].T[used].astype(np.float64)
    gram, tail = kernel(sites), monomials(sites, tail_order(kernel))
    shared = shared_noise(told.noise[0, used], recipe.bases[used])
    best = -np.inf
    for choice in _amplitudes(kernel, roughness, spacing) * (spacing / _LAG) ** 2:
        fit = solve_ridge(choice * gram, shared, told.targets[0, used], tail=tail)
        if (likelihood := fit.log_marginal_likelihood()) > best:
            padding = np.zeros(len(recipe.bases) - recipe.rows)
            weights = np.concatenate([choice * fit.weights, padding, fit.tail_weights])
            best, amplitude = likelihood, np.array([choice])
    noise = np.full(told.noise.shape, np.inf, np.float32)
    noise[:, used] = told.noise[:, used] / amplitude
    return make_patches(
        build_tree(centre),
        np.inf,
        radius,
        told.sites,
        weights[None],
        recipe.bases,
        noise,
        amplitude,
    )


def _amplitudes(kernel: Kernel, roughness: tuple[float, ...], lag: float = _LAG) -> np.ndarray:
    """Prior variances under which the kernel bends at `lag` as roughness²·r³ does at _LAG."""
    order = tail_order(kernel)
    difference = np.diff(np.eye(order + 1), order)[:, 0]  # blind to the tail
    gram = kernel(lag * np.outer(np.arange(order + 1) - order / 2, [0.6, 0.64, 0.48]))
    bend = difference @ gram @ difference
    if not bend > 1e-13 * np.abs(gram).max():
        raise InputError(f"the kernel {kernel!r} cannot bend a surface: it is flat or not definite")
    return np.square(roughness) * 8 * _LAG**3 / bend


def _solve(
    told: Constraints, recipe: Recipe, kernel: Kernel, amplitudes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each patch's weights and amplitude: their means over `amplitudes`, by marginal likelihood."""
    factors = np.broadcast_to(1 / amplitudes, (len(told.sites), len(amplitudes)))
    fits = solve_batch(kernel, *told, factors, order=tail_order(kernel), bases=recipe.bases)
    rows = len(recipe.bases)
    free = rows - (fits.weights.shape[2] - rows)
    cost = fits.misfit * factors + fits.log_determinant + free * np.log(amplitudes)
    if not np.isfinite(cost).all():
        raise InputError(
            f"the kernel {kernel!r} is not positive definite on these points; "
            "surfrecon.kernels.check_kernel shows where it fails"
        )
    shares = np.exp((cost.min(axis=1, keepdims=True) - cost) / 2)
    shares /= shares.sum(axis=1, keepdims=True)
    return np.einsum("pf,pfr->pr", shares, fits.weights), np.exp(shares @ np.log(amplitudes))
