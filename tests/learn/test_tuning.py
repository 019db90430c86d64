"""Gaussian processes that maximise their likelihood."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, RationalQuadratic, WhiteKernel

from surfrecon import InputError
from surfrecon.kernels import (
    Epanechnikov,
    Gaussian,
    Kernel,
    Linear,
    Matern,
    Polyharmonic,
    Polynomial,
    Spectrum,
    radial,
)
from surfrecon.kernels.tuning import parameters_of, with_values
from surfrecon.learn import GaussianProcess

pytestmark = pytest.mark.filterwarnings("error")

_random = np.random.default_rng(0)
X, NOISE = _random.uniform(-3, 3, (120, 2)), _random.normal(size=120)
F = np.sin(2 * X[:, 0]) + 0.3 * X[:, 1]
T = F + 0.1 * NOISE


@radial
def rational(r, alpha=1):
    return (1.0 + r * r / (2 * alpha)) ** -alpha


@dataclass(frozen=True)
class Manhattan(Kernel):
    width: float = 1
    growth: float = 0.0

    def gram(self, X, Y):
        near = np.exp(-np.abs(X[:, None] - Y).sum(axis=2) / self.width)
        return near * np.exp(self.growth * (X[:, :1] + Y[:, 0]))


@pytest.mark.parametrize(
    ("ours", "theirs", "t"),
    [
        (1.0 * Gaussian([1, 1]), 1.0 * RBF([1, 1]), T),
        (1.0 * rational(), 1.0 * RationalQuadratic(), np.abs(F) + 0.1 * NOISE),
        (Gaussian() + 1.0 * Linear(), RBF() + 1.0 * DotProduct(0, "fixed"), np.c_[T, T[::-1]]),
    ],
)
def test_reaches_the_optimum_of_scikit_learn(ours, theirs, t):
    model = GaussianProcess(ours, optimize=True).fit(X, t)
    peer = GaussianProcessRegressor(theirs + WhiteKernel()).fit(X, t)
    best = peer.log_marginal_likelihood_value_
    assert model.log_marginal_likelihood_ == pytest.approx(best, abs=0.01)
    assert model.noise_variance_ == pytest.approx(peer.kernel_.k2.noise_level, rel=0.02)
    np.testing.assert_allclose(model.predict(X), peer.predict(X), atol=0.01)
    assert model.kernel is ours


@pytest.mark.parametrize(
    ("kernel", "noise"),
    [
        (Polyharmonic(scale=[1, 1]), 0.01),
        (Matern(1.5) * Polynomial(1) + 1, np.linspace(0.5, 2, 120)),
        (2 * Manhattan().normalized() + Manhattan(), 0.01),
        (1.0 * Matern(0.5).warped(np.arcsinh), 0),
    ],
)
def test_no_small_change_is_more_likely(kernel, noise):
    model = GaussianProcess(kernel, noise, optimize=True).fit(X, T)
    values = np.array([*(value for _, value in parameters_of(model.kernel_)), 1])
    for factors in np.vstack([1 + 0.05 * np.eye(len(values)), 1 - 0.05 * np.eye(len(values))]):
        other = with_values(model.kernel_, (values * factors)[:-1])
        near = GaussianProcess(other, factors[-1] * model.noise_variance_).fit(X, T)
        assert near.log_marginal_likelihood_ < model.log_marginal_likelihood_ + 0.005
    assert np.shape(model.noise_variance_) == np.shape(noise)
    assert np.any(model.noise_variance_) == np.any(noise)


@pytest.mark.parametrize(("length", "height"), [(1e4, 1), (1e-4, 1), (1, 1e5), (1e3, 1e-5)])
def test_the_result_does_not_depend_on_units(length, height):
    def predicted(length, height):
        model = GaussianProcess(1.0 * Gaussian([1, 1]), optimize=True).fit(length * X, height * T)
        return model.predict(length * X / 2) / height

    np.testing.assert_allclose(predicted(length, height), predicted(1, 1), atol=0.002)


def test_what_is_tuned_and_what_is_kept():
    kernel = (2 * Matern(1.5, [3, 4]) + 0 * Polynomial(2, 0, 5)) * rational(6, alpha=-7) ** 2
    assert [value for _, value in parameters_of(kernel)] == [3, 4, 2, 5, 6, -7, 1]
    assert with_values(kernel, [3, 4, 2, 5, 6, -7, 1]) == kernel
    assert GaussianProcess(kernel.left).fit(X, T).kernel_ == kernel.left


def test_exact_constant_and_wordy_targets():
    model = GaussianProcess(1.0 * Gaussian([1, 1]), optimize=True)
    assert np.abs(model.fit(X, F).predict(X) - F).max() < 1e-4
    for level in (0, 3):
        np.testing.assert_allclose(model.fit(X, 0 * F + level).predict(X / 2), level, atol=1e-4)
    words = ["a" * n + "b" * (n % 3) for n in range(1, 20)]
    model = GaussianProcess(1.0 * Spectrum(1), optimize=True).fit(words, [*map(len, words)])
    assert model.predict(["abab"]) == pytest.approx(4, abs=1e-3)
    with pytest.raises(InputError, match="not positive definite"):
        GaussianProcess(Epanechnikov(), optimize=True).fit(X, T)
