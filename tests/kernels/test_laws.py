"""The laws that every kernel obeys, built-in, composite or custom."""

import copy
import math
import pickle

import numpy as np
import pytest

from surfrecon import InputError
from surfrecon.kernels import (
    ExponentialDot,
    Gaussian,
    GaussianDensity,
    Kernel,
    Linear,
    Matern,
    Pairwise,
    Polyharmonic,
    Polynomial,
    SetIntersection,
    Spectrum,
    Wendland,
    check_kernel,
    radial,
)
from surfrecon.kernels.parse import is_builtin, parse_kernel
from surfrecon.kernels.program import apply_profile


@radial
def cauchy(r):
    return 1.0 / (1.0 + r * r)


@radial
def rational(r, alpha=1):
    return (1.0 + r * r / (2 * alpha)) ** -alpha


def first_coordinate(X):
    return X[:, 0]


def smaller(a, b):
    return min(abs(a[0]), abs(b[0]))


class Brownian(Kernel):
    def gram(self, X, Y):
        return np.minimum(np.abs(X[:, :1]), np.abs(Y[:, 0]))

    def __eq__(self, other):
        return isinstance(other, Brownian)

    def __hash__(self):
        return 0


BUILT_IN = [
    Linear(),
    Linear([[2, 1, 0], [1, 1, 0], [0, 0, 0]]),
    Polynomial(3, 0.5),
    ExponentialDot(2.0),
    Gaussian(0.7),
    GaussianDensity(),
    *(Matern(nu, 1.3) for nu in (0.5, 1.5, 2.5)),
    *(Wendland(2.0, smoothness) for smoothness in (0, 1, 2)),
    *(Polyharmonic(power) for power in (1, 2, 3, 4, 5)),
    Matern() + 0.1 * Gaussian(2.0),
    Gaussian() * (Wendland(3.0) + Matern()) * 2,
    Gaussian() + (Matern() + Linear()),
    2 * (3 * Gaussian()) * (Matern() * Linear()),
    Polyharmonic() * 1e-7 + Gaussian(),
    (Gaussian() + Matern()).polynomial([0.5, 0, 2, 1]),
    (3 * Gaussian() + Wendland()).normalized(),
    (0.5 * Linear()).exp().normalized() + 1,
    0 * Gaussian(),
    Wendland([1, 2, 3]) * Gaussian([2, 1, 1]) + Polyharmonic(scale=[1, 2, 3]) * 0.1,
]
CUSTOM = [
    cauchy(0.5),
    rational([1, 2, 3], alpha=2) * rational(alpha=0.5),
    cauchy() * Gaussian() + cauchy(2.0),
    Gaussian().weighted(first_coordinate),
    Polynomial().warped(np.tanh),
    Polyharmonic(1).warped(np.tanh),
    Pairwise(smaller) + Linear(),
    Brownian().normalized(),
]
X = np.random.default_rng(0).normal(size=(70, 3))
every_kernel = pytest.mark.parametrize("kernel", BUILT_IN + CUSTOM, ids=lambda k: repr(k)[:18])


@every_kernel
def test_gram_is_symmetric_and_agrees_with_its_blocks_and_diagonal(kernel):
    K = kernel(X)
    close = {"rtol": 1e-12, "atol": 1e-12}
    np.testing.assert_allclose(K, K.T, **close)
    np.testing.assert_allclose(kernel(X[:5], X[20:]), K[:5, 20:], **close)
    np.testing.assert_allclose(kernel.diag(X), np.diag(K), **close)
    assert kernel(X[:0], X).shape == (0, 70)
    assert kernel(X, X[:0]).shape == (70, 0)


@every_kernel
def test_is_valid(kernel):
    assert kernel.definite
    assert check_kernel(kernel, X).valid


@every_kernel
def test_is_a_value(kernel):
    for twin in pickle.loads(pickle.dumps(kernel)), copy.deepcopy(kernel):
        assert twin == kernel
        assert hash(twin) == hash(kernel)
        np.testing.assert_array_equal(twin(X), kernel(X))
    assert sum(other == kernel for other in BUILT_IN + CUSTOM) == 1


@every_kernel
def test_is_zero_beyond_its_support(kernel):
    distances = np.linalg.norm(X[:, None] - X, axis=2)
    assert not kernel(X)[distances > kernel.support].any()


@every_kernel
def test_only_built_in_kernels_parse_back(kernel):
    assert is_builtin(kernel) == (kernel in BUILT_IN)


@pytest.mark.parametrize("kernel", [k for k in BUILT_IN + CUSTOM if k._terms(3)], ids=repr)
def test_program_gives_the_gram_matrix_and_writes_no_further(kernel):
    program, out = kernel.program(), np.full(75, -7.0)
    radii = np.linalg.norm((X - X[0]) * program.metrics[:, None], axis=2).ravel()
    apply_profile(program, radii, out, np.empty(140))
    np.testing.assert_allclose(out[:70], kernel(X[:1], X)[0], rtol=1e-12, atol=1e-14)
    assert (out[70:] == -7).all()


def random_kernel(rng, depth):
    if depth == 0:
        scale = rng.uniform(0.5, 3)
        leaves = [Linear(), Polynomial(2, scale), Gaussian(scale), Matern(1.5, scale)]
        return [*leaves, Wendland(scale), cauchy(scale)][rng.integers(6)]
    k, other = random_kernel(rng, depth - 1), random_kernel(rng, rng.integers(depth))
    rules = [
        k + other,
        k * other,
        rng.uniform(0, 3) * k,
        k.polynomial(rng.uniform(0, 1, 3)),
        k.normalized(),
        k.normalized().exp(),
        k.weighted(first_coordinate),
        k.warped(np.sin),
    ]
    return rules[rng.integers(len(rules))]


@pytest.mark.parametrize("seed", range(60))
def test_random_compositions_stay_semi_definite(seed):
    rng = np.random.default_rng(seed)
    kernel, samples = random_kernel(rng, 3), rng.normal(size=(40, 3))
    values = np.linalg.eigvalsh(kernel(samples))
    assert values[0] >= -1e-12 * values[-1]
    assert check_kernel(kernel, samples).valid


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ([1.0, 2.0], "shape"),
        ([[1.0, math.nan]], "NaN"),
        ([["a"]], "text"),
        ([[1j]], "complex"),
        ([[1.0], [1.0, 2.0]], "real numbers"),
        ([{1}], "other objects"),
    ],
)
def test_bad_samples_are_refused(samples, cause):
    with pytest.raises(InputError, match=cause):
        Gaussian()(samples)


def test_widths_must_match():
    with pytest.raises(InputError, match="3 features"):
        Gaussian()(X, X[:, :2])


def test_an_overflow_is_an_error():
    with pytest.raises(InputError, match="scale the samples"):
        ExponentialDot()(100 * X)


def test_parse_ignores_case_and_takes_bare_names():
    assert parse_kernel(" MATERN + gaussian(2) / 4") == Matern() + 0.25 * Gaussian(2.0)
    assert parse_kernel("linear ** 2") == Linear() ** 2
    assert parse_kernel("spectrum(2) * SetIntersection") == Spectrum(2) * SetIntersection()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "3",
        "cubic",
        "Kernel",
        "Gaussian(",
        "Gaussian(width=1)",
        "Gaussian(**[1])",
        "Gaussian + None",
        "Gaussian().gram(1, 2)",
        "Gaussian ** 1e9",
        "__import__('os').getcwd()",
    ],
)
def test_parse_lists_the_names_when_it_fails(text):
    with pytest.raises(InputError, match=r"built-in kernels are .*Gaussian.*Matern"):
        parse_kernel(text)


def test_a_namesake_of_a_built_in_is_not_built_in():
    namesake = radial(lambda r: 1.0)
    namesake._formula.__name__ = "Gaussian"
    assert repr(namesake()) == repr(Gaussian())
    assert not is_builtin(namesake())
