"""The kernel and the noise under which targets are most likely.

With A = K + Λ, its inverse P and the dual weights a = Pt, a parameter that changes A by D changes
the log likelihood by ½(aᵀDa − tr PD). The average information ½(Dᵢa)ᵀP(Dⱼa) (Gilmour, Thompson and
Cullis 1995) stands in for the Hessian at almost no further cost. So Newton's steps, within a trust
region, need far fewer factorisations than a method that knows only gradients. D comes from a finite
difference, so that any kernel can be tuned. With a tail, the likelihood is the restricted one.
"""

import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from surfrecon._support.arguments import Floats
from surfrecon.errors import InputWarning
from surfrecon.kernels.base import Kernel
from surfrecon.kernels.inputs import Samples
from surfrecon.kernels.tuning import parameters_of, with_values
from surfrecon.solvers.gram import gram_of
from surfrecon.solvers.ridge import RidgeSolution, solve_ridge

_DIFFERENCE = 1e-5  # the step of the finite difference
_LONGEST = 1.5  # step of any parameter: a longer one can leap to where the likelihood is flat
_RANGE = np.log(1e15)  # of a parameter, either way from its start
_LEAST_NOISE = 1e-10  # of the targets' variance: less is lost in the rounding of the solve
_SETTLED = 1e-4  # a gain in log likelihood that is not worth a step
_MOST_STEPS = 200
_TELLING = 3.0  # the gain over mere noise from which a fit has found something


class Tuned(NamedTuple):
    """A kernel and a noise, with their solve."""

    kernel: Kernel
    noise: Floats
    solution: RidgeSolution
    likelihood: float
    gram: Floats
    place: Floats  # see `_Search`


def most_likely(kernel: Kernel, noise: Floats, X: Samples, t: Floats, tail: Floats) -> Tuned:
    """Climb to a maximum of the likelihood. A `noise` for each sample is tuned by one factor."""
    search = _Search(kernel, noise, X, t, tail)
    given = np.zeros(len(search.start))
    # If neither start can be solved, the caller's own values give the error to report.
    starts = filter(None, map(search.fit, (given, search.matched(given))))
    best = search.climb(max(starts, key=_likelihood, default=None) or search.solve(given))
    if best.likelihood > _likelihood_of_noise(t, tail) + _TELLING:
        return best
    # With a scale far from the samples' own, K is all ones or the identity, and has no slope.
    again = search.fit(search.matched(search.spanning()))
    return max(best, search.climb(again), key=_likelihood) if again else best


def _likelihood(fit: Tuned) -> float:
    return fit.likelihood


def _likelihood_of_noise(t: Floats, tail: Floats) -> float:
    """That of targets which are independent around their mean, or around the tail."""
    basis = tail if tail.size else np.ones((len(t), 1))
    rest = t - basis @ np.linalg.lstsq(basis, t)[0]
    count = max(len(t) - tail.shape[1], 1) * (t.size // len(t))
    return float(-count / 2 * (1 + np.log(2 * np.pi * np.vdot(rest, rest) / count + 1e-300)))


class _Search:
    """The likelihood as a function of a place, which is zero at the values that were given.

    A place holds the logarithm of the factor on each positive parameter, and last on the noise.
    Any other parameter may change its sign, and its place is what is added to it.
    """

    def __init__(self, kernel: Kernel, noise: Floats, X: Samples, t: Floats, tail: Floats) -> None:
        self.kernel, self.noise, self.X, self.t, self.tail = kernel, noise, X, t, tail
        parameters = parameters_of(kernel)
        self.names = np.array([*(name for name, _ in parameters), ""])
        self.start = np.array([*(value for _, value in parameters), 1.0])
        self.variance = float(np.mean(t.var(axis=0))) or float(np.mean(t * t)) or 1.0
        self.low = np.full(len(self.start), -_RANGE)
        if noise.any():
            self.low[-1] = min(np.log(_LEAST_NOISE * self.variance / noise.mean()), 0)

    def at(self, place: Floats) -> tuple[Kernel, Floats]:
        moved = self.start + place * np.maximum(-self.start, 1)
        values = np.where(self.start > 0, self.start * np.exp(place), moved)
        return with_values(self.kernel, values[:-1]), values[-1] * self.noise

    def solve(self, place: Floats) -> Tuned:
        kernel, noise = self.at(place)
        K = gram_of(kernel, self.X).dense()
        solution = solve_ridge(K, noise, self.t, tail=self.tail)
        return Tuned(kernel, noise, solution, solution.log_marginal_likelihood(), K, place)

    def fit(self, place: Floats) -> Tuned | None:
        """None where the kernel refuses its values, overflows, or is not definite."""
        try:
            return self.solve(place)
        except ValueError:
            return None

    def matched(self, place: Floats) -> Floats:
        """The place with the weights and the noise brought to the size of the targets."""
        place = place.copy()
        if not self.kernel.order and (size := self.kernel.diag(self.X).mean()) > 0:
            wanted = max(float(np.mean(self.t * self.t)), self.variance)
            place[(self.names == "weight") & (self.start > 0)] = np.log(wanted / size)
        if self.noise.any():
            place[-1] = np.log(0.1 * self.variance / self.noise.mean())
        return place

    def spanning(self) -> Floats:
        """The place at which the scales are a fraction of the samples' spread."""
        place, scales = np.zeros(len(self.start)), (self.names == "scale") & (self.start > 0)
        if scales.any() and self.X.ndim == 2 and self.X.dtype.kind == "f":
            spreads = self.X.std(axis=0) * np.sqrt(self.X.shape[1]) / 3
            if scales.sum() == len(spreads) and spreads.all():
                place[scales] = np.log(spreads / self.start[scales])
            elif spreads.any():
                place[scales] = np.log(spreads.mean()) - np.log(self.start[scales]).mean()
        return place

    def climb(self, fit: Tuned) -> Tuned:
        reach, (slope, curvature) = _LONGEST, self._slopes(fit)
        for _ in range(_MOST_STEPS):
            free = np.where(slope < 0, fit.place > self.low, fit.place < _RANGE)
            step = np.zeros(len(slope))
            step[free] = _newton_step(slope[free], curvature[np.ix_(free, free)], reach)
            promised = slope @ step - step @ curvature @ step / 2
            if promised < _SETTLED:
                return fit
            trial = self.fit(np.clip(fit.place + step, self.low, _RANGE))
            kept = (trial.likelihood - fit.likelihood) / promised if trial else -1.0
            reach = np.abs(step).max() / 3 if kept < 0.25 else min(2 * reach, _LONGEST)
            if trial and kept > 0:
                step, fit, earlier = trial.place - fit.place, trial, slope
                slope, curvature = self._slopes(fit)
                curvature = _corrected(curvature, step, earlier - slope)
        message = f"the likelihood was still rising after {_MOST_STEPS} steps, at {fit.kernel!r}"
        warnings.warn(message, InputWarning, stacklevel=4)
        return fit

    def _slopes(self, fit: Tuned) -> tuple[Floats, Floats]:
        """The gradient of the log likelihood, and the average information."""
        P, a = fit.solution.precision(), fit.solution.weights.reshape(len(self.t), -1)
        traces, images = np.zeros(len(fit.place)), np.zeros((len(fit.place), *a.shape))
        for row, move in enumerate(np.eye(len(fit.place))[:-1]):
            # A parameter may stand at the end of the range that its kernel allows.
            for step in (_DIFFERENCE, -_DIFFERENCE):
                with suppress(ValueError):
                    D = gram_of(self.at(fit.place + step * move)[0], self.X).dense()
                    D -= fit.gram
                    traces[row], images[row] = np.vdot(P, D) / step, D @ a / step
                    break
        traces[-1], images[-1] = np.sum(np.diag(P) * fit.noise), (a.T * fit.noise).T
        slope = (np.einsum("pnk,nk->p", images, a) - a.shape[1] * traces) / 2
        pulled = np.tensordot(images, P, (1, 0))
        return slope, np.einsum("pnk,qkn->pq", images, pulled) / 2


def _newton_step(slope: Floats, curvature: Floats, reach: float) -> Floats:
    """Newton's step, damped as little as keeps each of its parts within `reach`."""
    if not slope.any():
        return slope
    values, axes = np.linalg.eigh(curvature)
    dampings = np.linalg.norm(slope) / reach * np.geomspace(1e-9, 1, 100)[:, None]
    steps = (slope @ axes / (values.clip(0) + dampings)) @ axes.T
    return steps[np.argmax(np.abs(steps).max(axis=1) <= reach * (1 + 1e-9))]


def _corrected(curvature: Floats, step: Floats, fall: Floats) -> Floats:
    """The curvature, made to agree with the `fall` of the slope along the last step (BFGS).

    Where the model does not suit the targets, the information alone would close in slowly.
    """
    image = curvature @ step
    if step @ fall <= 0 or step @ image <= 0:
        return curvature
    return (
        curvature - np.outer(image, image) / (step @ image) + np.outer(fall, fall) / (step @ fall)
    )
