"""The rules that make a valid kernel by a function of each sample."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surfrecon._support.arguments import Floats, floats
from surfrecon.errors import InputError
from surfrecon.kernels.algebra import Derived, multiply, operand, refuse_conditional
from surfrecon.kernels.base import Rows, name_of
from surfrecon.kernels.inputs import Samples, matching, vectors_or_objects
from surfrecon.kernels.profile import Term


class Rescaled(Derived):
    """f(x)k(x, x′)f(x′), for the f that `_factors` computes."""

    @abstractmethod
    def _factors(self, X: Samples) -> Floats: ...

    def _against(self, Y: Samples) -> Rows:
        rows, right = self.kernel._against(Y), self._factors(Y)
        return lambda X: rows(X) * (right if X is Y else self._factors(X))[:, None] * right

    def features(self, X: Any) -> Floats:
        return self.kernel.features(X) * self._factors(self.samples(X))[:, None]

    def _diagonal(self, X: Samples) -> Floats:
        factors = self._factors(X)
        return self.kernel.diag(X) * factors * factors


@dataclass(frozen=True, repr=False)
class Normalized(Rescaled):
    """k(x, x′)/√(k(x,x)k(x′,x′))."""

    def __post_init__(self) -> None:
        refuse_conditional(self.kernel, "a normalisation")

    def _factors(self, X: Samples) -> Floats:
        diagonal = self.kernel.diag(X)
        if (diagonal < 0).any():
            raise InputError(f"{self.kernel!r} has k(x, x) < 0, so it cannot be normalised")
        return np.divide(1.0, np.sqrt(diagonal), out=np.zeros(len(X)), where=diagonal > 0)

    def _terms(self, dim: int) -> list[Term] | None:
        terms = self.kernel._terms(dim)
        return terms and multiply([Term(self._factors(np.zeros((1, dim)))[0] ** 2, ())], terms)

    def __repr__(self) -> str:
        return f"{operand(self.kernel)}.normalized()"


@dataclass(frozen=True, repr=False)
class Weighted(Rescaled):
    """f(x)k(x, x′)f(x′), for a user's f."""

    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        refuse_conditional(self.kernel, "a weighting")

    def _factors(self, X: Samples) -> Floats:
        name = f"the result of {name_of(self.function)}"
        factors = floats(name, self.function(X))
        if factors.shape not in ((len(X),), (len(X), 1)):
            raise InputError(f"{name} has shape {factors.shape}, not one number for each sample")
        return factors.ravel()

    def __repr__(self) -> str:
        return f"{operand(self.kernel)}.weighted({name_of(self.function)})"


@dataclass(frozen=True, repr=False)
class Warped(Derived):
    """k(φ(x), φ(x′))."""

    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        # A constant tail is the same in x and in φ(x). Any other is not.
        if self.kernel.order > 1:
            refuse_conditional(self.kernel, "a warp")

    @property
    def support(self) -> float:
        return math.inf

    def samples(self, X: Any) -> Samples:
        return vectors_or_objects(X)

    def _against(self, Y: Samples) -> Rows:
        mapped = self._mapped(Y)
        rows = self.kernel._against(mapped)
        return lambda X: rows(mapped if X is Y else matching(self._mapped(X), mapped))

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
        return f"{operand(self.kernel)}.warped({name_of(self.function)})"
