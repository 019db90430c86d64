"""The leading eigenpairs of a dense symmetric matrix."""

import numpy as np
from scipy import linalg

from surfrecon._support.arguments import Floats


def leading_eigenpairs(A: Floats, count: int) -> tuple[Floats, Floats]:
    """Return up to `count` of the largest eigenvalues, descending, and their vectors as columns."""
    size = len(A)
    count = min(count, size)
    values, vectors = linalg.eigh(A, subset_by_index=(size - count, size - 1), check_finite=False)
    if len(values) < count:
        # LAPACK's search by index can come back short from a cluster of equal eigenvalues.
        values, vectors = linalg.eigh(A, check_finite=False)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    vectors *= signs(vectors)
    return values, vectors


def signs(columns: Floats) -> Floats:
    """Return the sign of each column's largest entry, which fixes a direction's arbitrary sign."""
    sizes = np.abs(columns)
    # Symmetric data ties two entries. The first then decides, so that rounding does not.
    first = (sizes >= (1 - 1e-8) * sizes.max(axis=0)).argmax(axis=0)
    return np.where(columns[first, np.arange(columns.shape[1])] < 0, -1.0, 1.0)
