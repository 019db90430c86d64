"""Kernels that are functions of the distance between two vectors."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, update_wrapper
from typing import Any, overload

import numpy as np

from surfrecon._support.arguments import Floats, number, whole
from surfrecon.errors import InputError
from surfrecon.kernels.base import Kernel, Prepared, Rows
from surfrecon.kernels.inputs import Samples
from surfrecon.kernels.profile import Formula, Profile, Term, freeze, plain_function


class Radial(Prepared):
    """k(x, x′) = profile(‖x − x′‖/scale)."""

    scale: float

    def __post_init__(self) -> None:
        self._store(scale=number("scale", self.scale))

    @abstractmethod
    def _profile(self, dim: int) -> Profile: ...

    @property
    def support(self) -> float:
        return self.scale * self._profile(3).support

    def _against(self, Y: Samples) -> Rows:
        from surfrecon.kernels.program import assemble
        from surfrecon.kernels.rows import panels_of, radial_gram

        program, panels = assemble(self._terms(Y.shape[1])), panels_of(Y)
        return lambda X: radial_gram(program, X, panels, len(Y))

    def _diagonal(self, X: Samples) -> Floats:
        origin = np.zeros((1, X.shape[1]))
        return np.full(len(X), self.gram(origin, origin)[0, 0])

    def _terms(self, dim: int) -> list[Term]:
        return [Term(1.0, ((self._profile(dim), self.scale),))]


@dataclass(frozen=True)
class Custom(Radial):
    """A radial kernel made by `radial`."""

    profile: Profile = field(repr=False)
    tail_order: int = field(repr=False)
    is_definite: bool = field(repr=False)
    scale: float

    @property
    def order(self) -> int:
        return self.tail_order

    @property
    def definite(self) -> bool:
        return self.is_definite

    def _profile(self, dim: int) -> Profile:
        return self.profile

    def __repr__(self) -> str:
        return f"{self.profile.formula.__name__}(scale={self.scale})"


class Family:
    """What `radial` makes of a formula: call it with a scale to get the kernel."""

    def __init__(self, formula: Formula, support: float, order: int, definite: bool) -> None:
        self._formula, self._support = plain_function(formula), support
        self._order, self._definite = order, definite
        update_wrapper(self, self._formula, ("__module__", "__name__", "__doc__"), ())

    def __call__(self, scale: float = 1.0) -> Kernel:
        return Custom(freeze(self._formula, self._support), self._order, self._definite, scale)

    def __repr__(self) -> str:
        return self._formula.__name__


@overload
def radial(formula: Formula, /) -> Family: ...
@overload
def radial(
    *, support: float = ..., order: int = ..., definite: bool = ...
) -> Callable[[Formula], Family]: ...
def radial(
    formula: Formula | None = None,
    /,
    *,
    support: float = math.inf,
    order: int = 0,
    definite: bool = True,
) -> Any:
    """Turn a formula of r = ‖x − x′‖/scale into a kernel that runs at compiled speed.

    The formula takes one float and returns one, and numba must be able to compile it. Globals
    that it reads keep the values they had when the kernel was made.

    support: the r beyond which the kernel is zero.
    order: for a conditionally definite kernel, one more than the degree of the tail it needs.
    definite: False for a smoothing window, which solves then refuse.

    >>> @radial(support=1.0)
    ... def tent_squared(r):
    ...     return (1.0 - r) ** 2
    >>> tent_squared(scale=2.0)([[0.0]], [[1.0], [3.0]]).tolist()
    [[0.25, 0.0]]
    """
    reach = math.inf if support == math.inf else number("support", support)
    facts = reach, whole("order", order, least=0), bool(definite)
    return (lambda f: Family(f, *facts)) if formula is None else Family(formula, *facts)


@dataclass(frozen=True)
class Gaussian(Radial):
    """exp(−r²/(2·scale²)). In scikit-learn's terms, gamma = 1/(2·scale²)."""

    scale: float = 1.0

    def _profile(self, dim: int) -> Profile:
        return _GAUSSIAN


@dataclass(frozen=True)
class Matern(Radial):
    """e⁻ˢ, (1 + s)e⁻ˢ or (1 + s + s²/3)e⁻ˢ for `nu` = 0.5, 1.5 or 2.5, with s = √(2ν)·r/scale."""

    nu: float = 2.5
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(nu=number("nu", self.nu))
        if self.nu not in _MATERN:
            raise InputError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu}")

    def _profile(self, dim: int) -> Profile:
        return _MATERN[self.nu]


@dataclass(frozen=True)
class Wendland(Radial):
    """Wendland's compact kernel with 2·`smoothness` derivatives, zero beyond `scale`.

    Up to three dimensions it is (1 − r)², (1 − r)⁴(4r + 1) or (1 − r)⁶(35r² + 18r + 3)/3 for
    `smoothness` 0, 1 or 2. In more, the exponent grows as definiteness requires.
    """

    scale: float = 1.0
    smoothness: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(smoothness=whole("smoothness", self.smoothness, least=0))
        if self.smoothness > 2:
            raise InputError(f"smoothness must be 0, 1 or 2, not {self.smoothness}")

    def _profile(self, dim: int) -> Profile:
        return _wendland(max(dim, 3) // 2 + self.smoothness + 1, self.smoothness)


@dataclass(frozen=True)
class Polyharmonic(Radial):
    """±rᵖ for an odd `power` p and ±rᵖ·log r for an even one: −r, r² log r, r³, −r⁴ log r, …

    The sign makes it conditionally positive definite, of order ⌊p/2⌋ + 1.
    """

    power: int = 3
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(power=whole("power", self.power))

    @property
    def order(self) -> int:
        return self.power // 2 + 1

    def _profile(self, dim: int) -> Profile:
        return _polyharmonic(self.power, (-1.0) ** self.order)


def _matern(rate: float, linear: float, square: float) -> Profile:
    return freeze(lambda r: (1.0 + r * (linear + r * square)) * math.exp(-rate * r), math.inf)


@lru_cache
def _wendland(base: int, smoothness: int) -> Profile:
    power = base + smoothness
    linear = float(power) if smoothness else 0.0
    square = (base + 1) * (base + 3) / 3 if smoothness == 2 else 0.0
    return freeze(lambda r: (1.0 - r) ** power * (1.0 + r * (linear + r * square)), 1.0)


@lru_cache
def _polyharmonic(power: int, sign: float) -> Profile:
    if power % 2:
        return freeze(lambda r: sign * r**power, math.inf)
    return freeze(lambda r: sign * r**power * math.log(r) if r > 0.0 else 0.0, math.inf)


_GAUSSIAN = freeze(lambda r: math.exp(-0.5 * r * r), math.inf)
_MATERN = {
    0.5: _matern(1.0, 0.0, 0.0),
    1.5: _matern(math.sqrt(3), math.sqrt(3), 0.0),
    2.5: _matern(math.sqrt(5), math.sqrt(5), 5 / 3),
}
