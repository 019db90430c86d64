"""Kernels that are functions of the inner product of two vectors."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surfrecon._support.arguments import Floats, floats, number, whole
from surfrecon._support.memory import require_memory
from surfrecon.errors import InputError
from surfrecon.kernels.base import Prepared, Rows
from surfrecon.kernels.inputs import Samples
from surfrecon.kernels.monomials import exponents, monomials


class DotProduct(Prepared):
    """k(x, x′) = g(⟨Tx, Tx′⟩), for a linear map T."""

    @abstractmethod
    def _map(self, X: Samples) -> Floats: ...

    @abstractmethod
    def _apply(self, products: Floats) -> Floats: ...

    def _against(self, Y: Samples) -> Rows:
        mapped = self._map(Y)
        return lambda X: self._apply((mapped if X is Y else self._map(X)) @ mapped.T)

    def _diagonal(self, X: Samples) -> Floats:
        mapped = self._map(X)
        return self._apply(np.einsum("ij,ij->i", mapped, mapped))


@dataclass(frozen=True)
class Linear(DotProduct):
    """xᵀx′, or xᵀAx′ for a symmetric positive semi-definite `matrix` A."""

    matrix: Any = None

    def __post_init__(self) -> None:
        if self.matrix is None:
            return
        A = floats("matrix", self.matrix)
        if A.ndim != 2 or not A.size or len(A) != A.shape[1]:
            raise InputError(f"matrix must be square, but has shape {A.shape}")
        rounding = 1e-10 * np.abs(A).max()
        if np.abs(A - A.T).max() > rounding:
            raise InputError("matrix must be symmetric")
        if (least := np.linalg.eigvalsh(A)[0]) < -rounding:
            raise InputError(f"matrix must be positive semi-definite, but has eigenvalue {least:g}")
        self._store(matrix=tuple(map(tuple, A.tolist())))

    def features(self, X: Any) -> Floats:
        return self._map(self.samples(X)).copy()

    @cached_property
    def _root(self) -> Floats:
        # Balanced first, or features of very different sizes would lose the small eigenvalues.
        A = np.array(self.matrix)
        sizes = np.sqrt(np.where(np.diag(A) > 0, np.diag(A), 1.0))
        values, vectors = np.linalg.eigh(A / sizes / sizes[:, None])
        return sizes[:, None] * (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T

    def _map(self, X: Samples) -> Floats:
        if self.matrix is None:
            return X
        if X.shape[1] != (size := len(self.matrix)):
            raise InputError(f"X has {X.shape[1]} features, but the matrix is {size} × {size}")
        return X @ self._root

    def _apply(self, products: Floats) -> Floats:
        return products

    def __repr__(self) -> str:
        return "Linear()" if self.matrix is None else f"Linear(matrix={self.matrix})"


@dataclass(frozen=True)
class Polynomial(DotProduct):
    """(⟨x, x′⟩/scale² + offset)^degree.

    >>> Polynomial(degree=2, offset=0).features([[1.0, 3.0]]).round(3).tolist()
    [[1.0, 4.243, 9.0]]
    """

    degree: int = 2
    offset: float = 1.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        self._store(
            degree=whole("degree", self.degree),
            offset=number("offset", self.offset, zero=True),
            scale=number("scale", self.scale),
        )

    def features(self, X: Any) -> Floats:
        X = self._map(self.samples(X))
        width = math.comb(X.shape[1] + self.degree, self.degree)
        # The table of exponents has a row per feature too.
        require_memory(
            len(X) + X.shape[1], width, copies=2, task="the feature map", instead="Use k(X)"
        )
        powers = exponents(X.shape[1], self.degree + 1)
        rest = self.degree - powers.sum(axis=1)
        # The multinomial theorem, with the offset as one more coordinate.
        factorials = np.cumprod([1.0, *range(1, self.degree + 1)])
        counts = factorials[-1] / (factorials[powers].prod(axis=1) * factorials[rest])
        weights = counts * self.offset**rest
        return (monomials(X, self.degree + 1) * np.sqrt(weights))[:, weights > 0]

    def _map(self, X: Samples) -> Floats:
        return X / self.scale

    def _apply(self, products: Floats) -> Floats:
        base = products + self.offset
        # Repeated squaring: NumPy's power calls the C library's for each entry.
        result = base
        for bit in f"{self.degree:b}"[1:]:
            result = result * result * base if bit == "1" else result * result
        return result


@dataclass(frozen=True)
class ExponentialDot(DotProduct):
    """exp(⟨x, x′⟩/scale²). Normalised, it is `Gaussian(scale)`."""

    scale: float = 1.0

    def __post_init__(self) -> None:
        self._store(scale=number("scale", self.scale))

    def _map(self, X: Samples) -> Floats:
        return X / self.scale

    def _apply(self, products: Floats) -> Floats:
        return np.exp(products)
