"""What a kernel is."""

from __future__ import annotations

import dataclasses
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from surfrecon._support.arguments import Floats, number, whole
from surfrecon.errors import InputError
from surfrecon.kernels.inputs import Samples, matching, vectors

if TYPE_CHECKING:
    from surfrecon.kernels.profile import Term
    from surfrecon.kernels.program import RadialProgram

Rows = Callable[[Samples], Floats]

# Samples per block where a diagonal is read off Gram matrices.
_DIAGONAL_BLOCK = 64


class Kernel(ABC):
    """A similarity k(x, x′) between samples. Kernels are immutable values.

    `k(X, Y)` is the Gram matrix. To define a kernel use `radial` or `Pairwise`, or subclass this
    and write `gram`.

    >>> from surfrecon.kernels import Gaussian, Linear
    >>> kernel = Gaussian(scale=2.0) + 0.5 * Linear()
    >>> kernel([[0.0], [2.0]]).round(3).tolist()
    [[1.0, 0.607], [0.607, 3.0]]
    """

    # Makes `numpy_scalar * kernel` come to `__rmul__`.
    __array_ufunc__ = None

    @property
    def order(self) -> int:
        """0 if positive definite. Else a fit needs a tail of the polynomials of lower degree."""
        return 0

    @property
    def support(self) -> float:
        """The distance beyond which the kernel is zero, or infinity."""
        return math.inf

    @property
    def definite(self) -> bool:
        """Whether Gram matrices are positive semi-definite, given the tail that `order` names."""
        return True

    def require_definite(self) -> None:
        """Raise `InputError` unless the kernel can stand in a solve."""
        if not self.definite:
            raise InputError(
                f"{self!r} is not positive definite, so it cannot be used in a solve. Use it in "
                "NadarayaWatson, or use Wendland for a definite kernel with compact support"
            )

    def samples(self, X: Any) -> Samples:
        """Check `X` and return it as `gram` takes it: by default, an (n, dim) float array."""
        return vectors(X)

    @abstractmethod
    def gram(self, X: Samples, Y: Samples) -> Floats:
        """Return a new (len(X), len(Y)) array of k(x, y), for arrays that came from `samples`."""

    def __call__(self, X: Any, Y: Any = None) -> Floats:
        """Return the Gram matrix K[i, j] = k(X[i], Y[j]). `Y` defaults to `X`."""
        X = self.samples(X)
        Y = X if Y is None else self.samples(Y)
        matching(X, Y)
        with np.errstate(over="ignore", invalid="ignore"):
            return self._checked(self.gram(X, Y), (len(X), len(Y)))

    def diag(self, X: Any) -> Floats:
        """Return k(x, x) for each sample, without the Gram matrix."""
        X = self.samples(X)
        with np.errstate(over="ignore", invalid="ignore"):
            return self._checked(self._diagonal(X), (len(X),))

    def features(self, X: Any) -> Floats:
        """Return Φ, one row per sample, with ΦΦᵀ = k(X). Only for finite feature spaces."""
        raise InputError(
            f"{self!r} has no explicit feature map. Linear and Polynomial have one, "
            "as do their sums and products"
        )

    def distance(self, X: Any, Y: Any = None) -> Floats:
        """Return the feature-space distances √(k(x,x) − 2k(x,y) + k(y,y))."""
        self.require_definite()
        if self.order > 1:
            raise InputError(f"{self!r} is only conditionally definite and defines no distance")
        K = self(X, Y)
        left, right = (np.diag(K),) * 2 if Y is None else (self.diag(X), self.diag(Y))
        return np.sqrt(np.maximum(left[:, None] + right - 2 * K, 0))

    def program(self, dim: int = 3) -> RadialProgram | None:
        """Return the kernel as compiled loops take it, or None if it has no compiled form.

        Radial kernels have one, as do their sums and products. It is valid in this process only.
        """
        from surfrecon.kernels.program import assemble

        terms = self._terms(dim)
        return None if terms is None else assemble(terms, dim)

    def exp(self) -> Kernel:
        """Return the kernel exp(k(x, x′))."""
        return _rules("algebra").Exp(self)

    def normalized(self) -> Kernel:
        """Return k(x, x′)/√(k(x,x)k(x′,x′)), which is 0 where either diagonal is 0."""
        return _rules("mapped").Normalized(self)

    def polynomial(self, coefficients: Iterable[float]) -> Kernel:
        """Return c₀ + c₁k + c₂k² + …, for coefficients of at least 0."""
        return _rules("algebra").Series(self, coefficients)

    def weighted(self, function: Callable[[Any], Any]) -> Kernel:
        """Return f(x)k(x, x′)f(x′). `function` maps n samples to n numbers."""
        return _rules("mapped").Weighted(self, function)

    def warped(self, function: Callable[[Any], Any]) -> Kernel:
        """Return k(φ(x), φ(x′)). `function` maps n samples of any kind to n samples for k."""
        return _rules("mapped").Warped(self, function)

    def __add__(self, other: Kernel | float) -> Kernel:
        if isinstance(other, Kernel):
            return _rules("algebra").Sum(self, other)
        if not isinstance(other, numbers.Real):
            return NotImplemented
        # `sum` starts from 0.
        return self if other == 0 else self.polynomial([other, 1.0])

    def __radd__(self, other: float) -> Kernel:
        return self + other

    def __mul__(self, other: Kernel | float) -> Kernel:
        if isinstance(other, Kernel):
            return _rules("algebra").Product(self, other)
        return (
            _rules("algebra").Scaled(self, other)
            if isinstance(other, numbers.Real)
            else NotImplemented
        )

    def __rmul__(self, other: float) -> Kernel:
        return self * other

    def __truediv__(self, other: float) -> Kernel:
        return self * (1 / number("a kernel's divisor", other))

    def __pow__(self, power: int) -> Kernel:
        return self.polynomial([0.0] * whole("a kernel's power", power, least=0) + [1.0])

    def __neg__(self) -> Kernel:
        return self * -1.0

    def __sub__(self, other: object) -> Kernel:
        raise InputError("a difference of kernels need not be positive definite: only add them")

    __rsub__ = __sub__

    def _diagonal(self, X: Samples) -> Floats:
        blocks = (X[i : i + _DIAGONAL_BLOCK] for i in range(0, len(X), _DIAGONAL_BLOCK))
        return np.concatenate([np.empty(0), *(np.diag(self.gram(b, b)) for b in blocks)])

    def _against(self, Y: Samples) -> Rows:
        """Return X ↦ gram(X, Y). A kernel that can do work on `Y` once for many X overrides it."""
        return lambda X: self.gram(X, Y)

    def _terms(self, dim: int) -> list[Term] | None:
        """The kernel in `dim` dimensions as a sum of products of profiles, if it is one."""
        return None

    def _settings(self) -> dict[str, Any]:
        """What a search may set, by name: by default, the fields of a dataclass."""
        return {f.name: getattr(self, f.name) for f in _fields(self) if f.init and f.repr}

    def _tunable(self) -> dict[str, Any]:
        """Those of the settings that vary smoothly: floats, tuples of them, and other kernels."""
        declared = {field.name for field in _fields(self) if field.type in (float, "float")}
        return {
            name: value
            for name, value in self._settings().items()
            if isinstance(value, Kernel | float)
            or (name in declared and isinstance(value, int))
            or (isinstance(value, tuple) and all(isinstance(item, float) for item in value))
        }

    def _with(self, changes: dict[str, Any]) -> Kernel:
        """A copy with other values for some of the settings."""
        return dataclasses.replace(self, **changes) if changes else self  # type: ignore[type-var]

    def _checked(self, values: Any, shape: tuple[int, ...]) -> Floats:
        array = np.asarray(values, dtype=np.float64)
        if array.shape != shape:
            raise InputError(f"{self!r} gave an array of shape {array.shape}, not {shape}")
        if not np.isfinite(array).all():
            raise InputError(
                f"{self!r} gave NaN or infinity on these samples. If it overflows, scale the "
                "samples down; if it is a formula of r, check that it has a value at r = 0"
            )
        return array

    def _store(self, **fields: Any) -> None:
        """Replace fields of a frozen dataclass by their checked values."""
        self.__dict__.update(fields)


class Prepared(Kernel):
    """A kernel that is written as work on Y, followed by work on each X."""

    @abstractmethod
    def _against(self, Y: Samples) -> Rows: ...

    def gram(self, X: Samples, Y: Samples) -> Floats:
        return self._against(Y)(X)


def require_kernel(kernel: Any, name: str = "kernel") -> Kernel:
    """Return `kernel`, or raise `InputError` if it is something else."""
    if not isinstance(kernel, Kernel):
        raise InputError(
            f"{name} must be a Kernel such as Gaussian(scale=1.0), not {kernel!r}. Call a class or "
            "a radial formula to get its kernel, and wrap a function of two samples in Pairwise"
        )
    return kernel


def name_of(function: Callable[..., Any]) -> str:
    """What to print for a function inside a kernel's expression."""
    return getattr(function, "__name__", None) or repr(function)


def _fields(kernel: Any) -> tuple[dataclasses.Field[Any], ...]:
    return dataclasses.fields(kernel) if dataclasses.is_dataclass(kernel) else ()


def _rules(module: str) -> ModuleType:
    # Composite kernels are subclasses of Kernel, so they load after it.
    return import_module(f"surfrecon.kernels.{module}")
