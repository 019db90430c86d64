"""The SVM's dual solve against its optimality conditions and a general optimiser."""

import tracemalloc

import numpy as np
import pytest
from scipy.optimize import minimize

from surfrecon import InputWarning
from surfrecon.kernels import Gaussian, Linear, Polyharmonic, Polynomial
from surfrecon.solvers.row_cache import RowCache
from surfrecon.solvers.smo import solve_dual


def problem(count, C):
    rng = np.random.default_rng(7)
    X = rng.normal(size=(count, 4))
    y = np.sign(X[:, 0] * X[:, 1] + X[:, 2] + 0.5 * rng.normal(size=count))
    return X, y, (np.minimum(C * y, 0), np.maximum(C * y, 0))


@pytest.mark.parametrize(
    "options", [{}, {"shrinking": False}, {"cache_bytes": 0}, {"cache_bytes": 1e5}], ids=str
)
@pytest.mark.parametrize("kernel", [Gaussian(), Polynomial(), Polyharmonic(1)], ids=repr)
def test_kkt_conditions_hold(kernel, options):
    X, y, bounds = problem(500, 2.0)
    solution = solve_dual(kernel, X, y, bounds, tolerance=1e-5, **options)
    beta, K = solution.coefficients, kernel(X)
    alpha, margin = y * beta, y * (K @ beta + solution.bias)
    assert solution.steps > 500, "too easy to reach shrinking"
    assert alpha.min() >= 0
    assert alpha.max() <= 2
    assert beta.sum() == pytest.approx(0, abs=1e-10)
    assert margin[alpha < 2].min() >= 1 - 1e-5
    assert margin[alpha > 0].max() <= 1 + 1e-5
    assert solution.objective == pytest.approx(alpha.sum() - beta @ K @ beta / 2)


def test_matches_a_general_optimiser():
    X, y, bounds = problem(30, 3.0)
    K = Gaussian()(X)
    slow = minimize(
        lambda b: (b @ K @ b / 2 - y @ b, K @ b - y),
        np.zeros(30),
        jac=True,
        bounds=np.transpose(bounds),
        constraints={"type": "eq", "fun": np.sum},
        tol=1e-14,
    )
    solution = solve_dual(Gaussian(), X, y, bounds, tolerance=1e-9)
    np.testing.assert_allclose(solution.coefficients, slow.x, atol=1e-5)


def test_a_shift_of_the_linear_term_moves_only_the_bias():
    X, y, bounds = problem(300, 1.0)
    plain, shifted = (solve_dual(Gaussian(), X, y + c, bounds, tolerance=1e-5) for c in (0, 1e9))
    assert shifted.bias - 1e9 == pytest.approx(plain.bias, abs=1e-4)


def test_coincident_samples_of_opposite_classes_go_to_their_bounds():
    y = np.array([1.0, -1.0])
    solution = solve_dual(Linear(), np.ones((2, 1)), y, (y.clip(max=0), y.clip(min=0)))
    assert (solution.coefficients.tolist(), solution.bias) == ([1, -1], 0)


def test_stopping_early_warns():
    with pytest.warns(InputWarning, match="after 10 steps"):
        solution = solve_dual(Gaussian(), *problem(200, 1.0), max_steps=10)
    assert solution.violation > 1e-3


def test_memory_stays_far_below_the_gram_matrix():
    solve_dual(Gaussian(), *problem(1500, 1.0))  # compiles
    tracemalloc.start()
    solve_dual(Gaussian(), *problem(5000, 1.0), cache_bytes=2e6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * 8 * 5000**2


def test_the_cache_evicts_the_oldest_row_and_survives_narrowing():
    matrix, cache = np.arange(36.0).reshape(6, 6), RowCache(6, 3 * 6 * 8)
    for time, row in enumerate([0, 5, 2, 3]):
        slot = cache.claim(row)
        cache.rows[slot], cache.last_used[slot] = matrix[row], time
    assert np.flatnonzero(cache.slots >= 0).tolist() == [2, 3, 5]
    kept = np.array([True, False, False, True, True, True])
    cache.keep(kept)
    assert np.flatnonzero(cache.slots >= 0).tolist() == [1, 3]
    np.testing.assert_array_equal(cache.rows[cache.slots[[1, 3]]], matrix[[3, 5]][:, kept])
