"""Kernel ridge regression, and the Gaussian process whose mean it is."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import Floats, floats, number
from surfrecon.errors import InputError
from surfrecon.kernels.inputs import Samples
from surfrecon.kernels.monomials import tail_like
from surfrecon.learn.estimator import Machine, Regressor, targets, weights
from surfrecon.solvers.gram import gram_of
from surfrecon.solvers.likelihood import most_likely
from surfrecon.solvers.ridge import RidgeSolution, leave_one_out_errors, solve_ridge

_INSTEAD = (
    "Use SVR, which never holds the matrix, BayesianLinearRegression on explicit features, "
    "or a subsample"
)
# What alpha="auto" tries, relative to the mean eigenvalue of K: four values to a decade.
_AUTO = np.logspace(-10, 3, 53)


def candidate_alphas(alpha: Any) -> Floats | None:
    """Return the values in a number or a list of them, or None for "auto"."""
    if isinstance(alpha, str):
        if alpha != "auto":
            raise InputError(f'alpha must be a number, a list or "auto", not {alpha!r}')
        return None
    alphas = [number("alpha", a, zero=True) for a in (alpha if np.iterable(alpha) else [alpha])]
    if not alphas:
        raise InputError("the list of alphas is empty")
    return np.array(alphas)


class _DualRegression(Regressor, Machine):
    """f(x) = k(x)ᵀa, plus the polynomial tail that the kernel's order asks for."""

    _samples: Samples
    _targets: Floats

    def _tail(self, X: Samples) -> Floats:
        return tail_like(self._samples, X, self._kernel.order)

    def _dense(self, copies: int) -> Floats:
        self._kernel.require_definite()
        self._require_memory(len(self._samples), copies, _INSTEAD)
        return gram_of(self._kernel, self._samples).dense()

    def _solve(self, noise: ArrayLike) -> RidgeSolution:
        return solve_ridge(self._dense(2), noise, self._targets, tail=self._tail(self._samples))

    def _mean(self, X: Samples, dual: Floats, tail: Floats) -> Floats:
        return gram_of(self._kernel, self._samples).product(X, dual) + self._tail(X) @ tail


@dataclass(eq=False)
class KernelRidge(_DualRegression):
    """a = (K + αI)⁻¹t, in cubic time and quadratic memory.

    alpha: a number; or a list, or "auto", to take the α with the least leave-one-out error.

    Fitted: `alpha_`, `dual_coef_`.

    >>> from surfrecon.kernels import Linear
    >>> KernelRidge(Linear(), alpha=1.0).fit([[1.0]], [4.0]).predict([[3.0]]).round(6).tolist()
    [6.0]
    """

    alpha: Any = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on (n,) or (n, k) targets. A sample's weight divides its α."""
        X = self._training(X)
        t, w = targets(y, len(X)), weights(sample_weight, len(X))
        self._used = used = w > 0
        self._samples, self._targets, self._weights = X[used], t[used], w[used]
        self._unused = X[~used], t[~used]
        choose = np.iterable(self.alpha)
        alpha = self._best_alpha() if choose else number("alpha", self.alpha, zero=True)
        solution = self._solve(alpha / self._weights)
        self._tail_weights = solution.tail_weights
        self.alpha_, self.dual_coef_ = alpha, np.zeros_like(t)
        self.dual_coef_[used] = solution.weights
        return self

    def predict(self, X: Any) -> Floats:
        """Return the function's values, with a column per target if `y` had columns."""
        return self._mean(self._queries(X), self.dual_coef_[self._used], self._tail_weights)

    def leave_one_out(self) -> Floats:
        """Return each target less what a fit without its sample predicts. Costs about two fits."""
        self._require_fit()
        residuals = np.empty_like(self.dual_coef_)
        residuals[self._used] = self._solve(self.alpha_ / self._weights).leave_one_out()
        if not self._used.all():
            X, t = self._unused
            residuals[~self._used] = t - self.predict(X)
        return residuals

    def _best_alpha(self) -> float:
        alphas = candidate_alphas(self.alpha)
        # Scaling rows and columns by √w turns Λ = α/w into αI.
        root = np.sqrt(self._weights)
        K = self._dense(2)
        K *= root
        K *= root[:, None]
        if alphas is None:
            # A polyharmonic kernel's diagonal is zero, and its largest entry gives the size.
            alphas = _AUTO * (np.trace(K) / len(K) or max(K.max(), -K.min()) or 1.0)
        t, tail = (self._targets.T * root).T, self._tail(self._samples) * root[:, None]
        errors = leave_one_out_errors(K, alphas, t, tail=tail)
        if np.isinf(errors).all():
            raise InputError("the Gram matrix is singular at every alpha given: add larger ones")
        return float(alphas[errors.argmin()])


@dataclass(eq=False)
class GaussianProcess(_DualRegression):
    """Regression under the prior f ~ GP(0, kernel), in cubic time and quadratic memory.

    noise_variance: the variance of the noise on the targets, one number or one per sample.
    optimize: take the kernel and the noise as a start, and maximise the marginal likelihood over
        the noise and every continuous parameter of the kernel. A noise of 0 stays.

    Fitted: `kernel_`, `noise_variance_`, `dual_coef_`, and `log_marginal_likelihood_`, which
    compares kernels of one order.
    """

    noise_variance: Any = 1e-2
    _: KW_ONLY
    optimize: bool = False

    def fit(self, X: Any, y: Any) -> Self:
        """Condition on (n,) or (n, k) targets."""
        self._samples = X = self._training(X)
        self._targets = targets(y, len(X))
        noise = floats("noise_variance", self.noise_variance)
        if noise.shape not in ((), (len(X),)) or (noise < 0).any():
            raise InputError(f"noise_variance must be one or {len(X)} numbers of at least 0")
        if self.optimize:
            self._kernel.require_definite()
            self._require_memory(len(X), 10, _INSTEAD)
            tuned = most_likely(self._kernel, noise, X, self._targets, self._tail(X))
            self._kernel, noise, self._solution = tuned[:3]
        else:
            self._solution = self._solve(noise)
        self.kernel_ = self._kernel
        self.noise_variance_ = noise.copy() if noise.ndim else float(noise)
        self.dual_coef_ = self._solution.weights
        self.log_marginal_likelihood_ = self._solution.log_marginal_likelihood()
        return self

    def predict(self, X: Any, *, return_std: bool = False) -> Any:
        """Return the posterior mean, and on request the (n,) deviation of f, without the noise."""
        X = self._queries(X)
        mean = self._mean(X, self.dual_coef_, self._solution.tail_weights)
        if not return_std:
            return mean
        return mean, np.sqrt(gram_of(self._kernel, self._samples).reduce(X, self._variance))

    def _variance(self, K: Floats, X: Samples) -> Floats:
        return self._solution.variance(K, self._kernel.diag(X), self._tail(X))
