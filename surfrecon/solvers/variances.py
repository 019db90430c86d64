"""The posterior variances of the local fits of `local.py`.

With the system S = [[K + cΛ, P], [Pᵀ, 0]] and s = [k(x); p(x)], the variance at x is
k(x, x) − sᵀS⁻¹s. Gaussian elimination of [S | s] gives that as a sum over the pivots.
"""

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.lanes import WIDTH, load, splat, store
from surfrecon._support.parallel import map_blocks
from surfrecon.kernels import Kernel
from surfrecon.kernels.program import apply_profile
from surfrecon.solvers.tail import monomials

_ABSENT = 1e30  # stands for infinite noise
_JITTER = 1e-12  # of the kernel's size: keeps repeated sites, or sites on a line, solvable
# Adding p(x)·p(y) to the kernel changes no variance. This multiple of it makes a conditionally
# definite K definite, as in `batched.py`, so that elimination needs no choice of pivots.
_LIFT = 150.0
_LONGEST = 128  # queries of one elimination
_ENTRIES = 1 << 17  # of the matrices of one task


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
    variances, rows = np.array(kernel.diag(queries) if len(queries) else [], float), sites.shape[2]
    tail_sites = sites if tail_sites is None else tail_sites
    tail_queries = queries if tail_queries is None else tail_queries
    bases, runs = np.full(rows, -1) if bases is None else bases.astype(np.int64), _runs(patches)

    def solve(start: int, stop: int) -> None:
        entries = runs[start:stop]
        own = patches[entries[:, 0]]
        places, tails = (
            np.concatenate([at[own], asked[entries].mT], axis=2, dtype=np.float64)
            for at, asked in ((sites, queries), (tail_sites, tail_queries))
        )
        gram = gram_blocks(kernel, places[..., :rows], places)
        tails = monomials(tails.mT.reshape(-1, tails.shape[1]), order)
        tails = np.ascontiguousarray(tails.reshape(len(own), gram.shape[2], -1).mT)
        size, explained = rows + tails.shape[1], np.empty(entries.shape)
        matrix = np.zeros((size, -(-size // WIDTH) * WIDTH + entries.shape[1]))
        _explain(
            gram, tails, np.minimum(noise[own], _ABSENT, dtype=float), bases, matrix, explained
        )
        variances[entries] -= explained

    map_blocks(solve, len(runs), max(1, _ENTRIES // (rows * (rows + runs.shape[1]))))
    return np.maximum(variances, 0.0)


def gram_blocks(kernel: Kernel, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Each patch's Gram matrix, between (patches, dimensions, n) and (patches, dimensions, m)."""
    if (program := kernel.program(X.shape[1])) is None:
        return np.array([kernel(x.T, y.T) for x, y in zip(X, Y, strict=True)])
    radii = np.zeros((len(program.metrics), len(X), X.shape[2], Y.shape[2]))
    for own, metric in zip(radii, program.metrics, strict=True):
        starts, ends = (np.multiply(each, metric[:, None], order="C") for each in (X, Y))
        _distances(starts, ends, own)
    gram = np.empty(radii.shape[1:])
    apply_profile(program, radii.ravel(), gram.ravel(), np.empty(2 * gram.size))
    return gram


def _runs(labels: np.ndarray) -> np.ndarray:
    """Indices of `labels`, in rows that each hold one label, filled up by repeats."""
    by_label = np.argsort(labels, kind="stable")
    firsts = np.flatnonzero(np.diff(labels[by_label], prepend=-1))
    counts = np.diff(firsts, append=len(labels))
    length = min(int(1.5 * len(labels) / max(len(firsts), 1)) // WIDTH * WIDTH + WIDTH, _LONGEST)
    starts = np.flatnonzero((np.arange(len(labels)) - firsts.repeat(counts)) % length == 0)
    lasts = (firsts + counts - 1).repeat(counts)[starts]
    return by_label[np.minimum(starts[:, None] + np.arange(length), lasts[:, None])]


@uncounted
def _distances(X: np.ndarray, Y: np.ndarray, radii: np.ndarray) -> None:
    """`radii` starts at zero."""
    for patch in range(len(X)):
        for i in range(X.shape[2]):
            for axis in range(X.shape[1]):
                x = X[patch, axis, i]
                for j in range(Y.shape[2]):
                    radii[patch, i, j] += (Y[patch, axis, j] - x) ** 2
            for j in range(Y.shape[2]):
                radii[patch, i, j] = np.sqrt(radii[patch, i, j])


@uncounted
def _explain(
    gram: np.ndarray,
    tails: np.ndarray,
    noise: np.ndarray,
    bases: np.ndarray,
    matrix: np.ndarray,
    explained: np.ndarray,
) -> None:
    """sᵀS⁻¹s. The columns of `gram` and `tails` are a run's sites, and then its queries."""
    (size, width), rows, count = matrix.shape, len(bases), explained.shape[1]
    for run in range(len(gram)):
        lift, jitter = _assemble(gram[run], tails[run], bases, matrix)
        for i in range(size):
            matrix[i, i] += noise[run, i] + jitter if i < rows else -(_JITTER**2) / jitter
        for query in range(count):
            explained[run, query] = 0.0
            for term in range(size - rows):
                explained[run, query] -= lift * tails[run, term, rows + query] ** 2
        for pivot in range(size):
            inverse = 1 / matrix[pivot, pivot]
            # S is symmetric, so its upper triangle is enough.
            for i in range(pivot + 1, size):
                _add_row(matrix, i, -matrix[pivot, i] * inverse, pivot, i // WIDTH * WIDTH)
            for query in range(count):
                explained[run, query] += matrix[pivot, width - count + query] ** 2 * inverse


@inner
def _assemble(
    gram: np.ndarray, tails: np.ndarray, bases: np.ndarray, matrix: np.ndarray
) -> tuple[float, float]:
    """Fill in [S | s] without its noise. Returns the lift, and the jitter for the diagonal."""
    (size, width), (rows, columns) = matrix.shape, gram.shape
    squares, spread = 1e-300, 0.0
    for i in range(size):
        source = gram[i] if i < rows else tails[i - rows]
        for j in range(rows):
            matrix[i, j] = source[j]
        for j in range(rows, width - columns + rows):
            matrix[i, j] = 0.0
        for j in range(rows, columns):
            matrix[i, width - columns + j] = source[j]
        own = 0.0
        for j in range(rows):
            own += source[j] ** 2
        squares, spread = squares + own * (i < rows), spread + own * (i > rows)
    lift = _LIFT * np.sqrt(squares / 2) / (spread + 1e-3 if size > rows + 1 else rows)
    for i in range(rows):
        for term in range(rows, size):
            _add_row(matrix, i, lift * tails[term - rows, i], term, 0)
        for term in range(rows, size):
            matrix[i, term] = tails[term - rows, i]
    # A row that steps from a base observes a difference, whose noise is its own alone.
    for i in range(rows):
        if bases[i] >= 0:
            _add_row(matrix, i, -1.0, bases[i], 0)
            for j in range(rows):
                matrix[j, i] -= matrix[j, bases[i]]
    return lift, _JITTER * np.sqrt(squares) / rows


@inner
def _add_row(matrix: np.ndarray, target: int, factor: float, source: int, first: int) -> None:
    width, scale = matrix.shape[1], splat(factor)
    for j in range(first, width, WIDTH):
        at = target * width + j
        store(matrix, at, load(matrix, at) + scale * load(matrix, source * width + j))
