"""Each built-in kernel against its formula, or against a library that has it."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.spatial.distance import cdist
from scipy.special import xlogy
from sklearn.gaussian_process import kernels as theirs
from sklearn.metrics import pairwise

from surfrecon import InputError
from surfrecon import kernels as k

rng = np.random.default_rng(1)
# More samples than one panel, and a width that is no multiple of four.
X, Y = rng.normal(size=(9, 6)), rng.normal(size=(300, 6))
R = np.linspace(0, 1.5, 31)


def along_a_line(kernel, radii=R):
    return kernel([[0.0]], np.reshape(radii, (-1, 1)))[0]


@pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (k.Gaussian(1.7), theirs.RBF(1.7)),
        *((k.Matern(nu, 1.7), theirs.Matern(1.7, nu=nu)) for nu in (0.5, 1.5, 2.5)),
        (k.Linear(), pairwise.linear_kernel),
        (k.Polynomial(5, 2.0, 2.0), lambda X, Y: pairwise.polynomial_kernel(X, Y, 5, 0.25, 2.0)),
        (k.ExponentialDot(2.0), lambda X, Y: np.exp(X @ Y.T / 4)),
        (k.Linear(X[:4].T @ X[:4]), lambda A, B: A @ X[:4].T @ X[:4] @ B.T),
    ],
)
def test_matches_the_reference(ours, reference):
    np.testing.assert_allclose(ours(X, Y), reference(X, Y), rtol=1e-12, atol=1e-12)


WINDOWS = {
    k.Uniform: 0.5 + 0 * R,
    k.Triangle: 1 - R,
    k.Epanechnikov: 3 / 4 * (1 - R**2),
    k.Quartic: 15 / 16 * (1 - R**2) ** 2,
    k.Triweight: 35 / 32 * (1 - R**2) ** 3,
    k.Cosine: np.pi / 4 * np.cos(np.pi * R / 2),
}


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        *((window(), values * (R <= 1)) for window, values in WINDOWS.items()),
        (k.GaussianDensity(), np.exp(-(R**2) / 2) / math.sqrt(2 * math.pi)),
        (k.Wendland(smoothness=0), (1 - R) ** 2 * (R < 1)),
        (k.Wendland(), (1 - R) ** 4 * (4 * R + 1) * (R < 1)),
        (k.Wendland(smoothness=2), (1 - R) ** 6 * (35 * R**2 + 18 * R + 3) / 3 * (R < 1)),
        (k.Polyharmonic(1), -R),
        (k.Polyharmonic(2), xlogy(R**2, R)),
        (k.Polyharmonic(), R**3),
        (k.Polyharmonic(4), -xlogy(R**4, R)),
        (k.Polyharmonic(5, 2.0), -((R / 2) ** 5)),
    ],
)
def test_profile(kernel, expected):
    np.testing.assert_allclose(along_a_line(kernel), expected, atol=1e-14)


@pytest.mark.parametrize("window", [*WINDOWS, k.GaussianDensity])
def test_windows_integrate_to_one(window):
    half, _ = quad(lambda r: along_a_line(window(), r)[0], 0, 9, points=[1])
    assert half == pytest.approx(0.5)


@pytest.mark.parametrize("window", WINDOWS)
def test_compact_windows_are_not_definite_in_three_dimensions(window):
    grid = np.mgrid[:7, :7, :7].reshape(3, -1).T
    results = {scale: k.check_kernel(window(scale), grid) for scale in (1.4, 2.0, 3.0)}
    scale = min(results, key=lambda scale: results[scale].min_eigenvalue)
    witness = results[scale].witness
    assert witness @ window(scale)(grid) @ witness < -1e-3
    for kernel in window(), window() + k.Gaussian(), 2 * window() * k.Gaussian(), window().exp():
        assert not kernel.definite
        with pytest.raises(InputError, match="not positive definite"):
            kernel.require_definite()


def test_wendland_steepens_beyond_three_dimensions():
    r = cdist(X, Y) / 5
    expected = (1 - r) ** 6 * (6 * r + 1) * (r < 1)
    np.testing.assert_allclose(k.Wendland(5.0)(X, Y), expected, atol=1e-14)


def test_gaussian_keeps_its_digits_far_from_the_origin():
    near = np.round(Y * 1024) / 1024
    np.testing.assert_array_equal(k.Gaussian()(near + 2.0**30), k.Gaussian()(near))


def test_normalised_exponential_dot_product_is_the_gaussian():
    np.testing.assert_allclose(k.ExponentialDot(1.5).normalized()(X, Y), k.Gaussian(1.5)(X, Y))


def test_squared_dot_product_has_the_textbook_features():
    x1, x2 = X[:, :2].T
    features = np.column_stack([x1**2, math.sqrt(2) * x1 * x2, x2**2])
    square = k.Polynomial(2, 0)
    np.testing.assert_allclose(square.features(X[:, :2]), features)
    np.testing.assert_allclose(square(X[:, :2]), features @ features.T)


@pytest.mark.parametrize(
    "make",
    [
        lambda: k.Gaussian(0),
        lambda: k.Gaussian(math.inf),
        lambda: k.Gaussian("1"),
        lambda: k.Uniform(-1),
        lambda: k.Matern(nu=2),
        lambda: k.Wendland(smoothness=3),
        lambda: k.Polyharmonic(2.5),
        lambda: k.Polynomial(0),
        lambda: k.Polynomial(2, -1),
        lambda: k.Linear([[1, 2], [2, 1]]),
        lambda: k.Linear([[1, 0], [1, 1]]),
        lambda: k.Linear([1, 2]),
        lambda: k.Spectrum(0),
    ],
)
def test_bad_parameters_are_refused(make):
    with pytest.raises(InputError, match="must be"):
        make()
