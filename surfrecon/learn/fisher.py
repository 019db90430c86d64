"""Fisher's discriminant in feature space."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from surfrecon._support.arguments import Floats, number, whole
from surfrecon.errors import InputError
from surfrecon.learn.estimator import Classifier, Machine, classes
from surfrecon.learn.names import Transformer
from surfrecon.solvers.eigen import leading_eigenpairs, signs
from surfrecon.solvers.gram import gram_of
from surfrecon.solvers.ridge import solve_ridge


@dataclass(eq=False)
class KernelFisher(Classifier, Transformer, Machine):
    """The directions w that maximise wᵀS_B·w / wᵀ(S_W + αI)w, in cubic time.

    S_B and S_W are the scatter between and within classes. There is one direction fewer than there
    are classes, and each is scaled to a regularised variance of 1 within classes.

    n_components: how many directions `transform` returns. `predict` uses them all.

    Fitted: `classes_`, `dual_coef_`, and `means_`, the centres of the classes along the directions.
    """

    _: KW_ONLY
    alpha: float = 1e-3
    n_components: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on labels `y` of any type."""
        self._samples = X = self._training(X)
        names, codes = classes(y, len(X))
        alpha, most = number("alpha", self.alpha), len(names) - 1
        kept = most if self.n_components is None else whole("n_components", self.n_components)
        if kept > most:
            raise InputError(f"n_components is {kept}, but {most + 1} classes allow {most}")
        self._n_features_out = kept
        self._require_definite(self._kernel)
        self._require_memory(len(X), 2, "Use SVC, which never holds the matrix, or a subsample")

        # The directions lie among the ridge regressions of the classes' indicators.
        sizes = np.bincount(codes)
        members = codes[:, None] == np.arange(len(names))
        scores = (members - sizes / len(X)) / np.sqrt(sizes)
        K = gram_of(self._kernel, X).dense()
        solution = solve_ridge(K, alpha, scores, tail=np.ones((len(X), 1)))
        fitted = scores - alpha * solution.weights
        between, turn = leading_eigenpairs(scores.T @ fitted, most)
        # This is 1 − between, without the cancellation.
        within = alpha * np.einsum("ij,ij->j", scores @ turn, solution.weights @ turn)
        useful = between > 1e-12
        turn *= useful * np.sqrt(len(X) / np.where(useful, between * within, 1.0))
        means = (members / sizes).T @ fitted @ turn
        # Signs from the last class, so that for two classes the second is on the positive side.
        turn *= signs(means[-1:])

        self._offset, self._log_priors = solution.tail_weights[0] @ turn, np.log(sizes / len(X))
        self.classes_, self.dual_coef_ = names, solution.weights @ turn
        self.means_ = means * signs(means[-1:])
        return self

    def transform(self, X: Any) -> Floats:
        """Return the coordinates along the directions, the most telling first."""
        return self._output(self._coordinates(X)[:, : self._n_features_out], X)

    def fit_transform(self, X: Any, y: Any) -> Floats:
        """Fit, and return the coordinates of the training samples."""
        return self.fit(X, y).transform(X)

    def decision_function(self, X: Any) -> Floats:
        """Return (n, classes) log posteriors up to a constant; for two classes, (n,) log odds."""
        scores = self._coordinates(X) @ self.means_.T
        scores += self._log_priors - (self.means_**2).sum(axis=1) / 2
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _coordinates(self, X: Any) -> Floats:
        X = self._queries(X)
        return gram_of(self._kernel, self._samples).product(X, self.dual_coef_) + self._offset
