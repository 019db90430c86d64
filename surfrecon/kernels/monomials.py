"""Monomials: the features of a polynomial kernel, and the tail of a conditionally definite one."""

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from surfrecon._support.arguments import Floats
from surfrecon.kernels.inputs import Samples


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


def tail_like(reference: Samples, X: Samples, order: int) -> Floats:
    """Return the monomials of `X`, in coordinates that put `reference` in the unit cube.

    They span the same polynomials as `monomials`, and stay independent far from the origin.
    A constant needs no coordinates, so up to order 1 the samples may be any objects.
    """
    if order <= 1:
        return np.ones((len(X), order))
    low, high = reference.min(axis=0), reference.max(axis=0)
    return monomials((X - (low + high) / 2) / np.where(high > low, (high - low) / 2, 1.0), order)
