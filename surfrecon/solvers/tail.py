"""The polynomial tail that a conditionally definite kernel needs."""

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from surfrecon.kernels.inputs import Floats


def exponents(dim: int, order: int) -> NDArray[np.int64]:
    """Return the (m, dim) exponents of the monomials of degree < `order`, lowest degree first."""
    rows = [
        [factors.count(axis) for axis in range(dim)]
        for degree in range(order)
        for factors in combinations_with_replacement(range(dim), degree)
    ]
    return np.array(rows, dtype=np.int64).reshape(len(rows), dim)


def monomials(X: Floats, order: int) -> Floats:
    """Return the (n, m) values of those monomials at the rows of `X`."""
    powers = exponents(X.shape[1], order)
    values = np.empty((len(X), len(powers)))
    for column, power in enumerate(powers):
        values[:, column] = np.prod(X[:, power > 0] ** power[power > 0], axis=1)
    return values
