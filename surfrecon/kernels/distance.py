"""Kernels that are functions of the distance between two vectors."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, update_wrapper
from typing import Any, overload

import numpy as np

from surfrecon._support.arguments import Floats, number, whole
from surfrecon.errors import InputError
from surfrecon.kernels.base import Kernel, Prepared, Rows
from surfrecon.kernels.inputs import Samples
from surfrecon.kernels.parameters import (
    REQUIRED,
    checked_scale,
    checked_value,
    parameter_kinds,
    split_formula,
)
from surfrecon.kernels.profile import Factor, Formula, Profile, Term, freeze


class Radial(Prepared):
    """k(x, x′) = profile(‖(x − x′)/scale‖), with one scale or one for each axis."""

    scale: Any

    def __post_init__(self) -> None:
        self._store(scale=checked_scale(self.scale))

    @abstractmethod
    def _profile(self, dim: int) -> Profile: ...

    @property
    def support(self) -> float:
        return float(np.max(self.scale)) * self._profile(3).support

    def _against(self, Y: Samples) -> Rows:
        from surfrecon.kernels.program import assemble
        from surfrecon.kernels.rows import panels_of, radial_gram

        program, panels = assemble(self._terms(Y.shape[1]), Y.shape[1]), panels_of(Y)
        return lambda X: radial_gram(program, X, panels, len(Y))

    def _diagonal(self, X: Samples) -> Floats:
        origin = np.zeros((1, X.shape[1]))
        return np.full(len(X), self.gram(origin, origin)[0, 0])

    def _terms(self, dim: int) -> list[Term]:
        factor = Factor(self._profile(dim), parameters=self._values())
        if not isinstance(self.scale, tuple):
            return [Term(1.0, (factor._replace(scale=self.scale),))]
        if len(self.scale) != dim:
            raise InputError(f"{self!r} has {len(self.scale)} scales, but samples of {dim} axes")
        return [Term(1.0, (factor._replace(axes=self.scale),))]

    def _values(self) -> tuple[float, ...]:
        """The values of the profile's parameters."""
        return ()


@dataclass(frozen=True)
class Custom(Radial):
    """A radial kernel made by `radial`."""

    profile: Profile = field(repr=False)
    tail_order: int = field(repr=False)
    is_definite: bool = field(repr=False)
    scale: Any
    parameters: tuple[tuple[str, float], ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        pairs = zip(self.parameters, parameter_kinds(self.profile.formula), strict=True)
        self._store(parameters=tuple((n, checked_value(n, v, kind)) for (n, v), kind in pairs))

    def __getattr__(self, name: str) -> float:
        """A parameter of the formula, by its name."""
        if name not in (values := dict(self.parameters)):
            raise AttributeError(f"this kernel has no attribute or parameter {name!r}")
        return values[name]

    @property
    def order(self) -> int:
        return self.tail_order

    @property
    def definite(self) -> bool:
        return self.is_definite

    def _profile(self, dim: int) -> Profile:
        return self.profile

    def _values(self) -> tuple[float, ...]:
        return tuple(value for _, value in self.parameters)

    def _settings(self) -> dict[str, Any]:
        return {"scale": self.scale, **dict(self.parameters)}

    def _with(self, changes: dict[str, Any]) -> Kernel:
        settings = self._settings() | changes
        return replace(self, scale=settings.pop("scale"), parameters=tuple(settings.items()))

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self._settings().items())
        return f"{self.profile.formula.__name__}({settings})"


class Family:
    """What `radial` makes of a formula: call it with a scale and parameters to get the kernel."""

    def __init__(self, formula: Formula, support: float, order: int, definite: bool) -> None:
        self._formula, self._defaults = split_formula(formula)
        self._support, self._order, self._definite = support, order, definite
        written = getattr(formula, "py_func", formula)
        update_wrapper(self, written, ("__module__", "__name__", "__doc__"), ())

    def __call__(self, /, scale: Any = 1.0, **parameters: float) -> Kernel:
        for name in parameters.keys() - self._defaults.keys():
            known = ", ".join(["scale", *self._defaults])
            raise InputError(f"{self!r} has no parameter {name!r}. It has: {known}")
        values = self._defaults | parameters
        if missing := [name for name, value in values.items() if value is REQUIRED]:
            raise InputError(
                f"{self!r} needs a value for {', '.join(missing)}. Its first argument is the "
                "radius, and the rest are parameters; Pairwise takes a function of two samples"
            )
        profile = freeze(self._formula, self._support)
        return Custom(profile, self._order, self._definite, scale, tuple(values.items()))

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
    """Turn a formula of r = ‖(x − x′)/scale‖ into a kernel that runs at compiled speed.

    The formula takes r and returns a float, and numba must be able to compile it. Its further
    arguments are the kernel's parameters: floats, unless annotated as `int`. Another value for one
    compiles nothing. Globals that it reads keep the values they had when the kernel was made.

    support: the r beyond which the kernel is zero.
    order: for a conditionally definite kernel, one more than the degree of the tail it needs.
    definite: False for a smoothing window, which solves then refuse.

    >>> @radial(support=1.0)
    ... def tent(r, power=1.0):
    ...     return (1.0 - r) ** power
    >>> tent(scale=2.0, power=2)([[0.0]], [[1.0], [3.0]]).tolist()
    [[0.25, 0.0]]
    """
    reach = math.inf if support == math.inf else number("support", support)
    facts = reach, whole("order", order, least=0), bool(definite)
    return (lambda f: Family(f, *facts)) if formula is None else Family(formula, *facts)


@dataclass(frozen=True)
class Gaussian(Radial):
    """exp(−r²/(2·scale²)). In scikit-learn's terms, gamma = 1/(2·scale²)."""

    scale: Any = 1.0

    def _profile(self, dim: int) -> Profile:
        return _GAUSSIAN


@dataclass(frozen=True)
class Matern(Radial):
    """e⁻ˢ, (1 + s)e⁻ˢ or (1 + s + s²/3)e⁻ˢ for `nu` = 0.5, 1.5 or 2.5, with s = √(2ν)·r/scale."""

    nu: float = 2.5
    scale: Any = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(nu=number("nu", self.nu))
        if self.nu not in _MATERN:
            raise InputError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu}")

    def _profile(self, dim: int) -> Profile:
        return _MATERN[self.nu]

    def _tunable(self) -> dict[str, Any]:
        return {"scale": self.scale}


@dataclass(frozen=True)
class Wendland(Radial):
    """Wendland's compact kernel with 2·`smoothness` derivatives, zero beyond `scale`.

    Up to three dimensions it is (1 − r)², (1 − r)⁴(4r + 1) or (1 − r)⁶(35r² + 18r + 3)/3 for
    `smoothness` 0, 1 or 2. In more, the exponent grows as definiteness requires.
    """

    scale: Any = 1.0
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
    scale: Any = 1.0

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
