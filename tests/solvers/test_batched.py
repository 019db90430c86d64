"""The batched solve against the dense one and against SciPy."""

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

from surfrecon.kernels import Gaussian, Linear, Matern, Polyharmonic, Polynomial, Wendland, radial
from surfrecon.solvers.batched import solve_batch
from surfrecon.solvers.predict import predict_batch
from surfrecon.solvers.ridge import solve_ridge
from surfrecon.solvers.tail import monomials

# The lifted systems have condition numbers up to 1e9, and a jitter of 1e-14 of their size.
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}


@radial
def inverse_quadric(r):
    return 1 / (1 + r * r)


@radial
def indefinite(r):
    return -(r**3)


KERNELS = [
    Polyharmonic(),
    Polyharmonic(power=2),
    Polyharmonic(power=5),
    Gaussian(scale=0.5),
    Matern(nu=1.5),
    Wendland(scale=1.5),
    inverse_quadric(),
    Polyharmonic() + 0.3 * Gaussian(),
    Polynomial(degree=3),
    Linear() * Gaussian(),
]


def problem(count=11, dimensions=3, size=24):
    """Sites, targets, noise and factors. Eleven systems leave the second group part empty."""
    rng = np.random.default_rng(0)
    sites = rng.uniform(-0.6, 0.6, (count, dimensions, size)).astype(np.float32)
    targets = np.sin(3 * sites.sum(axis=1, dtype=float))
    return sites, targets, rng.uniform(1e-3, 1e-2, (count, size)), rng.uniform(0.5, 9, (count, 2))


def dense(kernel, sites, noise, targets, order):
    points = sites.T.astype(float)
    fit = solve_ridge(kernel(points), noise, targets, tail=monomials(points, order))
    return np.concatenate([fit.weights, fit.tail_weights]), fit


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_weights_misfit_and_values_match_the_dense_solve(kernel):
    sites, targets, noise, factors = problem()
    order = max(kernel.order, 2)
    found = solve_batch(kernel, sites, targets, noise, factors, order=order)
    for i, choice in np.ndindex(factors.shape):
        weights, fit = dense(kernel, sites[i], factors[i, choice] * noise[i], targets[i], order)
        np.testing.assert_allclose(found.weights[i, choice], weights, **TOLERANCE)
        np.testing.assert_allclose(found.misfit[i, choice], targets[i] @ fit.weights, **TOLERANCE)

    rng = np.random.default_rng(1)
    systems, queries = rng.integers(len(sites), size=37), rng.uniform(-0.6, 0.6, (37, 3))
    weights = found.weights[:, 0].copy()
    expected = [
        np.hstack([kernel(query, sites[i].T.astype(float)), monomials(query, order)]) @ weights[i]
        for i, query in zip(systems, queries[:, None], strict=True)
    ]
    values = predict_batch(kernel, sites, weights, systems, queries, order=order)
    np.testing.assert_allclose(values, np.ravel(expected), **TOLERANCE)


@pytest.mark.parametrize(("count", "dimensions", "size"), [(1, 3, 8), (8, 2, 16), (9, 1, 40)])
@pytest.mark.parametrize(
    ("kernel", "name", "order"),
    [
        (Polyharmonic(), "cubic", 2),
        (Polyharmonic(power=2), "thin_plate_spline", 2),
        (Gaussian(scale=0.5**0.5), "gaussian", 1),
        (inverse_quadric(), "inverse_quadratic", 0),
    ],
    ids=str,
)
def test_values_match_scipy(kernel, name, order, count, dimensions, size):
    sites, targets, noise, _ = problem(count, dimensions, size)
    found = solve_batch(kernel, sites, targets, noise, np.ones((count, 1)), order=order)
    queries = np.random.default_rng(1).uniform(-0.6, 0.6, (20, dimensions))
    for i in range(count):
        scipys = RBFInterpolator(
            sites[i].T, targets[i], smoothing=noise[i], kernel=name, epsilon=1, degree=order - 1
        )
        systems, weights = np.full(20, i), found.weights[:, 0].copy()
        values = predict_batch(kernel, sites, weights, systems, queries, order=order)
        np.testing.assert_allclose(values, scipys(queries), **TOLERANCE)


@pytest.mark.parametrize("kernel", [Polyharmonic(), Polynomial(degree=3)], ids=repr)
def test_a_difference_is_a_row_that_shares_the_noise_of_its_base(kernel):
    sites, targets, noise, factors = problem()
    bases = np.r_[np.full(16, -1), np.arange(8) % 5]
    found = solve_batch(kernel, sites, targets, noise, factors, order=2, bases=bases)
    totals = np.eye(24) + (bases[:, None] == np.arange(24))  # from differences to values
    for i in range(len(sites)):
        shared = factors[i, 0] * (totals * noise[i]) @ totals.T
        weights = dense(kernel, sites[i], shared, totals @ targets[i], 2)[0]
        np.testing.assert_allclose(found.weights[i, 0], weights, **TOLERANCE)


def test_factors_compare_as_their_marginal_likelihoods_do():
    kernel, (sites, targets, noise, factors) = Polyharmonic(), problem()
    found = solve_batch(kernel, sites, targets, noise, factors, order=2)
    for i in range(len(sites)):
        fits = [dense(kernel, sites[i], c * noise[i], targets[i], 2)[1] for c in factors[i]]
        expected = np.diff([fit.log_marginal_likelihood() for fit in fits])
        costs = found.misfit[i] + found.log_determinant[i]
        np.testing.assert_allclose(-np.diff(costs) / 2, expected, **TOLERANCE)


def test_sites_in_a_plane_leave_the_free_tail_term_small():
    sites, targets, noise, factors = problem()
    sites[:, 2] = 0
    found = solve_batch(Polyharmonic(), sites, targets, noise, factors, order=2)
    weights = dense(Polyharmonic(), sites[0], factors[0, 0] * noise[0], targets[0], 2)[0]
    np.testing.assert_allclose(found.weights[0, 0], weights, **TOLERANCE)


def test_a_system_that_is_not_definite_spoils_only_itself():
    sites, targets, noise, factors = problem()
    noise[np.arange(len(sites)) != 3] = 100.0
    found = solve_batch(indefinite(), sites, targets, noise, factors, order=2)
    assert np.flatnonzero(~np.isfinite(found.misfit).all(axis=1)).tolist() == [3]


@pytest.mark.parametrize("kernel", [Polyharmonic(), Polynomial(degree=3)], ids=repr)
def test_no_queries_give_no_values(kernel):
    sites, weights = problem()[0], np.zeros((11, 28))
    values = predict_batch(kernel, sites, weights, np.empty(0, np.intp), np.empty((0, 3)), order=2)
    assert values.shape == (0,)


@pytest.mark.parametrize("length", [1, 0.25, 0.05])
def test_sites_that_fill_only_a_sliver_of_the_unit_ball_are_solved(length):
    sites = np.random.default_rng(0).random((200, 3, 32)) * [[0.01], [0.01], [length]]
    heights, noise = sites[:, 2] ** 2, np.full((200, 32), 1e-8)
    fits = solve_batch(Polyharmonic(), sites, heights, noise, np.ones((200, 1)), order=2)
    values = predict_batch(
        Polyharmonic(), sites, fits.weights[:, 0], np.arange(200), sites[:, :, 0].copy(), order=2
    )
    np.testing.assert_allclose(values, heights[:, 0], atol=0.01 * length**2)
