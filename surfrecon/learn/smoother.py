"""The kernel smoother."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from surfrecon._support.arguments import Floats
from surfrecon.errors import InputError, InputWarning
from surfrecon.learn.estimator import Machine, Regressor, targets, weights
from surfrecon.solvers.gram import gram_of


@dataclass(eq=False)
class NadarayaWatson(Regressor, Machine):
    """The local average Σk(x, xᵢ)tᵢ / Σk(x, xᵢ). It solves nothing, so it takes the windows.

    >>> from surfrecon.kernels import Uniform
    >>> NadarayaWatson(Uniform()).fit([[0], [1], [5]], [2, 4, 9]).predict([[0.5]]).tolist()
    [3.0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep the samples and their (n,) or (n, k) targets."""
        X = self._training(X)
        if self._kernel.order:
            raise InputError(f"{self._kernel!r} grows with distance, so it cannot weigh an average")
        t, self._weights = targets(y, len(X)), weights(sample_weight, len(X)).copy()
        self.samples_, self.targets_ = X, t
        return self

    def predict(self, X: Any) -> Floats:
        """Return the averages. A window that holds no sample gives NaN, with a warning."""
        X = self._queries(X)
        columns = np.column_stack([np.ones(len(self.targets_)), self.targets_])
        sums = gram_of(self._kernel, self.samples_).product(X, columns * self._weights[:, None])
        # Below the smallest normal float, a Gaussian's weights have lost their digits.
        empty = np.abs(sums[:, :1]) < np.finfo(np.float64).tiny
        if empty.any():
            warnings.warn(
                f"{empty.sum()} of {len(X)} points have no sample within reach of "
                f"{self._kernel!r} and get NaN. Raise its scale",
                InputWarning,
                stacklevel=2,
            )
        averages = sums[:, 1:] / np.where(empty, np.nan, sums[:, :1])
        return averages.reshape(len(X), *self.targets_.shape[1:])
