"""Bayesian linear regression: the primal of a Gaussian process."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from surfrecon._support.arguments import Floats, number
from surfrecon._support.memory import require_memory
from surfrecon.errors import InputError
from surfrecon.kernels.base import Kernel
from surfrecon.kernels.dot import Linear
from surfrecon.kernels.inputs import matching, vectors, vectors_or_objects
from surfrecon.learn.estimator import Estimator, Regressor, targets
from surfrecon.solvers.ridge import solve_ridge


@dataclass(eq=False)
class BayesianLinearRegression(Regressor, Estimator):
    """t = wᵀφ(x) + noise. The posterior of w has S⁻¹ = αI + βΦᵀΦ and mean m = βSΦᵀt.

    basis: φ, from n samples to an (n, m) array, such as a kernel's `features`. None is φ(x) = x.
    alpha: the precision of the prior on w.
    beta: the precision of the noise.

    Fitted: `coef_` (m, with a row per target if there are several) and `covariance_` (S).
    """

    basis: Callable[[Any], Any] | None = None
    _: KW_ONLY
    alpha: float = 1.0
    beta: float = 1.0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on (n,) or (n, k) targets, in time linear in n."""
        if not (self.basis is None or callable(self.basis)) or isinstance(self.basis, Kernel):
            raise InputError(f"basis must be a function such as kernel.features: {self.basis!r}")
        self._basis = self.basis
        design = self._design(self._begin_fit(X, vectors_or_objects if self.basis else vectors))
        t = targets(y, len(design))
        alpha, self._beta = number("alpha", self.alpha, zero=True), number("beta", self.beta)
        size = design.shape[1]
        task = f"BayesianLinearRegression on {size:,} features"
        require_memory(size, size, copies=7, task=task, instead="Use GaussianProcess, its dual")

        sides = np.column_stack([np.eye(size), self._beta * design.T @ t])
        solved = solve_ridge(self._beta * (design.T @ design), alpha, sides).weights
        self.covariance_ = (solved[:, :size] + solved[:, :size].T) / 2
        self.coef_ = solved[:, size:].T.reshape(*t.shape[1:], size)
        return self

    def predict(self, X: Any, *, return_std: bool = False) -> Any:
        """Return mᵀφ(x), and on request the (n,) deviation of a new target, √(1/β + φᵀSφ)."""
        self._require_fit()
        X = self._same_features(X, vectors_or_objects if self._basis else vectors)
        design = matching(self._design(X), self.covariance_)
        mean = design @ self.coef_.T
        if not return_std:
            return mean
        spread = np.einsum("ij,ij->i", design @ self.covariance_, design)
        return mean, np.sqrt(1 / self._beta + np.maximum(spread, 0))

    def equivalent_kernel(self) -> Kernel:
        """Return k(x, x′) = βφ(x)ᵀSφ(x′), with which the prediction is Σk(x, xᵢ)tᵢ."""
        self._require_fit()
        kernel = Linear(self._beta * self.covariance_)
        return kernel.warped(self._basis) if self._basis else kernel

    def _design(self, X: Any) -> Floats:
        if self._basis is None:
            return vectors(X)
        samples = vectors_or_objects(X)
        design = vectors(self._basis(samples), "basis(X)")
        if len(design) != len(samples):
            raise InputError(f"basis(X) has {len(design)} rows for {len(samples)} samples")
        return design
