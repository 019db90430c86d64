"""Fit patches to samples: many small ones through the batched solve, or one around everything."""

import math

import numpy as np

from surfrecon._support.memory import require_memory
from surfrecon._support.parallel import map_blocks
from surfrecon.errors import InputError
from surfrecon.kernels import Kernel
from surfrecon.samples.samples import Samples
from surfrecon.samples.sparse import MOST_SPARSE
from surfrecon.solvers.local import bending, fit_local, shared_noise
from surfrecon.solvers.patches import Patches, make_patches, tail_order
from surfrecon.solvers.tail import exponents, monomials
from surfrecon.spatial.neighbours import nearest, spread_points
from surfrecon.spatial.planes import planes_of
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots
from surfrecon.surface.constraints import RowLayout, build_constraints

_STILL = 1e-3  # a variance of normals, of 2°, that tells of no direction
_LAG = 0.3  # in patch radii, about the spacing: where kernels are scaled to bend alike
# θ's departure from a plane, in patch radii: on a flat face, on relief that is too fine to turn the
# normals, and on a thin limb, where they cancel.
_AMPLITUDES = (0.003, 0.08, 0.7)
MOST_EXACT = 5000


def fit_patches(
    samples: Samples,
    layout: RowLayout,
    kernel: Kernel,
    choices: int,
    stage: str | None = None,
) -> Patches:
    """Cover the samples with patches, each of which weighs so many `choices` of amplitude."""
    tree, layout = samples.tree, layout.within(len(samples.areas))
    core = math.ceil(layout.core * layout.points)
    centres = build_tree(tree.points[spread_points(tree, core)])
    count, bases = len(centres.points), layout.bases
    radii, amplitudes = np.empty((2, count))
    sites = np.empty((count, 3, len(bases)), np.float32)
    noise = np.full((count, len(bases)), np.inf, np.float32)
    weights = np.empty((count, len(bases) + len(exponents(3, tail_order(kernel)))))
    stretches = np.empty((count, 3), np.float32)
    # Stretched sites would leave a tail of higher degree too ill-conditioned for the solve.
    stretched = tail_order(kernel) == 2
    variance = _prior_variance(kernel)

    def fit(start: int, stop: int) -> None:
        part = slice(start, stop)
        members, radii[part] = nearest(tree, centres.points[part], layout.points)
        constraints = build_constraints(samples, members, centres.points[part], radii[part], layout)
        normals = samples.normals.take(members, axis=0)
        tried = _amplitudes(constraints.sites[:, :, : layout.points], normals, choices)
        stretches[part] = along = _stretches(normals) * stretched
        constraints.sites[:] -= along[:, :, None] * (along[:, None] @ constraints.sites)
        fits = fit_local(
            kernel,
            *constraints,
            1 / (variance * tried**2),
            order=tail_order(kernel),
            known_noise=True,
            unshrunk=True,
            bases=bases,
        )
        weights[part], amplitudes[part] = fits.weights, fits.amplitudes
        sites[part] = constraints.sites
        noise[part, : layout.rows] = constraints.noise[:, : layout.rows] / amplitudes[part, None]

    map_blocks(fit, count, 8 * max(1, 3000 // len(bases)), stage)
    return make_patches(
        centres, layout.support, radii, sites, weights, bases, noise, amplitudes, stretches
    )


def fit_exact(samples: Samples, kernel: Kernel, exact: bool) -> Patches:
    """The textbook fit: one dense solve with a value and an off-surface row for every sample.

    Few samples whose normals are `exact` get rows along the surface too.
    """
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
    along = exact and count <= MOST_SPARSE
    layout = RowLayout(count, count, 0.02 if exact else 0.1, along, spacing / 15)
    constraints = build_constraints(
        samples, np.arange(count, dtype=np.int32)[None], centre, radius, layout
    )
    used = slice(layout.rows)
    sites = constraints.sites[0].T[used].astype(np.float64)
    gram, tail = kernel(sites), monomials(sites, tail_order(kernel))
    shared = shared_noise(constraints.noise[0, used], layout.bases[used])
    best = -np.inf
    amplitudes = np.geomspace(_AMPLITUDES[0], _AMPLITUDES[-1], 5) * spacing / _LAG
    for choice in _prior_variance(kernel, spacing) * amplitudes**2:
        fit = solve_ridge(choice * gram, shared, constraints.targets[0, used], tail=tail)
        if (likelihood := fit.log_marginal_likelihood()) > best:
            padding = np.zeros(len(layout.bases) - layout.rows)
            weights = np.concatenate([choice * fit.weights, padding, fit.tail_weights])
            best, amplitude = likelihood, np.array([choice])
    noise = np.full(constraints.noise.shape, np.inf, np.float32)
    noise[:, used] = constraints.noise[:, used] / amplitude
    return make_patches(
        build_tree(centre),
        np.inf,
        radius,
        constraints.sites,
        weights[None],
        layout.bases,
        noise,
        amplitude,
        np.zeros((1, 3), np.float32),
    )


def _stretches(normals: np.ndarray) -> np.ndarray:
    """For each patch's (k, 3) normals, its stretch: along the way that they turn least.

    Along a crease or a limb, the kernel can reach further, and so average more noise away.
    """
    axes, spreads = planes_of(normals.mT @ normals / normals.shape[1])
    # The normals' variances go as the squared curvatures, and the best reach about as their root.
    ratios = ((spreads[:, 1] ** 2 + _STILL) / (spreads[:, 0] ** 2 + _STILL)) ** 0.3
    return (axes * np.sqrt(1 - 1 / ratios)[:, None]).astype(np.float32)


def _amplitudes(sites: np.ndarray, normals: np.ndarray, count: int) -> np.ndarray:
    """For each patch's (3, k) sites and (k, 3) normals, `count` amplitudes, the largest first.

    Were θ free to bend where the normals do not turn, it would wrap two misaligned views in a fold.
    Were it held flat where they turn steadily, it would shrink what is round.
    """
    flat, relief, limb = _AMPLITUDES
    # Sums along short axes are many times faster as products.
    shares = np.full(normals.shape[1], 1 / normals.shape[1])
    means = shares @ normals
    most = np.interp(1 - dots(means, means), (0, 1), (relief, limb))
    sites = sites.astype(np.float64)
    sites -= (sites @ shares)[..., None]
    curvatures = np.einsum("pdd->p", sites @ normals) / np.einsum("pdk,pdk->p", sites, sites)
    # In the unit ball, a cap departs from its best plane by a quarter of its curvature. A prior
    # only that wide still shrinks a noisy ball, so the least one is a little wider.
    least = np.clip(np.abs(curvatures) / 3, flat, relief / 2)
    return most[:, None] * (least / most)[:, None] ** np.linspace(0, 1, count)


def _prior_variance(kernel: Kernel, lag: float = _LAG) -> float:
    """The prior variance under which the kernel bends at `lag` as r³ does at _LAG."""
    step = lag * np.array([[0.6, 0.64, 0.48]])  # along no axis
    if not (bend := bending(kernel, np.zeros((1, 3)), step, tail_order(kernel))[0]):
        raise InputError(f"the kernel {kernel!r} cannot bend a surface: it is flat or not definite")
    return float(8 * _LAG**3 / bend)
