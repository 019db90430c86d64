"""The rules that make valid kernels from valid kernels."""

import math
import numbers
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surfrecon.errors import InputError
from surfrecon.kernels.base import Kernel, name_of
from surfrecon.kernels.inputs import Floats, Samples, floats, number, vectors_or_objects
from surfrecon.kernels.memory import require_memory
from surfrecon.kernels.profile import Term


@dataclass(frozen=True, repr=False)
class Pair(Kernel):
    """Two kernels on the same samples."""

    left: Kernel
    right: Kernel

    @property
    def definite(self) -> bool:
        return self.left.definite and self.right.definite

    def samples(self, X: Any) -> Samples:
        return self.right.samples(self.left.samples(X))


class Sum(Pair):
    """k₁ + k₂."""

    @property
    def order(self) -> int:
        return max(self.left.order, self.right.order)

    @property
    def support(self) -> float:
        return max(self.left.support, self.right.support)

    def gram(self, X: Samples, Y: Samples) -> Floats:
        return self.left.gram(X, Y) + self.right.gram(X, Y)

    def features(self, X: Any) -> Floats:
        return np.hstack([self.left.features(X), self.right.features(X)])

    def _diagonal(self, X: Samples) -> Floats:
        return self.left.diag(X) + self.right.diag(X)

    def _terms(self, dim: int) -> list[Term] | None:
        left, right = self.left._terms(dim), self.right._terms(dim)
        return left + right if left and right else None

    def __repr__(self) -> str:
        return f"{self.left!r} + {_operand(self.right, Sum)}"


@dataclass(frozen=True, repr=False)
class Product(Pair):
    """k₁·k₂."""

    def __post_init__(self) -> None:
        for factor in (self.left, self.right):
            _refuse_conditional(factor, "a product")

    @property
    def support(self) -> float:
        return min(self.left.support, self.right.support)

    def gram(self, X: Samples, Y: Samples) -> Floats:
        return self.left.gram(X, Y) * self.right.gram(X, Y)

    def features(self, X: Any) -> Floats:
        return _outer(self.left.features(X), self.right.features(X))

    def _diagonal(self, X: Samples) -> Floats:
        return self.left.diag(X) * self.right.diag(X)

    def _terms(self, dim: int) -> list[Term] | None:
        left, right = self.left._terms(dim), self.right._terms(dim)
        return _multiply(left, right) if left and right else None

    def __repr__(self) -> str:
        return f"{_operand(self.left, Sum)} * {_operand(self.right)}"


@dataclass(frozen=True, repr=False)
class Derived(Kernel):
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

    _apply: Callable[..., Floats]

    def gram(self, X: Samples, Y: Samples) -> Floats:
        return self._apply(self.kernel.gram(X, Y))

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
        return terms and _multiply([Term(self.weight, ())], terms)

    def __repr__(self) -> str:
        return f"{self.weight} * {_operand(self.kernel)}"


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
            _refuse_conditional(self.kernel, "a power")

    @property
    def support(self) -> float:
        return math.inf if self.coefficients[0] else self.kernel.support

    def _apply(self, values: Floats) -> Floats:
        return np.polyval(self.coefficients[::-1], values)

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
            terms = _multiply(terms, base) + ([Term(coefficient, ())] if coefficient else [])
        return terms or [Term(0.0, ())]

    def __repr__(self) -> str:
        return f"{_operand(self.kernel)}.polynomial({list(self.coefficients)})"


@dataclass(frozen=True, repr=False)
class Exp(Elementwise):
    """exp(k)."""

    def __post_init__(self) -> None:
        _refuse_conditional(self.kernel, "an exponential")

    @property
    def support(self) -> float:
        return math.inf

    def _apply(self, values: Floats) -> Floats:
        return np.exp(values)

    def __repr__(self) -> str:
        return f"{_operand(self.kernel)}.exp()"


class Rescaled(Derived):
    """f(x)k(x, x′)f(x′), for the f that `_factors` computes."""

    _factors: Callable[..., Floats]

    def gram(self, X: Samples, Y: Samples) -> Floats:
        left = self._factors(X)
        return self.kernel.gram(X, Y) * left[:, None] * (left if Y is X else self._factors(Y))

    def features(self, X: Any) -> Floats:
        return self.kernel.features(X) * self._factors(self.samples(X))[:, None]

    def _diagonal(self, X: Samples) -> Floats:
        factors = self._factors(X)
        return self.kernel.diag(X) * factors * factors


@dataclass(frozen=True, repr=False)
class Normalized(Rescaled):
    """k(x, x′)/√(k(x,x)k(x′,x′))."""

    def __post_init__(self) -> None:
        _refuse_conditional(self.kernel, "a normalisation")

    def _factors(self, X: Samples) -> Floats:
        diagonal = self.kernel.diag(X)
        if (diagonal < 0).any():
            raise InputError(f"{self.kernel!r} has k(x, x) < 0, so it cannot be normalised")
        return np.divide(1.0, np.sqrt(diagonal), out=np.zeros(len(X)), where=diagonal > 0)

    def _terms(self, dim: int) -> list[Term] | None:
        terms = self.kernel._terms(dim)
        return terms and _multiply([Term(self._factors(np.zeros((1, dim)))[0] ** 2, ())], terms)

    def __repr__(self) -> str:
        return f"{_operand(self.kernel)}.normalized()"


@dataclass(frozen=True, repr=False)
class Weighted(Rescaled):
    """f(x)k(x, x′)f(x′), for a user's f."""

    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        _refuse_conditional(self.kernel, "a weighting")

    def _factors(self, X: Samples) -> Floats:
        name = f"the result of {name_of(self.function)}"
        factors = floats(name, self.function(X))
        if factors.shape not in ((len(X),), (len(X), 1)):
            raise InputError(f"{name} has shape {factors.shape}, not one number for each sample")
        return factors.ravel()

    def __repr__(self) -> str:
        return f"{_operand(self.kernel)}.weighted({name_of(self.function)})"


@dataclass(frozen=True, repr=False)
class Warped(Derived):
    """k(φ(x), φ(x′))."""

    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        # A constant tail is the same in x and in φ(x). Any other is not.
        if self.kernel.order > 1:
            _refuse_conditional(self.kernel, "a warp")

    @property
    def support(self) -> float:
        return math.inf

    def samples(self, X: Any) -> Samples:
        return vectors_or_objects(X)

    def gram(self, X: Samples, Y: Samples) -> Floats:
        return self.kernel(self._mapped(X), None if Y is X else self._mapped(Y))

    def features(self, X: Any) -> Floats:
        return self.kernel.features(self._mapped(self.samples(X)))

    def _diagonal(self, X: Samples) -> Floats:
        return self.kernel.diag(self._mapped(X))

    def _mapped(self, X: Samples) -> Samples:
        mapped = self.kernel.samples(self.function(X))
        if len(mapped) != len(X):
            raise InputError(f"{name_of(self.function)} made {len(mapped)} samples of {len(X)}")
        return mapped

    def __repr__(self) -> str:
        return f"{_operand(self.kernel)}.warped({name_of(self.function)})"


def _weight(value: Any) -> float:
    if isinstance(value, numbers.Real) and value < 0:
        raise InputError(f"a negative weight ({value}) would break positive definiteness")
    return number("a kernel's weight", value, zero=True)


def _refuse_conditional(kernel: Kernel, result: str) -> None:
    if kernel.order:
        raise InputError(
            f"{kernel!r} is only conditionally positive definite, so {result} of it is not a "
            "valid kernel. It can be scaled and added"
        )


def _operand(kernel: Kernel, loose: Any = (Pair, Scaled)) -> str:
    """Print `kernel`, in brackets if it is of a kind that binds too loosely for its place."""
    return f"({kernel!r})" if isinstance(kernel, loose) else repr(kernel)


def _outer(left: Floats, right: Floats) -> Floats:
    """Every product of a left feature and a right feature."""
    width = left.shape[1] * right.shape[1]
    require_memory(len(left), width, task="the feature map", instead="Use the Gram matrix")
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), width)


def _multiply(left: list[Term], right: list[Term]) -> list[Term]:
    """Expand a product of two sums, collecting equal terms."""
    weights: dict[Any, float] = defaultdict(float)
    for a in left:
        for b in right:
            factors = sorted(a.factors + b.factors, key=lambda f: (f[0].digest, f[1]))
            weights[tuple(factors)] += a.weight * b.weight
    return [Term(weight, factors) for factors, weight in weights.items()]
