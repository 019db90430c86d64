"""Directions in feature space: of most variance (PCA), or most shared by two views (CCA)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg

from surfrecon._support.arguments import Floats, number, whole
from surfrecon.errors import InputError
from surfrecon.kernels.base import Kernel, require_kernel
from surfrecon.kernels.inputs import Samples, vectors_or_objects
from surfrecon.learn.estimator import Machine
from surfrecon.learn.names import Transformer
from surfrecon.solvers.eigen import leading_eigenpairs, signs
from surfrecon.solvers.gram import gram_of

_INSTEAD = "Fit on a subsample, then transform the rest"


class _Axes:
    """The principal axes of samples in feature space: K centred is `vectors`·`values`·`vectors`ᵀ.

    Axes whose variance is lost in rounding are left out.
    """

    def __init__(self, kernel: Kernel, samples: Samples, count: int) -> None:
        K = gram_of(kernel, samples).dense()
        rounding = 4 * len(K) * np.finfo(np.float64).eps * max(K.max(), -K.min())
        self.kernel, self.samples, self._means = kernel, samples, K.mean(axis=0)
        values, vectors = leading_eigenpairs(self._centred(K), count)
        self.values, self.vectors = values[values > rounding], vectors[:, values > rounding]

    def project(self, X: Samples, dual: Floats) -> Floats:
        """Return the centred k(X, samples) @ dual."""
        return gram_of(self.kernel, self.samples).reduce(X, lambda K, _: self._centred(K) @ dual)

    def _centred(self, K: Floats) -> Floats:
        K -= self._means
        K -= K.mean(axis=1, keepdims=True)
        return K


@dataclass(eq=False)
class KernelPCA(Transformer, Machine):
    """Principal components in feature space, in quadratic memory.

    n_components: how many to keep. None keeps all that have variance; any beyond those are zero.

    Fitted: `eigenvalues_` and `eigenvectors_` of the centred Gram matrix, largest first.
    """

    _: KW_ONLY
    n_components: int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components. `y` is ignored."""
        X = self._training(X)
        self._require_definite(self._kernel)
        wanted = None if self.n_components is None else whole("n_components", self.n_components)
        self._require_memory(len(X), 4 if wanted is None else 2, _INSTEAD)
        self._axes = axes = _Axes(self._kernel, X, wanted or len(X))
        missing = min(wanted, len(X)) - len(axes.values) if wanted else 0
        self.eigenvalues_ = np.pad(axes.values, (0, missing))
        self.eigenvectors_ = np.pad(axes.vectors, ((0, 0), (0, missing)))
        self._n_features_out = len(self.eigenvalues_)
        return self

    def transform(self, X: Any) -> Floats:
        """Return the (n, n_components) coordinates along the components."""
        samples = self._queries(X)
        roots = np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, 1.0))
        return self._output(self._axes.project(samples, self.eigenvectors_ / roots), X)

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit, and return the coordinates of the training samples."""
        return self._output(self.fit(X).eigenvectors_ * np.sqrt(self.eigenvalues_), X)


@dataclass(eq=False)
class KernelCCA(Transformer, Machine):
    """Functions u of X and v of y that are as correlated as can be, in cubic time.

    It maximises uᵀv/√((uᵀu + α‖u‖²)(vᵀv + α‖v‖²)) over the centred values at the samples, where
    ‖·‖ is the norm in feature space. Without α a rich kernel can correlate anything.

    kernel_y: the kernel on the second view, by default the same as on the first.

    Fitted: `correlations_`, of each pair on the training samples.
    """

    kernel_y: Kernel | None = None
    _: KW_ONLY
    n_components: int = 1
    alpha: float = 1.0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on two views of the same n things. A flat `y` of numbers is one feature."""
        X = self._training(X)
        other = self._kernel if self.kernel_y is None else require_kernel(self.kernel_y, "kernel_y")
        Y = _second_view(other, y).copy()
        if len(X) != len(Y):
            raise InputError(f"X has {len(X)} samples but y has {len(Y)}")
        count, alpha = whole("n_components", self.n_components), number("alpha", self.alpha)
        self._require_definite(self._kernel)
        self._require_definite(other)
        self._require_memory(len(X), 10, _INSTEAD)

        self._views = first, second = _Axes(self._kernel, X, len(X)), _Axes(other, Y, len(Y))
        if count > (rank := min(len(first.values), len(second.values))):
            raise InputError(f"n_components is {count}, but these {len(X)} samples allow {rank}")
        # In these coordinates each regularised variance is the identity, and an SVD remains.
        left, right = (v.vectors * np.sqrt(v.values / (v.values + alpha)) for v in self._views)
        U, _, Vt = linalg.svd(left.T @ right, full_matrices=False)
        directions = U[:, :count], Vt[:count].T
        u, v = left @ directions[0], right @ directions[1]
        self._duals = [
            view.vectors
            @ (direction / np.sqrt(view.values * (view.values + alpha))[:, None])
            * (signs(u) / values.std(axis=0))
            for view, direction, values in zip(self._views, directions, (u, v), strict=True)
        ]
        self._n_features_out = count
        self.correlations_ = (u * v).mean(axis=0) / (u.std(axis=0) * v.std(axis=0))
        return self

    def transform(self, X: Any, y: Any = None) -> Any:
        """Return u(X), or (u(X), v(y)) if `y` is given. Each has variance 1 in training."""
        samples = self._queries(X)
        first, second = self._views
        u = self._output(first.project(samples, self._duals[0]), X)
        if y is None:
            return u
        return u, second.project(_second_view(second.kernel, y), self._duals[1])

    def fit_transform(self, X: Any, y: Any) -> Floats:
        """Fit, and return u(X), as the next step of a pipeline expects."""
        return self.fit(X, y).transform(X)

    def score(self, X: Any, y: Any) -> float:
        """Return the mean correlation of the pairs on these samples."""
        u, v = map(np.asarray, self.transform(X, y))
        return float(np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(u.T, v.T, strict=True)]))


def _second_view(kernel: Kernel, y: Any) -> Samples:
    if y is None:
        raise InputError("KernelCCA needs a second view y")
    samples = vectors_or_objects(y)
    flat = samples.ndim == 1 and samples.dtype.kind in "biuf"
    return kernel.samples(samples[:, None] if flat else y)
