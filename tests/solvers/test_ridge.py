"""The dense ridge solve against the bordered system written out, and against SciPy."""

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator
from scipy.linalg import null_space
from scipy.stats import multivariate_normal

from surfrecon import InputError
from surfrecon.kernels import Gaussian, Polyharmonic
from surfrecon.solvers.ridge import leave_one_out_errors, solve_ridge
from surfrecon.solvers.tail import exponents, monomials

rng = np.random.default_rng(4)
X, Q, T = rng.normal(size=(30, 3)), rng.normal(size=(7, 3)), rng.normal(size=(30, 2))
ROOT = rng.normal(size=(30, 30)) / 20
NOISES = [0.1, rng.uniform(0.1, 1, 30), ROOT @ ROOT.T + 0.01 * np.eye(30)]


def bordered(A, P):
    return np.block([[A, P], [P.T, np.zeros((P.shape[1],) * 2)]])


def textbook(A, P, t):
    return np.linalg.solve(bordered(A, P), np.vstack([t, np.zeros((P.shape[1], t.shape[1]))]))


@pytest.mark.parametrize("noise", NOISES, ids=["scalar", "diagonal", "matrix"])
@pytest.mark.parametrize("kernel", [Gaussian(), *map(Polyharmonic, (1, 3, 5))], ids=repr)
def test_everything_matches_the_bordered_system(kernel, noise):
    K, P = kernel(X), monomials(X, kernel.order)
    A = K + (noise if np.ndim(noise) == 2 else noise * np.eye(30))
    solution = solve_ridge(K, noise, T, tail=P if kernel.order else None)
    np.testing.assert_array_equal(K, kernel(X))
    weights = np.vstack([solution.weights, solution.tail_weights])
    np.testing.assert_allclose(weights, textbook(A, P, T), atol=1e-8)
    assert solution.residual < 1e-10

    rows = np.hstack([kernel(Q, X), monomials(Q, kernel.order)])
    variance = kernel.diag(Q) - np.diag(rows @ np.linalg.solve(bordered(A, P), rows.T))
    ours = solution.variance(rows[:, :30], kernel.diag(Q), rows[:, 30:] if kernel.order else None)
    np.testing.assert_allclose(ours, variance, rtol=1e-8)

    for i, residual in enumerate(solution.leave_one_out()):
        rest = np.arange(30) != i
        without = textbook(A[rest][:, rest], P[rest], T[rest])
        np.testing.assert_allclose(residual, T[i] - np.r_[A[i, rest], P[i]] @ without, atol=1e-7)

    Z = null_space(P.T) if kernel.order else np.eye(30)
    likelihood = multivariate_normal(cov=Z.T @ A @ Z).logpdf(T.T @ Z).sum()
    assert solution.log_marginal_likelihood() == pytest.approx(likelihood)


def test_matches_scipy():
    kernel = Polyharmonic()
    solution = solve_ridge(kernel(X), 0.0, T[:, 0], tail=monomials(X, 2))
    ours = kernel(Q, X) @ solution.weights + monomials(Q, 2) @ solution.tail_weights
    np.testing.assert_allclose(ours, RBFInterpolator(X, T[:, 0], kernel="cubic")(Q))


def test_points_in_a_plane_get_the_shortest_tail():
    flat = X * [1, 1, 0]
    solution = solve_ridge(Polyharmonic()(flat), 0, 1 + 2 * flat[:, 0], tail=monomials(flat, 2))
    np.testing.assert_allclose(solution.tail_weights, [1, 2, 0, 0], atol=1e-10)


def test_a_sample_that_the_tail_needs_cannot_be_left_out():
    points = X * [1, 1, 0]
    points[0, 2] = 1
    solution = solve_ridge(Polyharmonic()(points), 0.1, T[:, 0], tail=monomials(points, 2))
    assert np.flatnonzero(np.isnan(solution.leave_one_out())).tolist() == [0]


@pytest.mark.parametrize("kernel", [Gaussian(), Polyharmonic()], ids=repr)
def test_errors_along_a_path_match_one_solve_each(kernel):
    alphas, P = np.logspace(-3, 2, 6), monomials(X, kernel.order)
    slow = [np.sum(solve_ridge(kernel(X), a, T, tail=P).leave_one_out() ** 2) for a in alphas]
    np.testing.assert_allclose(leave_one_out_errors(kernel(X), alphas, T, tail=P), slow)


def test_monomials_go_by_degree():
    assert exponents(2, 3).tolist() == [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]
    assert monomials(np.array([[2.0, 3.0]]), 3).tolist() == [[1, 2, 3, 4, 6, 9]]
    assert exponents(3, 0).shape == (0, 3)


@pytest.mark.parametrize(
    ("K", "noise", "targets", "cause"),
    [
        (np.ones((2, 2)), 0, [1, 2], "not positive definite"),
        (np.ones((2, 3)), 0, [1, 2], "square"),
        (np.eye(2), [1, 1, 1], [1, 2], "noise has shape"),
        (np.eye(2), 0, [1], "2 rows"),
        (np.eye(2), 0, [1, np.nan], "targets holds NaN"),
        (np.broadcast_to(1.0, (10**7, 10**7)), 0, [1], "800,000.0 GB"),
    ],
)
def test_bad_systems_are_refused(K, noise, targets, cause):
    with pytest.raises(InputError, match=cause):
        solve_ridge(K, noise, targets)
