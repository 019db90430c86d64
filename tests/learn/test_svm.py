"""The support vector machines against scikit-learn's."""

import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import make_classification

from surfrecon import InputError
from surfrecon.kernels import Gaussian, Linear, Polynomial
from surfrecon.learn import SVC, SVR, OneClassSVM

KERNELS = [
    (Gaussian(2.0), {"gamma": 1 / 8}),
    (Linear(), {"kernel": "linear"}),
    (Polynomial(2, 1, 2), {"kernel": "poly", "degree": 2, "gamma": 0.25, "coef0": 1}),
]
WEIGHTS = np.random.default_rng(8).uniform(0.2, 2, 200)
# scikit-learn keeps Gram rows in float32, which limits the agreement.
CLOSE = {"atol": 2e-3, "rtol": 1e-4}


def data(classes=2):
    X, y = make_classification(
        250, 6, n_informative=4, n_redundant=0, n_classes=classes, random_state=0
    )
    return X[:200], y[:200], X[200:]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("kernel", "options"), KERNELS)
def test_classifier_matches_scikit_learn(kernel, options, classes):
    X, y, new = data(classes)
    ours = SVC(kernel, 0.5, tol=1e-7).fit(X, y, WEIGHTS)
    theirs = svm.SVC(C=0.5, tol=1e-7, break_ties=True, **options).fit(X, y, WEIGHTS)
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    np.testing.assert_array_equal(ours.n_support_, theirs.n_support_)
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, **CLOSE)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, **CLOSE)
    np.testing.assert_allclose(ours.decision_function(new), theirs.decision_function(new), **CLOSE)
    np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    np.testing.assert_allclose(getattr(ours, "coef_", 0), getattr(theirs, "coef_", 0), **CLOSE)


@pytest.mark.parametrize(("kernel", "options"), KERNELS)
def test_regressor_matches_scikit_learn(kernel, options):
    X, _, new = data()
    t = np.sin(X[:, 0]) + X[:, 1] / 2
    ours = SVR(kernel, 0.5, epsilon=0.2, tol=1e-7).fit(X, t, WEIGHTS)
    theirs = svm.SVR(C=0.5, epsilon=0.2, tol=1e-7, **options).fit(X, t, WEIGHTS)
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, **CLOSE)
    np.testing.assert_allclose(ours.predict(new), theirs.predict(new), **CLOSE)


@pytest.mark.parametrize("nu", [0.001, 0.1, 0.537])
def test_one_class_matches_scikit_learn(nu):
    X, _, new = data()
    ours = OneClassSVM(Gaussian(2.0), nu=nu, tol=1e-8).fit(X, sample_weight=WEIGHTS)
    theirs = svm.OneClassSVM(gamma=1 / 8, nu=nu, tol=1e-8).fit(X, sample_weight=WEIGHTS)
    np.testing.assert_allclose(
        ours.decision_function(new), theirs.decision_function(new), atol=1e-5
    )
    np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))
    np.testing.assert_allclose(ours.score_samples(new), theirs.score_samples(new), atol=1e-5)
    np.testing.assert_allclose(ours.offset_, theirs.offset_, atol=1e-5)
    assert ours.dual_coef_.sum() == pytest.approx(nu * WEIGHTS.sum())


def test_one_class_with_every_sample_at_its_bound():
    X = data()[0]
    assert OneClassSVM(nu=1).fit(X).decision_function(X).max() == pytest.approx(0, abs=1e-12)


def test_bias_without_a_free_support_vector():
    model = SVC(Linear(), C=0.01).fit([[0], [1], [4], [9]], [0, 0, 1, 1])
    assert (np.abs(model.dual_coef_) == 0.01).all()
    # w = 0.12, and every margin is at most 1 for b from −1 to 1 − 9w.
    assert model.coef_[0, 0] == pytest.approx(0.12)
    assert model.intercept_[0] == pytest.approx((-1 + 1 - 9 * 0.12) / 2)


def test_coef_includes_the_matrix_of_a_linear_kernel():
    X, y, new = data()
    model = SVC(Linear(np.diag([1.0, 2, 3, 0, 1, 1])), C=0.1).fit(X, y)
    np.testing.assert_allclose(
        new @ model.coef_[0] + model.intercept_, model.decision_function(new)
    )


def test_a_tube_that_holds_every_target_needs_no_support_vector():
    model = SVR(epsilon=5).fit([[0], [1]], [2, 4])
    assert (len(model.support_), model.predict([[7]]).tolist()) == (0, [3])


def test_a_sample_of_weight_zero_is_absent():
    X, y, new = data()
    weighted = SVC(tol=1e-9).fit(X, y, np.arange(200) < 150).decision_function(new)
    np.testing.assert_allclose(weighted, SVC(tol=1e-9).fit(X[:150], y[:150]).decision_function(new))


@pytest.mark.parametrize(
    "labels",
    [["b", "a", "c"], [True, False], [0.5, -1.5], [None, "a", 3], [(1, 2), (0, 1)], [1, "1"]],
)
def test_labels_may_be_anything(labels):
    X = 3.0 * np.arange(len(labels))[:, None]
    model = SVC().fit(X, labels)
    assert model.predict(X).tolist() == labels
    assert model.score(X, labels) == 1


@pytest.mark.parametrize(
    ("model", "y", "weights", "cause"),
    [
        (SVC(), [1, 1], None, "only one class"),
        (SVC(), [1, np.nan], None, "NaN"),
        (SVC(), [0, 1, 1], None, "each of 2 samples"),
        (SVC(), [0, 1], [1, 0], "class 1 weighs 0"),
        (SVC(), [0, 1], [1, -1], "negative"),
        (SVC(C=0), [0, 1], None, "C must be"),
        (SVC("rbf"), [0, 1], None, "must be a Kernel"),
        (SVR(), [[0, 1], [1, 2]], None, "one target"),
        (OneClassSVM(nu=2), None, None, "at most 1"),
    ],
)
def test_bad_input_is_refused(model, y, weights, cause):
    with pytest.raises(InputError, match=cause):
        model.fit([[0.0], [1.0]], y, weights)
