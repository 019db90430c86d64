"""Local kernel regression against the dense solve, and where samples are few or odd."""

import numpy as np
import pytest

from surfrecon._support.parallel import running
from surfrecon.kernels import Gaussian, Matern, Polyharmonic, Polynomial, Wendland
from surfrecon.kernels.monomials import monomials
from surfrecon.learn import LocalKernelRidge
from surfrecon.solvers.ridge import solve_ridge


def wave(X):
    return np.sin(3 * X[:, 0]) * np.cos(2 * X[:, -1])


@pytest.mark.parametrize("dimensions", [1, 2, 5])
@pytest.mark.parametrize(
    "kernel", [Polyharmonic(), Matern(1.5), Wendland(2.0), Polynomial(degree=2) + Gaussian()]
)
def test_patches_that_hold_every_sample_give_the_dense_solve(kernel, dimensions):
    X, queries = np.random.default_rng(0).random((2, 29, dimensions))
    mean, std = LocalKernelRidge(kernel, 0.01).fit(X, wave(X)).predict(queries, return_std=True)
    tail, rows = (monomials(part, max(kernel.order, 1)) for part in (X, queries))
    dense, cross = solve_ridge(kernel(X), 0.01, wave(X), tail=tail), kernel(queries, X)
    amplitude = wave(X) @ dense.weights / (len(X) - tail.shape[1])
    np.testing.assert_allclose(mean, cross @ dense.weights + rows @ dense.tail_weights, atol=1e-6)
    variance = amplitude * dense.variance(cross, kernel.diag(queries), rows)
    np.testing.assert_allclose(std, np.sqrt(variance), rtol=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-8, 0), (1e8, 0), (100, 5e6)])
def test_smooths_noise_and_knows_its_error_in_any_units(scale, shift):
    rng = np.random.default_rng(1)
    X, queries = rng.random((5000, 2)), rng.random((1000, 2))
    y = np.column_stack([wave(X) + rng.normal(0, 0.05, len(X)), wave(X)])
    model = LocalKernelRidge().fit(X * scale + shift, y)
    mean, std = model.predict(queries * scale + shift, return_std=True)
    noisy, clean = mean.T - wave(queries)
    assert noisy.std() < 0.02
    assert clean.std() < 1e-4
    assert 0.7 < (noisy / std[:, 0]).std() < 1.4


@pytest.mark.parametrize("dimensions", [2, 4])
def test_is_continuous_among_the_samples_and_far_from_them(dimensions):
    rng = np.random.default_rng(2)
    model = LocalKernelRidge(alpha=0.01).fit(rng.random((500, dimensions)), rng.normal(size=500))

    def largest_step(count):
        line = np.linspace([-1.0] * dimensions, rng.uniform(1.99, 2, dimensions), count)
        return np.abs(np.diff(model.predict(line))).max()

    # A jump would stay as large however finely the line is sampled.
    assert largest_step(40_000) < 0.2 * largest_step(4000)


def test_repeated_samples_and_samples_on_a_line():
    X = np.repeat(np.linspace([0, 0], [1, 2], 50), 60, axis=0)
    mean, std = LocalKernelRidge().fit(X, X[:, 0]).predict(X[::60], return_std=True)
    np.testing.assert_allclose(mean, X[::60, 0], atol=1e-3)
    assert np.isfinite(std).all()


def test_the_same_bytes_at_any_thread_count():
    X, results = np.random.default_rng(3).random((20_000, 2)), set()
    for threads in (1, 3):
        with running(threads):
            results.add(LocalKernelRidge().fit(X, wave(X)).predict(X + 1e-3).tobytes())
    assert len(results) == 1
