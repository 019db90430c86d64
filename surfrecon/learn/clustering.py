"""Spectral clustering."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from surfrecon._support.arguments import Floats, whole
from surfrecon.errors import InputError, InputWarning
from surfrecon.learn.estimator import Machine
from surfrecon.solvers.eigen import leading_eigenpairs
from surfrecon.solvers.gram import gram_of

_MOST_ROUNDS = 100


@dataclass(eq=False)
class SpectralClustering(Machine):
    """Clusters from the leading eigenvectors of D^(−1/2)·K·D^(−1/2), in quadratic memory.

    The kernel is an affinity between different samples, and D holds its row sums. It must not be
    negative, but need not be definite, so the windows serve. Nothing is random.

    Fitted: `labels_`, numbered in order of first appearance.
    """

    _: KW_ONLY
    n_clusters: int = 2
    _estimator_type = "clusterer"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the samples. `y` is ignored."""
        X = self._training(X)
        count = whole("n_clusters", self.n_clusters)
        if count > len(X):
            raise InputError(f"n_clusters is {count}, but there are only {len(X)} samples")
        self._require_memory(len(X), 3, "Cluster a subsample, and label the rest with SVC")
        K = gram_of(self._kernel, X).dense()
        if K.min() < 0 or self._kernel.order:
            raise InputError(
                f"{self._kernel!r} is no affinity on these samples: it is negative or grows with "
                "distance. Use a kernel such as Gaussian"
            )
        np.fill_diagonal(K, 0.0)
        # A sample without neighbours is a piece of its own.
        np.fill_diagonal(K, ~K.any(axis=1))
        scales = 1 / np.sqrt(K.sum(axis=1))
        K *= scales
        K *= scales[:, None]
        values, vectors = leading_eigenpairs(K, count + 1)
        if len(values) > count and values[count] > 1 - 1e-12:
            warnings.warn(
                f"the samples fall into more than {count} unconnected pieces, so the clusters are "
                "arbitrary. Raise the kernel's scale or n_clusters",
                InputWarning,
                stacklevel=2,
            )
        _, first, codes = np.unique(_group(vectors[:, :count]), True, True)
        self.labels_ = np.argsort(np.argsort(first))[codes]
        return self

    def fit_predict(self, X: Any, y: Any = None) -> NDArray[np.intp]:
        """Fit, and return `labels_`."""
        return self.fit(X).labels_


def _group(vectors: Floats) -> NDArray[np.intp]:
    """k-means on the rows' directions, started from the most independent rows."""
    count = vectors.shape[1]
    pivots = linalg.qr(vectors.T, mode="r", pivoting=True)[1][:count]
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    points = vectors / np.where(lengths > 0, lengths, 1.0)
    centres, groups = points[pivots], np.full(len(points), -1)
    for _ in range(_MOST_ROUNDS):
        nearest = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        if (nearest == groups).all():
            break
        groups = nearest
        for group in np.unique(groups):
            centres[group] = points[groups == group].mean(axis=0)
    return groups
