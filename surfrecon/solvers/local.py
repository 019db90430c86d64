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
from surfrecon.kernels.program import apply_profile
from surfrecon.solvers.batched import solve_batch
from surfrecon.solvers.tail import monomials

_ABSENT = 1e30  # stands for infinite noise, which a solve cannot take
_JITTER = 1e-12  # of the kernel's size: keeps repeated sites, or sites on a line, solvable
_LEAST_KEPT = 1e-6  # of the targets, by a fit: less would be rounding
_ENTRIES = 1 << 18  # of the matrices that are solved at once for their variances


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
    gram = _blocks(kernel, line, line)
    bend = gram @ difference @ difference
    return np.where(bend > 1e-13 * np.abs(gram).max(axis=(1, 2)), bend, 0.0)


def posterior_variances(
    kernel: Kernel,
    sites: np.ndarray,
    noise: np.ndarray,
    patches: np.ndarray,
    queries: np.ndarray,
    *,
    order: int,
    bases: np.ndarray | None = None,
    tail_sites: np.ndarray | None = None,
    tail_queries: np.ndarray | None = None,
) -> np.ndarray:
    """The variance of f/√s at each query, by the patch that `patches` names. `noise` is c·Λ.

    Factorisations are too large to keep, so this solves again, for a run of queries at a time.
    """
    variances, rows = np.empty(len(queries)), sites.shape[2]
    tail_sites = sites if tail_sites is None else tail_sites
    tail_queries = queries if tail_queries is None else tail_queries
    runs = _runs(patches, rows)
    step = max(1, _ENTRIES // rows**2)
    for entries in (runs[start : start + step] for start in range(0, len(runs), step)):
        own = patches[entries[:, 0]]
        places = sites[own].astype(np.float64)
        gram, tail = _blocks(kernel, places, places), _tails(tail_sites[own], order)
        size = np.abs(gram).max(axis=(1, 2), keepdims=True) + 1e-300
        gram += shared_noise(noise[own], bases) + _JITTER * size * np.eye(rows)
        corner = -_JITTER / size * np.eye(tail.shape[1])
        system = np.block([[gram, tail.mT], [tail, corner]])
        cross = _blocks(kernel, places, queries[entries].mT)
        sides = np.concatenate([cross, _tails(tail_queries[entries].mT, order)], axis=1)
        explained = np.einsum("prq,prq->pq", sides, np.linalg.solve(system, sides))
        variances[entries] = (
            kernel.diag(queries[entries.ravel()]).reshape(entries.shape) - explained
        )
    return np.maximum(variances, 0.0)


def shared_noise(noise: np.ndarray, bases: np.ndarray | None) -> np.ndarray:
    """The full Λ of (..., rows) noise: a row that steps from a base has the base's noise too."""
    noise = np.minimum(noise, _ABSENT, dtype=np.float64)
    rows = np.arange(noise.shape[-1])
    sources = rows if bases is None else np.where(bases < 0, rows, bases)
    matrix = (sources[:, None] == sources) * noise[..., None, sources]
    matrix[..., rows, rows] += np.where(sources == rows, 0, noise)
    return matrix


def _runs(labels: np.ndarray, longest: int) -> np.ndarray:
    """Indices of `labels`, in rows that each hold one label, filled up by repeats."""
    by_label = np.argsort(labels, kind="stable")
    _, firsts, counts = np.unique(labels[by_label], return_index=True, return_counts=True)
    length = min(counts.max(initial=1), longest)
    starts = np.flatnonzero((np.arange(len(labels)) - firsts.repeat(counts)) % length == 0)
    lasts = (firsts + counts - 1).repeat(counts)[starts]
    return by_label[np.minimum(starts[:, None] + np.arange(length), lasts[:, None])]


def _blocks(kernel: Kernel, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Each patch's Gram matrix, between (patches, dimensions, n) and (patches, dimensions, m)."""
    if (program := kernel.program(X.shape[1])) is None:
        return np.array([kernel(x.T, y.T) for x, y in zip(X, Y, strict=True)])
    squares = np.zeros((len(program.metrics), len(X), X.shape[2], Y.shape[2]))
    for total, metric in zip(squares, program.metrics, strict=True):
        for axis, multiplier in enumerate(metric):
            total += ((X[:, axis, :, None] - Y[:, axis, None]) * multiplier) ** 2
    gram = np.empty(squares.shape[1:])
    apply_profile(program, np.sqrt(squares).ravel(), gram.ravel(), np.empty(2 * gram.size))
    return gram


def _tails(sites: np.ndarray, order: int) -> np.ndarray:
    """Each patch's Pᵀ: (patches, terms, n)."""
    count, dimensions, rows = sites.shape
    flat = sites.mT.reshape(-1, dimensions).astype(np.float64)
    return monomials(flat, order).reshape(count, rows, -1).mT
