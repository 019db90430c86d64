"""Kernel regression by partition of unity: many small overlapping fits, blended.

A query blends the patches whose centres are nearest, with the weights ((D − d)/d)² of Franke and
Little, where D is the distance of the next centre. A patch's weight is thus zero where it joins or
leaves the blend, so the result is continuous everywhere, far from the samples too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from surfrecon._support.arguments import Floats, whole
from surfrecon._support.lanes import WIDTH
from surfrecon._support.memory import require_memory
from surfrecon._support.parallel import map_blocks, thread_count
from surfrecon.kernels import Kernel, Polyharmonic
from surfrecon.kernels.inputs import vectors
from surfrecon.learn.estimator import Machine, Regressor, targets
from surfrecon.learn.ridge import candidate_alphas
from surfrecon.solvers.local import bending, fit_local, merge_repeats
from surfrecon.solvers.predict import predict_batch
from surfrecon.solvers.tail import exponents
from surfrecon.solvers.variances import posterior_variances
from surfrecon.spatial.neighbours import nearest, spread_points
from surfrecon.spatial.tree import build_tree

_CUBIC = Polyharmonic()
_NEIGHBORS = 48
_CORE = 0.45  # every sample is among this share of some patch's nearest samples
_BLENDED = 3  # patches for each query
# What alpha="auto" tries, relative to the kernel's variance over a third of the patch's radius:
# from interpolation to little more than the tail.
_AUTO = 10.0 ** np.array([-8, -2.5, -1, 0.5, 3])
_BLOCK = 8192


@dataclass(eq=False)
class LocalKernelRidge(Regressor, Machine):
    """Kernel ridge regression on overlapping patches of vectors, in linear time and memory.

    Each patch fits a constant, or the kernel's polynomial tail, beside the kernel.

    alpha: a number; or a list, or "auto", which each patch averages over by their likelihood.
    neighbors: the samples in a patch. By default 48, or three for each term of a longer tail.

    Fitted: `centers_`, and `alpha_` with a row for each of those patches.

    >>> x = np.linspace(0, 10, 1000)[:, None]
    >>> LocalKernelRidge().fit(x, np.sin(x[:, 0])).predict([[np.pi / 6]]).round(6).tolist()
    [0.5]
    """

    kernel: Kernel = _CUBIC
    alpha: Any = "auto"
    neighbors: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on (n, dim) samples and (n,) or (n, k) targets."""
        X = self._training(X)
        X, t, repeats = merge_repeats(X, targets(y, len(X)))
        alphas = candidate_alphas(self.alpha)
        self._kernel.require_definite()
        self._order, self._shape = max(self._kernel.order, 1), t.shape[1:]
        terms = len(exponents(X.shape[1], self._order))
        wanted = max(_NEIGHBORS, 3 * terms) if self.neighbors is None else self.neighbors
        size = min(whole("neighbors", wanted), len(X))
        rows = -(-size // WIDTH) * WIDTH
        require_memory(rows, rows, copies=64, task="a patch", instead="Use fewer neighbors")

        samples = _Index(X, size)
        centres = X[samples.spread(max(round(_CORE * size), 1))]
        count, columns = len(centres), t.reshape(len(t), -1).T
        self._sites, self._radii = np.empty((count, X.shape[1], rows)), np.empty(count)
        self._noise = np.full((count, rows), np.inf)
        self._weights = np.empty((len(columns), count, rows + terms))
        self._amplitudes, self._factors = np.empty((2, len(columns), count))
        self._centres, self._index = centres, _Index(centres, _BLENDED + 1)

        def fit(start: int, stop: int) -> None:
            part = slice(start, stop)
            members, distances = samples.nearest(centres[part])
            self._noise[part, :size] = 1 / repeats[members]
            members = members[:, np.minimum(np.arange(rows), size - 1)]
            self._sites[part] = X[members].mT
            self._radii[part] = np.where(distances[:, -1] > 0, distances[:, -1], 1.0)
            factors = self._automatic(part) if alphas is None else np.maximum(alphas, 1e-300)
            for column, values in enumerate(columns):
                fits = fit_local(
                    self._kernel, self._sites[part], values[members], self._noise[part], factors,
                    order=self._order, tail_sites=self._tail_sites(part),
                )  # fmt: skip
                self._weights[column, part] = fits.weights
                self._amplitudes[column, part], self._factors[column, part] = fits[1:3]

        map_blocks(fit, count, WIDTH * max(1, 125_000 // rows**2))
        self.centers_, self.alpha_ = centres, self._factors.T.reshape(count, *self._shape)
        return self

    def predict(self, X: Any, *, return_std: bool = False) -> Any:
        """Return the values, and on request the deviations of f, without the noise, in that shape.

        Each patch takes the kernel's amplitude from its own targets.
        """
        X = self._queries(X)
        mean = self._blend(X, self._values)
        return (mean, self._blend(X, self._deviations)) if return_std else mean

    def _read(self, X: Any) -> Floats:
        return self._kernel.samples(vectors(X))

    def _automatic(self, part: slice) -> Floats:
        centres = self._centres[part]
        steps = np.full(centres.shape, centres.shape[1] ** -0.5 / 3) * self._radii[part, None]
        sizes = bending(self._kernel, centres, steps, self._order)
        return np.where(sizes > 0, sizes, 1.0)[:, None] * _AUTO

    def _tail_sites(self, part: slice | np.ndarray) -> Floats:
        return (self._sites[part] - self._centres[part, :, None]) / self._radii[part, None, None]

    def _blend(self, X: Floats, local: Callable[..., Floats]) -> Floats:
        result, order = np.empty((len(X), len(self._weights))), _Index(X, 1).spread(1)

        def blend(start: int, stop: int) -> None:
            rows = order[start:stop]
            patches, distances = self._index.nearest(X[rows])
            weights = _franke_little(distances)
            patches = patches[:, : weights.shape[1]].ravel()
            queries = X[rows].repeat(weights.shape[1], axis=0)
            places = (queries - self._centres[patches]) / self._radii[patches, None]
            for column in range(result.shape[1]):
                values = local(column, patches, queries, places).reshape(weights.shape)
                result[rows, column] = np.einsum("qp,qp->q", weights, values)

        map_blocks(blend, len(X), _BLOCK)
        return result.reshape(len(X), *self._shape)

    def _values(self, column: int, patches: np.ndarray, queries: Floats, places: Floats) -> Floats:
        return predict_batch(
            self._kernel, self._sites, self._weights[column], patches, queries,
            order=self._order, tail_queries=places,
        )  # fmt: skip

    def _deviations(
        self, column: int, patches: np.ndarray, queries: Floats, places: Floats
    ) -> Floats:
        used, renumbered = np.unique(patches, return_inverse=True)
        noise = self._factors[column, used, None] * self._noise[used]
        variances = posterior_variances(
            self._kernel, self._sites[used], noise, renumbered, queries,
            order=self._order, tail_sites=self._tail_sites(used), tail_queries=places,
        )  # fmt: skip
        return np.sqrt(self._amplitudes[column, patches] * variances)


def _franke_little(distances: Floats) -> Floats:
    """Weights that sum to 1, from sorted distances. A spare last centre only sets their reach."""
    reach = distances[:, -1:] + 1e-150
    near = distances[:, :_BLENDED] / reach
    spare = distances.shape[1] > _BLENDED
    # The small terms serve a query on a centre, and one that is equally far from them all.
    weights = ((1 - spare * near + 1e-9) / (near + 1e-9)) ** 2
    return weights / weights.sum(axis=1, keepdims=True)


class _Index:
    """Finds the `count` nearest points: by our own k-d tree where it can, else by SciPy's."""

    def __init__(self, points: Floats, count: int) -> None:
        self._points, self._count = points, min(count, len(points))
        self._own = points.shape[1] <= 3
        if self._own:
            self._tree: Any = build_tree(_in_space(points))
        else:
            from scipy.spatial import cKDTree

            self._tree = cKDTree(points)

    def nearest(self, queries: Floats) -> tuple[np.ndarray, Floats]:
        """The rows of the nearest points, nearest first, and their distances."""
        if not self._own:
            ranks = range(1, self._count + 1)
            distances, rows = self._tree.query(queries, ranks, workers=thread_count())
            return rows, distances
        rows = self._tree.order[nearest(self._tree, _in_space(queries), self._count)[0]]
        steps = self._points.take(rows, axis=0) - queries[:, None]
        return rows, np.sqrt(np.einsum("qkd,qkd->qk", steps, steps))

    def spread(self, count: int) -> np.ndarray:
        """Rows in spatial order, such that every point is among the `count` nearest of one."""
        if not self._own:
            return self._tree.indices
        return self._tree.order[spread_points(self._tree, count) if count > 1 else slice(None)]


def _in_space(points: Floats) -> Floats:
    return np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
