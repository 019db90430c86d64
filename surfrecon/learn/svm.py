"""Support vector machines. Each is one choice of z and bounds in the dual of `solvers.smo`."""

from dataclasses import KW_ONLY, dataclass
from itertools import combinations, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from surfrecon._support.arguments import Floats, number, whole
from surfrecon.errors import InputError
from surfrecon.kernels.dot import Linear
from surfrecon.kernels.inputs import Samples
from surfrecon.learn.estimator import (
    Classifier,
    Machine,
    Regressor,
    classes,
    targets,
    warn_of_column,
    weights,
)
from surfrecon.solvers.gram import gram_of
from surfrecon.solvers.smo import DualSolution, solve_dual


@dataclass(eq=False)
class _SupportVectorMachine(Machine):
    _: KW_ONLY
    tol: float = 1e-3
    cache_size: float = 200
    shrinking: bool = True
    max_iter: int = 10_000_000

    @property
    def coef_(self) -> Floats:
        """w, with wᵀx + intercept_ the value of each binary machine. Only for `Linear`."""
        self._require_fit()
        if not isinstance(self._kernel, Linear):
            raise AttributeError(f"coef_ exists only for Linear, not for {self._kernel!r}")
        return self._expand(np.eye(self.n_features_in_)).T

    def _solve(
        self, X: Samples, linear: Floats, lower: Floats, upper: Floats, start: Floats | None = None
    ) -> DualSolution:
        self._require_definite(self._kernel)
        return solve_dual(
            self._kernel,
            X,
            linear,
            (lower, upper),
            start=start,
            tolerance=number("tol", self.tol),
            cache_bytes=1e6 * number("cache_size", self.cache_size),
            shrinking=bool(self.shrinking),
            max_steps=whole("max_iter", self.max_iter),
        )

    def _keep(
        self, X: Samples, support: NDArray[np.intp], dual: Floats, solutions: list[DualSolution]
    ) -> Self:
        self.support_, self.support_vectors_, self.dual_coef_ = support, X[support], dual
        self.intercept_ = np.array([solution.bias for solution in solutions])
        self.dual_objective_ = np.array([solution.objective for solution in solutions])
        self.n_iter_ = np.array([solution.steps for solution in solutions])
        return self

    def _keep_one(self, X: Samples, coefficients: Floats, solution: DualSolution) -> Self:
        support = np.flatnonzero(coefficients)
        return self._keep(X, support, coefficients[None, support], [solution])

    def _expand(self, X: Samples) -> Floats:
        """Σβᵢk(xᵢ, x), with a column for each binary machine."""
        return self._sum_over(slice(None), X)

    def _sum_over(self, part: slice, X: Samples) -> Floats:
        vectors, dual = self.support_vectors_[part], self.dual_coef_[:, part]
        if not len(vectors):
            return np.zeros((len(X), len(dual)))
        return gram_of(self._kernel, vectors).product(X, dual.T)

    def _values(self, X: Any) -> Floats:
        return self._expand(self._queries(X)) + self.intercept_


@dataclass(eq=False)
class SVC(Classifier, _SupportVectorMachine):
    """The soft-margin classifier: max Σαᵢ − ½ΣαᵢαⱼyᵢyⱼK(xᵢ, xⱼ), 0 ≤ αᵢ ≤ C, Σαᵢyᵢ = 0.

    Several classes get a machine per pair, and a vote. It never holds the Gram matrix.

    tol: the largest violation of the optimality conditions that is left.
    cache_size: megabytes of Gram rows to keep.
    shrinking: whether to set aside samples that rest at a bound. It affects only the speed.
    max_iter: the steps after which a solve stops with a warning.

    Fitted: `classes_`, `support_`, `support_vectors_`, `n_support_`, `dual_coef_` (yᵢαᵢ),
    `intercept_` and `n_iter_`, laid out as in scikit-learn, and `dual_objective_`.

    >>> SVC(Linear(), C=10.0).fit([[0.0], [1.0]], ["no", "yes"]).predict([[0.8]]).tolist()
    ['yes']
    """

    C: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on labels `y` of any type. A sample's weight multiplies its C."""
        X = self._training(X)
        names, codes = classes(y, len(X))
        limits = number("C", self.C) * weights(sample_weight, len(X))
        if not (totals := np.bincount(codes, limits)).all():
            raise InputError(f"every sample of class {names.tolist()[totals.argmin()]!r} weighs 0")

        # A sample has a coefficient against each other class, in the order of the classes.
        dual = np.zeros((len(names) - 1, len(X)))
        solutions = []
        # scikit-learn's signs: positive for the second class of two, else for the first of a pair.
        first_sign = -1.0 if len(names) == 2 else 1.0
        for a, b in combinations(range(len(names)), 2):
            members = np.flatnonzero((codes == a) | (codes == b))
            first = codes[members] == a
            signs = np.where(first, first_sign, -first_sign)
            ends = signs * limits[members]
            solutions.append(self._solve(X[members], signs, ends.clip(max=0), ends.clip(min=0)))
            dual[np.where(first, b - 1, a), members] = solutions[-1].coefficients

        support = np.flatnonzero(dual.any(axis=0))
        support = support[np.argsort(codes[support], kind="stable")]
        self.classes_, self.n_support_ = names, np.bincount(codes[support], minlength=len(names))
        return self._keep(X, support, dual[:, support], solutions)

    def decision_function(self, X: Any) -> Floats:
        """Return (n,) values, positive for `classes_[1]`; or for more classes, (n, classes) scores.

        A score is the class's votes, plus less than a third of a vote for its summed margins.
        """
        values = self._values(X)
        if len(self.classes_) == 2:
            return values[:, 0]
        votes, margins = np.zeros((2, len(values), len(self.classes_)))
        for value, (a, b) in zip(values.T, combinations(range(len(self.classes_)), 2), strict=True):
            votes[:, a] += value >= 0
            votes[:, b] += value < 0
            margins[:, a] += value
            margins[:, b] -= value
        return votes + margins / (3 * (np.abs(margins) + 1))

    def _expand(self, X: Samples) -> Floats:
        edges = pairwise([0, *np.cumsum(self.n_support_)])
        sums = [self._sum_over(slice(start, stop), X) for start, stop in edges]
        pairs = combinations(range(len(sums)), 2)
        return np.column_stack([sums[a][:, b - 1] + sums[b][:, a] for a, b in pairs])


@dataclass(eq=False)
class SVR(Regressor, _SupportVectorMachine):
    """Regression that ignores errors up to `epsilon`, and charges C per unit beyond.

    Its other options and its fitted state are those of `SVC`.
    """

    C: float = 1.0
    _: KW_ONLY
    epsilon: float = 0.1
    _several_targets = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on one target per sample. A sample's weight multiplies its C."""
        X = self._training(X)
        t = targets(y, len(X)).ravel()
        if len(t) != len(X):
            raise InputError("SVR takes one target per sample. KernelRidge takes several")
        warn_of_column(y)
        epsilon = number("epsilon", self.epsilon, zero=True)
        limits = number("C", self.C) * weights(sample_weight, len(X))
        zero = np.zeros(len(X))
        # Each sample has one variable that pulls the function up, and one that pulls it down.
        solution = self._solve(
            np.concatenate([X, X]),
            np.concatenate([t - epsilon, t + epsilon]),
            np.concatenate([zero, -limits]),
            np.concatenate([limits, zero]),
        )
        return self._keep_one(X, solution.coefficients.reshape(2, -1).sum(axis=0), solution)

    def predict(self, X: Any) -> Floats:
        """Return the function's value at each sample."""
        return self._values(X)[:, 0]


@dataclass(eq=False)
class OneClassSVM(_SupportVectorMachine):
    """A region around the samples: min ½αᵀKα with 0 ≤ αᵢ ≤ 1 and Σαᵢ = `nu`·n.

    At most a share `nu` of them fall outside, and at least that share are support vectors.
    Its other options and its fitted state are those of `SVC`.
    """

    _: KW_ONLY
    nu: float = 0.5
    _estimator_type = "outlier_detector"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit on unlabelled samples. `y` is ignored."""
        X = self._training(X)
        if number("nu", self.nu) > 1:
            raise InputError(f"nu is a share of the samples, so at most 1, not {self.nu}")
        limits = weights(sample_weight, len(X))
        spent = np.cumsum(limits)
        start = np.where(spent <= self.nu * spent[-1], limits, 0.0)
        if len(partial := np.flatnonzero(start < limits)):
            start[partial[0]] = np.clip(self.nu * spent[-1] - start.sum(), 0, limits[partial[0]])
        solution = self._solve(X, np.zeros(len(X)), np.zeros(len(X)), limits, start)
        return self._keep_one(X, solution.coefficients, solution)

    def decision_function(self, X: Any) -> Floats:
        """Return values that are positive inside the region and negative outside."""
        return self._values(X)[:, 0]

    @property
    def offset_(self) -> Floats:
        """The value of `score_samples` on the region's boundary."""
        return -self.intercept_

    def score_samples(self, X: Any) -> Floats:
        """Return Σαᵢk(xᵢ, x), which is lower for a less typical sample."""
        return self._expand(self._queries(X))[:, 0]

    def predict(self, X: Any) -> NDArray[np.int_]:
        """Return 1 inside the region and −1 outside."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> NDArray[np.int_]:
        """Fit, and label the training samples."""
        return self.fit(X, sample_weight=sample_weight).predict(X)
