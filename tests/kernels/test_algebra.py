"""The rules that combine kernels, and the test of validity."""

import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from surfrecon import InputError
from surfrecon.kernels import (
    Gaussian,
    Linear,
    Matern,
    Pairwise,
    Polyharmonic,
    Polynomial,
    Wendland,
    check_kernel,
    radial,
)

X = np.random.default_rng(2).normal(size=(25, 3))
a, b = Gaussian(), Polynomial()


def test_each_rule_is_its_formula():
    A, B, f = a(X), b(X), X.sum(axis=1)
    for kernel, expected in [
        (np.float64(2) * a, 2 * A),
        (a / 4, A / 4),
        (a + b, A + B),
        (sum([a, b, a]), 2 * A + B),
        (a + 3, A + 3),
        (a * b, A * B),
        (b**3, B**3),
        (b.polynomial([1, 0, 2]), 1 + 2 * B**2),
        (a.exp(), np.exp(A)),
        (a.weighted(lambda X: X.sum(axis=1)), np.outer(f, f) * A),
        (a.warped(np.sin), a(np.sin(X))),
        (b.normalized(), B / np.sqrt(np.outer(np.diag(B), np.diag(B)))),
    ]:
        np.testing.assert_allclose(kernel(X), expected)


def test_normalised_is_zero_where_a_diagonal_is():
    np.testing.assert_allclose(Linear().normalized()([[0, 0], [3, 4]]), [[0, 0], [0, 1]])


def test_facts_are_carried_along():
    assert (Wendland(1) + Wendland(2)).support == 2
    assert (Wendland(1) * Wendland(2) * a).support == 1
    assert (Wendland(2) ** 2).normalized().support == 2
    assert (Wendland() + 1).support == Wendland().exp().support == math.inf
    assert (2 * Polyharmonic(5) + Polyharmonic() + a + 1).order == 3


def test_sums_and_products_of_radial_kernels_have_a_program():
    assert list((a * Matern() + 2 * Wendland()).program().starts) == [0, 2, 3]
    assert len(((a + Matern()) ** 6).program().starts) - 1 == 7
    assert (a + b).program() is None
    assert (a * b).program() is None


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: -1 * a, "negative weight"),
        (lambda: -a, "negative weight"),
        (lambda: a + -1, "negative weight"),
        (lambda: a.polynomial([1, -1]), "negative weight"),
        (lambda: a.polynomial([]), "coefficients"),
        (lambda: a * math.nan, "finite"),
        (lambda: a - b, "difference"),
        (lambda: a**0.5, "whole number"),
        (lambda: a * Polyharmonic(), "a product"),
        (lambda: (Polyharmonic() + a) * a, "a product"),
        (lambda: Polyharmonic() ** 2, "a power"),
        (lambda: Polyharmonic().exp(), "an exponential"),
        (lambda: Polyharmonic().normalized(), "a normalisation"),
        (lambda: Polyharmonic().weighted(np.sin), "a weighting"),
        (lambda: Polyharmonic().warped(np.sin), "a warp"),
        (lambda: a.weighted(np.sin)(X), "one number for each sample"),
        (lambda: a.warped(np.transpose)(X), "3 samples of 25"),
        (lambda: (a + b).features(X), "no explicit feature map"),
        (lambda: Polynomial(12).features(np.ones((5, 200))), "GB"),
        (lambda: Polyharmonic().distance(X), "no distance"),
        (lambda: check_kernel(Gaussian, X), "must be a Kernel"),
        (lambda: check_kernel(a, X[:0]), "at least one"),
    ],
)
def test_what_is_not_valid_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.parametrize(
    "kernel",
    [
        Linear(np.diag([1.0, 0.0, 4.0])),
        Polynomial(4, 0.3, 2.0),
        2 * Linear() + b,
        Linear() * b + 1,
        Linear().polynomial([2, 0, 0.5, 1]),
        b.normalized().warped(np.cos).weighted(lambda X: X[:, 1]),
    ],
    ids=repr,
)
def test_features_reproduce_the_gram_matrix(kernel):
    features = kernel.features(X)
    np.testing.assert_allclose(features @ features.T, kernel(X), atol=1e-10)


def test_distance_is_the_distance_between_features():
    features = b.features(X)
    np.testing.assert_allclose(b.distance(X[:5], X[5:]), cdist(features[:5], features[5:]))
    np.testing.assert_allclose(b.distance(X), cdist(features, features))


def test_check_gives_the_least_eigenvalue():
    result = check_kernel(a, X)
    assert result
    assert (result.problems, result.witness) == ((), None)
    assert result.min_eigenvalue == pytest.approx(np.linalg.eigvalsh(a(X))[0])


def test_check_gives_a_witness_against_the_sigmoid():
    sigmoid = Pairwise(lambda x, y: math.tanh(x @ y))
    result = check_kernel(sigmoid, X)
    assert not result.valid
    assert result.witness @ sigmoid(X) @ result.witness == pytest.approx(result.min_eigenvalue)
    assert result.min_eigenvalue < 0


def test_check_finds_asymmetry():
    result = check_kernel(Pairwise(lambda x, y: (x == y) + 0.01 * (x < y)), range(5))
    assert not result
    assert [problem[:13] for problem in result.problems] == ["not symmetric"]


def test_check_finds_a_broken_inequality_among_tiny_entries():
    K = np.array([[1e15, 0, 0], [0, 1, 2], [0, 2, 1]])
    result = check_kernel(Pairwise(lambda i, j: K[i, j]), range(3))
    assert "[1, 2]" in result.problems[0]
    assert result.witness @ K @ result.witness == pytest.approx(-1)


def test_check_holds_a_conditional_kernel_to_its_declared_order():
    assert check_kernel(radial(order=2)(lambda r: r**3)(), X + 1e6).valid
    too_low = radial(order=1)(lambda r: r**3)()
    witness = check_kernel(too_low, X).witness
    assert witness.sum() == pytest.approx(0, abs=1e-12)
    assert witness @ too_low(X) @ witness < 0
