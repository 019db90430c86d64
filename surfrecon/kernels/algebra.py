"""The rules that make valid kernels from valid kernels."""

import math
import numbers
from abc import abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from surfrecon._support.arguments import Floats, number
from surfrecon._support.memory import require_memory
from surfrecon.errors import InputError
from surfrecon.kernels.base import Kernel, Prepared, Rows
from surfrecon.kernels.inputs import Samples
from surfrecon.kernels.profile import Term


@dataclass(frozen=True, repr=False)
class Pair(Prepared):
    """Two kernels on the same samples."""

    left: Kernel
    right: Kernel
    _join: ClassVar[np.ufunc]

    @property
    def definite(self) -> bool:
        return self.left.definite and self.right.definite

    def samples(self, X: Any) -> Samples:
        return self.right.samples(self.left.samples(X))

    def _against(self, Y: Samples) -> Rows:
        left, right = self.left._against(Y), self.right._against(Y)
        return lambda X: self._join(left(X), right(X))

    def _diagonal(self, X: Samples) -> Floats:
        return self._join(self.left.diag(X), self.right.diag(X))


class Sum(Pair):
    """k₁ + k₂."""

    _join = np.add

    @property
    def order(self) -> int:
        return max(self.left.order, self.right.order)

    @property
    def support(self) -> float:
        return max(self.left.support, self.right.support)

    def features(self, X: Any) -> Floats:
        return np.hstack([self.left.features(X), self.right.features(X)])

    def _terms(self, dim: int) -> list[Term] | None:
        left, right = self.left._terms(dim), self.right._terms(dim)
        return left + right if left and right else None

    def __repr__(self) -> str:
        return f"{self.left!r} + {operand(self.right, Sum)}"


@dataclass(frozen=True, repr=False)
class Product(Pair):
    """k₁·k₂."""

    _join = np.multiply

    def __post_init__(self) -> None:
        for factor in (self.left, self.right):
            refuse_conditional(factor, "a product")

    @property
    def support(self) -> float:
        return min(self.left.support, self.right.support)

    def features(self, X: Any) -> Floats:
        return _outer(self.left.features(X), self.right.features(X))

    def _terms(self, dim: int) -> list[Term] | None:
        left, right = self.left._terms(dim), self.right._terms(dim)
        return multiply(left, right) if left and right else None

    def __repr__(self) -> str:
        return f"{operand(self.left, Sum)} * {operand(self.right)}"


@dataclass(frozen=True, repr=False)
class Derived(Prepared):
    """A kernel made from one other, whose facts it keeps unless it says otherwise."""

    kernel: Kernel

    @property
    def order(self) -> int:
        return self.kernel.order

    @property
    def support(self) -> float:
        return self.kernel.support

    @property
    def definite(self) -> bool:
        return self.kernel.definite

    def samples(self, X: Any) -> Samples:
        return self.kernel.samples(X)


class Elementwise(Derived):
    """A function of the other kernel's value."""

    @abstractmethod
    def _apply(self, values: Floats) -> Floats: ...

    def _against(self, Y: Samples) -> Rows:
        rows = self.kernel._against(Y)
        return lambda X: self._apply(rows(X))

    def _diagonal(self, X: Samples) -> Floats:
        return self._apply(self.kernel.diag(X))


@dataclass(frozen=True, repr=False)
class Scaled(Elementwise):
    """c·k."""

    weight: float

    def __post_init__(self) -> None:
        self._store(weight=_weight(self.weight))

    def _apply(self, values: Floats) -> Floats:
        return self.weight * values

    def features(self, X: Any) -> Floats:
        return math.sqrt(self.weight) * self.kernel.features(X)

    def _terms(self, dim: int) -> list[Term] | None:
        terms = self.kernel._terms(dim)
        return terms and multiply([Term(self.weight, ())], terms)

    def __repr__(self) -> str:
        return f"{self.weight} * {operand(self.kernel)}"


@dataclass(frozen=True, repr=False)
class Series(Elementwise):
    """c₀ + c₁k + c₂k² + …"""

    coefficients: tuple[float, ...]

    def __post_init__(self) -> None:
        given = self.coefficients if np.iterable(self.coefficients) else ()
        self._store(coefficients=tuple(map(_weight, given)))
        if not self.coefficients:
            raise InputError("a polynomial takes a list of coefficients, the constant first")
        if any(self.coefficients[2:]):
            refuse_conditional(self.kernel, "a power")

    @property
    def support(self) -> float:
        return math.inf if self.coefficients[0] else self.kernel.support

    def _apply(self, values: Floats) -> Floats:
        return np.asarray(np.polyval(self.coefficients[::-1], values), np.float64)

    def features(self, X: Any) -> Floats:
        base = self.kernel.features(X)
        power = np.ones((len(base), 1))
        blocks = [power[:, :0]]
        for degree, coefficient in enumerate(self.coefficients):
            power = _outer(power, base) if degree else power
            if coefficient:
                blocks.append(math.sqrt(coefficient) * power)
        return np.hstack(blocks)

    def _terms(self, dim: int) -> list[Term] | None:
        if (base := self.kernel._terms(dim)) is None:
            return None
        terms: list[Term] = []
        for coefficient in reversed(self.coefficients):
            terms = multiply(terms, base) + ([Term(coefficient, ())] if coefficient else [])
        return terms or [Term(0.0, ())]

    def __repr__(self) -> str:
        return f"{operand(self.kernel)}.polynomial({list(self.coefficients)})"


@dataclass(frozen=True, repr=False)
class Exp(Elementwise):
    """exp(k)."""

    def __post_init__(self) -> None:
        refuse_conditional(self.kernel, "an exponential")

    @property
    def support(self) -> float:
        return math.inf

    def _apply(self, values: Floats) -> Floats:
        return np.exp(values)

    def __repr__(self) -> str:
        return f"{operand(self.kernel)}.exp()"


def _weight(value: Any) -> float:
    if isinstance(value, numbers.Real) and value < 0:
        raise InputError(f"a negative weight ({value}) would break positive definiteness")
    return number("a kernel's weight", value, zero=True)


def refuse_conditional(kernel: Kernel, result: str) -> None:
    if kernel.order:
        raise InputError(
            f"{kernel!r} is only conditionally positive definite, so {result} of it is not a "
            "valid kernel. It can be scaled and added"
        )


def operand(kernel: Kernel, loose: Any = (Pair, Scaled)) -> str:
    """Print `kernel`, in brackets if it is of a kind that binds too loosely for its place."""
    return f"({kernel!r})" if isinstance(kernel, loose) else repr(kernel)


def _outer(left: Floats, right: Floats) -> Floats:
    """Every product of a left feature and a right feature."""
    width = left.shape[1] * right.shape[1]
    require_memory(len(left), width, task="the feature map", instead="Use the Gram matrix")
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), width)


def multiply(left: list[Term], right: list[Term]) -> list[Term]:
    """Expand a product of two sums, collecting equal terms."""
    weights: dict[Any, float] = defaultdict(float)
    for a in left:
        for b in right:
            factors = sorted(a.factors + b.factors, key=lambda f: (f.profile.digest, *f[1:]))
            weights[tuple(factors)] += a.weight * b.weight
    return [Term(weight, factors) for factors, weight in weights.items()]
