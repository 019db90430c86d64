"""Smoothing windows: weights for a local average, each with integral 1 along a line at scale 1.

The compact ones are not positive definite in three dimensions, so solves refuse them.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from surfrecon.kernels.distance import Radial
from surfrecon.kernels.profile import Profile, freeze


@dataclass(frozen=True)
class Window(Radial):
    """A window of half-width `scale`."""

    scale: Any = 1.0
    _shape: ClassVar[Profile]

    @property
    def definite(self) -> bool:
        return False

    def _profile(self, dim: int) -> Profile:
        return self._shape


class Uniform(Window):
    """1/2 up to r = 1. Not positive definite."""

    _shape = freeze(lambda r: 0.5, 1.0)


class Triangle(Window):
    """1 − r up to r = 1. Not positive definite beyond one dimension."""

    _shape = freeze(lambda r: 1.0 - r, 1.0)


class Epanechnikov(Window):
    """(3/4)(1 − r²) up to r = 1. Not positive definite."""

    _shape = freeze(lambda r: 3 / 4 * (1.0 - r * r), 1.0)


class Quartic(Window):
    """(15/16)(1 − r²)² up to r = 1. Not positive definite."""

    _shape = freeze(lambda r: 15 / 16 * (1.0 - r * r) ** 2, 1.0)


class Triweight(Window):
    """(35/32)(1 − r²)³ up to r = 1. Not positive definite."""

    _shape = freeze(lambda r: 35 / 32 * (1.0 - r * r) ** 3, 1.0)


class Cosine(Window):
    """(π/4)cos(πr/2) up to r = 1. Not positive definite."""

    # As a sine, it is exactly 0 at r = 1.
    _shape = freeze(lambda r: math.pi / 4 * math.sin(math.pi / 2 * (1.0 - r)), 1.0)


class GaussianDensity(Window):
    """exp(−r²/2)/√(2π). It has no edge, and is positive definite."""

    _shape = freeze(lambda r: math.exp(-0.5 * r * r) * (1 / math.sqrt(2 * math.pi)), math.inf)

    @property
    def definite(self) -> bool:
        return True
