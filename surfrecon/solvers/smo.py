"""The dual of every support vector machine, by sequential minimal optimisation.

    maximise zᵀβ − ½βᵀKβ    subject to    lower ≤ β ≤ upper,    Σβ fixed

For a classifier β = yα and z = y. The slope of the objective is g = z − Kβ. At the optimum there is
a bias b with g ≤ b wherever β can rise and g ≥ b wherever it can fall. The violation is the largest
g of the first kind less the smallest of the second.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from surfrecon._support.arguments import Floats
from surfrecon.errors import InputError, InputWarning
from surfrecon.kernels.base import Kernel
from surfrecon.kernels.inputs import Samples
from surfrecon.solvers.gram import gram_of
from surfrecon.solvers.row_cache import RowCache
from surfrecon.solvers.smo_steps import CONVERGED, Position, Variables, take_steps

# Steps between looks at which variables can be set aside.
_SHRINK_INTERVAL = 500
# Setting variables aside rewrites the cache, so wait until this share of them can go.
_SHRINK_SHARE = 0.15


@dataclass(frozen=True)
class DualSolution:
    """β, the bias of the function Σβᵢk(xᵢ, x) + bias, and how the solve ended."""

    coefficients: Floats
    bias: float
    objective: float
    violation: float
    steps: int


def solve_dual(
    kernel: Kernel,
    samples: Samples,
    linear: Floats,
    bounds: tuple[Floats, Floats],
    *,
    start: Floats | None = None,
    tolerance: float = 1e-3,
    cache_bytes: float = 200e6,
    shrinking: bool = True,
    max_steps: int = 10_000_000,
) -> DualSolution:
    """Solve the problem above for z = `linear`, until the violation is at most `tolerance`.

    `start`, zero by default, must be within `bounds` and sets Σβ. Memory is `cache_bytes` plus
    an amount linear in the number of samples. Warns if it stops at `max_steps`.
    """
    solver = _Solver(kernel, samples, linear, bounds, cache_bytes, shrinking)
    everything = solver.everything
    if start is not None:
        solver.move_to(start)
    # A variable set aside may have to come back. Look once before spending steps on the last digit.
    goal = 10 * tolerance if shrinking else tolerance
    while True:
        earlier = solver.steps
        solver.run(goal, max_steps)
        # Rounding can leave the loop satisfied and the violation a hair above the tolerance.
        stalled = goal == tolerance and solver.steps == earlier
        top, bottom = _extremes(everything)
        if top - bottom <= tolerance or stalled or solver.steps >= max_steps:
            break
        goal = tolerance
    if top - bottom > tolerance and not stalled:
        warnings.warn(
            f"the SVM stopped after {solver.steps:,} steps at a violation of {top - bottom:.3g}, "
            f"above the tolerance of {tolerance:g}. Scale the samples, lower C or raise max_iter",
            InputWarning,
            stacklevel=2,
        )

    free = everything.can_rise & everything.can_fall
    # Without a free variable, any bias between the extremes is optimal.
    ends = [end for end in (top, bottom) if np.isfinite(end)] or [0.0]
    bias = np.mean(everything.slopes[free] if free.any() else ends)
    objective = everything.values @ (linear + everything.slopes) / 2
    violation = max(top - bottom, 0.0)
    return DualSolution(everything.values, float(bias), float(objective), violation, solver.steps)


class _Solver:
    """Feeds rows to the compiled loop, and narrows it to the variables that are still in play."""

    def __init__(
        self,
        kernel: Kernel,
        samples: Samples,
        linear: Floats,
        bounds: tuple[Floats, Floats],
        cache_bytes: float,
        shrinking: bool,
    ) -> None:
        self.kernel, self.samples, self.shrinking = kernel, samples, shrinking
        lower, upper = bounds
        zero = np.zeros(len(samples))
        numbers = np.array([zero, linear, lower, upper, kernel.diag(samples)], dtype=np.float64)
        self.everything = Variables._make([*numbers, upper > 0, lower < 0])
        self.cache = RowCache(len(samples), cache_bytes)
        self.active = np.arange(len(samples))
        self.steps = 0

    def move_to(self, values: Floats) -> None:
        """Set every variable."""
        everything = self.everything
        self._correct_slopes(np.arange(len(values)), values - everything.values)
        everything.values[:] = values
        everything.can_rise[:] = values < everything.upper
        everything.can_fall[:] = values > everything.lower

    def run(self, goal: float, max_steps: int) -> None:
        """Optimise until the active variables meet `goal`, then bring `everything` up to date."""
        everything, cache = self.everything, self.cache
        before = everything.values.copy(), everything.slopes.copy()
        self._reopen()
        variables = Variables._make(field[self.active] for field in everything)
        gram = gram_of(self.kernel, self.samples[self.active])
        position = Position(np.array([self.steps], np.int64), np.full(2, -1, np.int64))
        while True:
            pause = min(self.steps + _SHRINK_INTERVAL, max_steps)
            state = variables, position, cache.rows, cache.slots, cache.last_used, goal, pause
            while (outcome := take_steps(*state)) >= 0:
                gram.row(outcome, cache.rows[cache.claim(outcome)])
            self.steps = int(position.steps[0])
            for whole, part in zip(everything, variables, strict=True):
                whole[self.active] = part
            if not np.isfinite(variables.slopes).all():
                raise InputError(f"{self.kernel!r} gave NaN or overflowed on these samples")
            if outcome == CONVERGED or self.steps >= max_steps:
                break
            if self.shrinking and (kept := _in_play(variables)).mean() < 1 - _SHRINK_SHARE:
                self.active = self.active[kept]
                variables = Variables._make(field[kept] for field in variables)
                gram = gram_of(self.kernel, self.samples[self.active])
                cache.keep(kept)
                position.pair[:] = -1

        resting = np.setdiff1d(np.arange(len(self.samples)), self.active, assume_unique=True)
        everything.slopes[resting] = before[1][resting]
        self._correct_slopes(resting, everything.values - before[0])

    def _reopen(self) -> None:
        """Take back the variables that were set aside wrongly."""
        active = np.union1d(self.active, np.flatnonzero(_in_play(self.everything)))
        if len(active) > len(self.active):
            self.active = active
            self.cache.clear(len(active))

    def _correct_slopes(self, which: np.ndarray, change: Floats) -> None:
        moved = np.flatnonzero(change)
        if len(which) and len(moved):
            gram = gram_of(self.kernel, self.samples[moved])
            self.everything.slopes[which] -= gram.product(self.samples[which], change[moved])


def _extremes(variables: Variables) -> tuple[float, float]:
    """The largest slope of a variable that can rise, and the smallest of one that can fall."""
    top = variables.slopes.max(where=variables.can_rise, initial=-np.inf)
    return float(top), float(variables.slopes.min(where=variables.can_fall, initial=np.inf))


def _in_play(variables: Variables) -> np.ndarray:
    """The variables that are part of some violating pair. All of them, if there is no such pair."""
    top, bottom = _extremes(variables)
    rising = variables.can_rise & (variables.slopes >= bottom)
    return rising | (variables.can_fall & (variables.slopes <= top)) | (top <= bottom)
