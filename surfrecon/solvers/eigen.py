"""The leading eigenpairs of a dense symmetric matrix."""

import numpy as np
from scipy import linalg

from surfrecon._support.arguments import Floats
from surfrecon._support.chance import generator

_SPARE = 3  # vectors of a block beyond those that are wanted: they hasten the last of these
_MOST = 1 / 6  # of the matrix's size: a larger basis saves no time
_RESIDUAL = 1e-12  # of the largest eigenvalue


def leading_eigenpairs(A: Floats, count: int) -> tuple[Floats, Floats]:
    """Return up to `count` of the largest eigenvalues, descending, and their vectors as columns."""
    size = len(A)
    count = min(count, size)
    values, vectors = _by_lanczos(A, count) or linalg.eigh(
        A, subset_by_index=(size - count, size - 1), check_finite=False
    )
    if len(values) < count:
        # LAPACK's search by index can come back short from a cluster of equal eigenvalues.
        values, vectors = linalg.eigh(A, check_finite=False)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    vectors *= signs(vectors)
    return values, vectors


def _by_lanczos(A: Floats, count: int) -> tuple[Floats, Floats] | None:
    """The leading pairs, ascending, in quadratic time. None if they do not converge soon.

    The Krylov space grows by a block of vectors at a time. From one vector alone it would hold
    only one of several equal eigenvalues, as separate clusters give.
    """
    width, most = count + _SPARE, int(_MOST * len(A))
    if most < 10 * width:
        return None
    basis, images = np.empty((2, most, len(A)))
    block, projected = generator("Krylov").normal(size=(width, len(A))), np.zeros((most, most))
    for stop in range(width, most + 1, width):
        known, new = basis[: stop - width], slice(stop - width, stop)
        for _ in range(2):  # Once leaves rounding errors along the known vectors.
            block = np.linalg.qr((block - block @ known.T @ known).T)[0].T
        if np.abs(block @ known.T).max(initial=0) > _RESIDUAL:  # Nothing new was left in it.
            return None
        basis[new], images[new] = block, (block := block @ A)
        projected[new, :stop] = block @ basis[:stop].T
        values, turns = np.linalg.eigh(projected[:stop, :stop])
        size, values, turns = np.abs(values).max(), values[-count:], turns[:, -count:].T
        vectors = turns @ basis[:stop]
        residuals = turns @ images[:stop] - values[:, None] * vectors
        if np.linalg.norm(residuals, axis=1).max() <= _RESIDUAL * size:
            return values, vectors.T
    return None


def signs(columns: Floats) -> Floats:
    """Return the sign of each column's largest entry, which fixes a direction's arbitrary sign."""
    sizes = np.abs(columns)
    # Symmetric data ties two entries. The first then decides, so that rounding does not.
    first = (sizes >= (1 - 1e-8) * sizes.max(axis=0)).argmax(axis=0)
    return np.where(columns[first, np.arange(columns.shape[1])] < 0, -1.0, 1.0)
