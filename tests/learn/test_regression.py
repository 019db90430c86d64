"""The regressors against scikit-learn, SciPy and each other."""

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator
from sklearn import gaussian_process, kernel_ridge, linear_model, metrics, neighbors

from surfrecon import InputError, InputWarning
from surfrecon.kernels import (
    Epanechnikov,
    Gaussian,
    Linear,
    Matern,
    Polyharmonic,
    Polynomial,
    Uniform,
)
from surfrecon.learn import BayesianLinearRegression, GaussianProcess, KernelRidge, NadarayaWatson

rng = np.random.default_rng(9)
X, NEW = rng.uniform(-2, 2, (60, 2)), rng.uniform(-1.5, 1.5, (15, 2))
T = np.column_stack([np.sin(2 * X[:, 0]), X.prod(axis=1)]) + 0.2 * rng.normal(size=(60, 2))
W = rng.uniform(0.2, 3, 60) * (np.arange(60) != 4)


@pytest.mark.parametrize("t", [T, T[:, 0], T[:, :1]], ids=["two", "flat", "column"])
def test_ridge_matches_scikit_learn(t):
    ours = KernelRidge(Gaussian(), 0.3).fit(X, t, W)
    theirs = kernel_ridge.KernelRidge(0.3, kernel="rbf", gamma=0.5).fit(X, t, W)
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-10)
    np.testing.assert_allclose(ours.predict(NEW), theirs.predict(NEW))
    assert ours.score(X, t, W) == pytest.approx(
        metrics.r2_score(t, ours.predict(X), sample_weight=W)
    )


def test_primal_equals_dual():
    kernel = Polynomial(3) + 2 * Linear()
    design = kernel.features(X)
    w = np.linalg.solve(design.T @ design + 0.3 * np.eye(design.shape[1]), design.T @ T)
    dual = KernelRidge(kernel, 0.3).fit(X, T)
    np.testing.assert_allclose(dual.predict(NEW), kernel.features(NEW) @ w)


@pytest.mark.parametrize(
    ("power", "name"), [(1, "linear"), (2, "thin_plate_spline"), (5, "quintic")]
)
def test_ridge_with_a_tail_matches_scipy_far_from_the_origin(power, name):
    ours = KernelRidge(Polyharmonic(power), 0.1).fit(X + 5e6, T).predict(NEW + 5e6)
    np.testing.assert_allclose(
        ours, RBFInterpolator(X, T, kernel=name, smoothing=0.1)(NEW), atol=1e-6
    )


@pytest.mark.parametrize("kernel", [Gaussian(), Polyharmonic()], ids=repr)
def test_leave_one_out_equals_refitting(kernel):
    model = KernelRidge(kernel, 0.1)
    slow = [T[i] - model.fit(X, T, W * (np.arange(60) != i)).predict(X)[i] for i in range(60)]
    np.testing.assert_allclose(model.fit(X, T, W).leave_one_out(), slow, atol=1e-9)


@pytest.mark.parametrize("kernel", [Gaussian(), Polyharmonic()], ids=repr)
def test_alpha_is_chosen_by_weighted_leave_one_out(kernel):
    def error(alpha):
        return W @ KernelRidge(kernel, alpha).fit(X, T[:, 0], W).leave_one_out() ** 2

    alphas = np.logspace(-4, 2, 13)
    best = min(alphas, key=error)
    assert alphas[0] < best < alphas[-1]
    assert KernelRidge(kernel, alphas).fit(X, T[:, 0], W).alpha_ == best
    automatic = KernelRidge(kernel, "auto").fit(X, T[:, 0], W).alpha_
    assert error(automatic) < 1.02 * error(best)
    scaled = KernelRidge(1e9 * kernel, "auto").fit(X, T[:, 0], W).alpha_
    assert scaled == pytest.approx(1e9 * automatic)


@pytest.mark.parametrize("noise", [0.04, W / 10 + 0.01], ids=["one", "each"])
def test_gaussian_process_matches_scikit_learn(noise):
    ours = GaussianProcess(2 * Matern(1.5, 0.8), noise).fit(X, T)
    prior = 2 * gaussian_process.kernels.Matern(0.8, nu=1.5)
    theirs = gaussian_process.GaussianProcessRegressor(prior, alpha=noise, optimizer=None).fit(X, T)
    mean, std = theirs.predict(NEW, return_std=True)
    np.testing.assert_allclose(ours.predict(NEW), mean)
    np.testing.assert_allclose(ours.predict(NEW, return_std=True)[1], std[:, 0])
    assert ours.log_marginal_likelihood_ == pytest.approx(theirs.log_marginal_likelihood_value_)


def test_bayesian_regression_matches_scikit_learn():
    theirs = linear_model.BayesianRidge(fit_intercept=False).fit(X, T[:, 0])
    ours = BayesianLinearRegression(alpha=theirs.lambda_, beta=theirs.alpha_).fit(X, T[:, 0])
    np.testing.assert_allclose(ours.coef_, theirs.coef_)
    np.testing.assert_allclose(ours.covariance_, theirs.sigma_)
    for mine, reference in zip(
        ours.predict(NEW, return_std=True), theirs.predict(NEW, True), strict=True
    ):
        np.testing.assert_allclose(mine, reference)


def test_gaussian_process_is_the_dual_of_bayesian_regression():
    primal = BayesianLinearRegression(Polynomial(3).features, alpha=2, beta=25).fit(X, T)
    dual = GaussianProcess(Polynomial(3) / 2, 1 / 25).fit(X, T)
    (mean, std), (dual_mean, dual_std) = (m.predict(NEW, return_std=True) for m in (primal, dual))
    np.testing.assert_allclose(mean, dual_mean)
    np.testing.assert_allclose(std**2, dual_std**2 + 1 / 25)


def test_a_basis_may_take_a_flat_list():
    model = BayesianLinearRegression(lambda x: np.sin(np.outer(x, [1, 2])), alpha=0)
    np.testing.assert_allclose(model.fit([1, 2, 3], np.sin([2, 4, 6])).coef_, [0, 1], atol=1e-12)


def test_equivalent_kernel_weighs_the_targets_and_sums_to_one():
    def fitted(alpha):
        return BayesianLinearRegression(Polynomial(3).features, alpha=alpha, beta=25).fit(X, T)

    np.testing.assert_allclose(fitted(2).equivalent_kernel()(NEW, X) @ T, fitted(2).predict(NEW))
    misses = [
        np.abs(fitted(a).equivalent_kernel()(NEW, X).sum(axis=1) - 1).max() for a in (2, 1e-9)
    ]
    assert misses[0] > 1e-3
    assert misses[1] < 1e-10


@pytest.mark.parametrize(
    ("window", "weigh"),
    [(Uniform(0.9), "uniform"), (Epanechnikov(0.9), lambda ds: [1 - (d / 0.9) ** 2 for d in ds])],
)
def test_smoother_matches_a_weighted_neighbour_average(window, weigh):
    theirs = neighbors.RadiusNeighborsRegressor(0.9, weights=weigh).fit(X, T)
    np.testing.assert_allclose(NadarayaWatson(window).fit(X, T).predict(NEW), theirs.predict(NEW))


def test_smoother_weights_are_repeats_and_an_empty_window_is_nan():
    model = NadarayaWatson(Uniform()).fit([[0], [1]], [0, 4], [1, 3])
    with pytest.warns(InputWarning, match="1 of 2 points"):
        np.testing.assert_array_equal(model.predict([[0.5], [9]]), [3, np.nan])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (KernelRidge(alpha=-1), "alpha must be"),
        (KernelRidge(alpha="best"), "auto"),
        (KernelRidge(alpha=[]), "empty"),
        (KernelRidge(Linear(), alpha=0), "raise the regularisation"),
        (KernelRidge(Linear(), alpha=[0]), "singular at every alpha"),
        (GaussianProcess(noise_variance=-1), "at least 0"),
        (BayesianLinearRegression(Linear()), "kernel.features"),
        (BayesianLinearRegression(np.transpose), "2 rows for 60"),
        (NadarayaWatson(Polyharmonic()), "grows with distance"),
    ],
)
def test_bad_options_are_refused(model, cause):
    with pytest.raises(InputError, match=cause):
        model.fit(X, T)
