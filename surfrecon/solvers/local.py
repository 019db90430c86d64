"""Local kernel regression (kriging) in any dimension: what each patch infers from its own points.

A patch models its targets as t = f + e, where f has covariance s·K and e has s·c·Λ. The amplitude
s and the factor c are unknown. The patch tries several c, and averages the fits by their restricted
marginal likelihood, so that the data decide how much to smooth, place by place.

Arrays are shaped as in `batched.py`. A row with infinite noise is absent.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.errors import InputError
from surfrecon.kernels import Kernel
from surfrecon.solvers.batched import solve_batch
from surfrecon.solvers.variances import gram_blocks

_ABSENT = 1e30  # stands for infinite noise, which a solve cannot take
_LEAST_KEPT = 1e-6  # of the targets, by a fit: less would be rounding


class LocalFits(NamedTuple):
    """For each patch, the mean of its fits, weighted by their likelihood."""

    weights: np.ndarray  # (patches, rows + tail)
    amplitudes: np.ndarray  # s, as a geometric mean
    factors: np.ndarray  # c, as a geometric mean
    cost: np.ndarray  # −2 log likelihood, which compares models of the same targets and tail


def merge_repeats(X: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct rows of X, the mean of the targets at each, and their count.

    Otherwise a patch might hold nothing but copies of one sample.
    """
    # Sorting along one slanted direction brings equal rows together, and is quick.
    order = np.argsort(sum(np.exp(1 / k) * column for k, column in enumerate(X.T, 1)))
    X, first = X.take(order, axis=0), np.zeros(len(X), bool)
    for column in X.T:
        first[1:] |= column[1:] != column[:-1]
    first[0] = True
    starts = np.flatnonzero(first)
    counts = np.diff(starts, append=len(X))
    sums = np.add.reduceat(targets.take(order, axis=0), starts)
    return X.take(starts, axis=0), (sums.T / counts).T, counts


def fit_local(
    kernel: Kernel,
    sites: np.ndarray,
    targets: np.ndarray,
    noise: np.ndarray,
    factors: np.ndarray,
    *,
    order: int,
    known_noise: bool = False,
    unshrunk: bool = False,
    bases: np.ndarray | None = None,
    tail_sites: np.ndarray | None = None,
) -> LocalFits:
    """Fit each patch with each of the `factors` c, (factors,) or (patches, factors), and average.

    With `known_noise`, Λ is the true variance, so that s = 1/c. Otherwise s is estimated too.
    Regression shrinks f towards 0, and most where the targets are hard to meet. A fit that is
    `unshrunk` is conditioned on meeting them on average, so that f = 0 explains nothing. That needs
    `known_noise` and `bases`. The tail has a constant at least.
    """
    factors = np.broadcast_to(factors, (len(sites), factors.shape[-1]))
    absent = np.count_nonzero(noise == np.inf, axis=1)[:, None]
    # The tail's constant takes the targets' level, which would cost the solve its digits.
    levels = targets[:, :1] if bases is None else np.zeros((1, 1))
    fits = solve_batch(
        kernel, sites, targets - levels, np.minimum(noise, _ABSENT), factors,
        order=order, bases=bases, tail_sites=tail_sites,
    )  # fmt: skip
    rows = sites.shape[2]
    free = np.maximum(rows - absent - (fits.weights.shape[2] - rows), 1)
    amplitudes = 1 / factors if known_noise else fits.misfit / free + 1e-300
    cost = fits.misfit / amplitudes + fits.log_determinant + free * np.log(amplitudes)
    cost -= absent * np.log(factors)
    if unshrunk:
        # The share of the targets that each fit keeps. Conditioning divides the fit by that.
        whole = np.sum(targets**2 / noise, axis=1, keepdims=True)
        kept = np.maximum(1 - factors * fits.misfit / whole, _LEAST_KEPT)
        cost += whole * (1 - kept) ** 2 / kept + np.log(kept)
        fits.weights[:] /= kept[..., None]
    if not np.isfinite(cost).all():
        raise InputError(
            f"the kernel {kernel!r} is not positive definite on these points; "
            "surfrecon.kernels.check_kernel shows where it fails"
        )
    least = cost.min(axis=1)
    shares = np.exp((least[:, None] - cost) / 2)
    total = shares.sum(axis=1)
    shares /= total[:, None]
    amplitudes, factors = (np.exp((shares * np.log(v)).sum(axis=1)) for v in (amplitudes, factors))
    weights = np.einsum("pf,pfr->pr", shares, fits.weights)
    weights[:, rows] += levels[:, 0]
    return LocalFits(weights, amplitudes, factors, least - 2 * np.log(total))


def bending(kernel: Kernel, centres: np.ndarray, steps: np.ndarray, order: int) -> np.ndarray:
    """The prior variance of f's finite difference of this `order`, to which the tail is blind.

    It measures any kernel's size at one scale. `centres` and `steps` are (patches, dimensions).
    The result is 0 where rounding swamps it.
    """
    difference = np.diff(np.eye(order + 1), order)[:, 0]
    line = centres[:, :, None] + steps[:, :, None] * (np.arange(order + 1) - order / 2)
    gram = gram_blocks(kernel, line, line)
    bend = gram @ difference @ difference
    return np.where(bend > 1e-13 * np.abs(gram).max(axis=(1, 2)), bend, 0.0)


def shared_noise(noise: np.ndarray, bases: np.ndarray | None) -> np.ndarray:
    """The full Λ of (..., rows) noise: a row that steps from a base has the base's noise too."""
    noise = np.minimum(noise, _ABSENT, dtype=np.float64)
    rows = np.arange(noise.shape[-1])
    sources = rows if bases is None else np.where(bases < 0, rows, bases)
    matrix = (sources[:, None] == sources) * noise[..., None, sources]
    matrix[..., rows, rows] += np.where(sources == rows, 0, noise)
    return matrix
