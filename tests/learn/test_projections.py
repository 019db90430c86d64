"""PCA, Fisher, CCA and clustering against scikit-learn, or against their primal eigenproblems."""

import numpy as np
import pytest
from scipy.linalg import eigh
from sklearn import cluster, datasets, decomposition, discriminant_analysis, metrics

from surfrecon import InputError, InputWarning
from surfrecon.kernels import Epanechnikov, Gaussian, Linear, Polynomial
from surfrecon.learn import KernelCCA, KernelFisher, KernelPCA, SpectralClustering

X, y = (part[20:] for part in datasets.load_iris(return_X_y=True))
NEW = X[::7] + 0.1


def assert_proportional(ours, theirs):
    np.testing.assert_allclose(ours, theirs * (ours[0] / theirs[0]), atol=1e-6)


def test_pca_matches_scikit_learn():
    ours = KernelPCA(Gaussian(), n_components=3)
    theirs = decomposition.KernelPCA(3, kernel="rbf", gamma=0.5)
    np.testing.assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-10)
    np.testing.assert_allclose(ours.transform(NEW), theirs.transform(NEW), atol=1e-10)
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_)


def test_pca_invents_no_component():
    assert KernelPCA(Linear()).fit_transform(X).shape == (130, 4)
    padded = KernelPCA(Linear(), n_components=6).fit(X).transform(NEW)
    assert padded.any(axis=0).tolist() == [True] * 4 + [False] * 2


def test_pca_of_samples_that_are_all_unlike():
    np.testing.assert_allclose(
        KernelPCA(n_components=2).fit(100 * np.eye(200)).eigenvalues_, [1, 1]
    )


def test_linear_fisher_is_linear_discriminant_analysis():
    ours = KernelFisher(Linear(), alpha=1e-5).fit(X, y)
    theirs = discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    odds = [np.diff(model.decision_function(NEW)) for model in (ours, theirs)]
    np.testing.assert_allclose(*odds, atol=1e-3)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_fisher_solves_the_eigenproblem_of_the_scatter_matrices():
    kernel = Polynomial(2, scale=3)
    features = kernel.features(X)
    centre = features.mean(axis=0)
    means = np.array([features[y == c].mean(axis=0) for c in range(3)])[y]
    between, within = (
        (means - centre).T @ (means - centre),
        (features - means).T @ (features - means),
    )
    directions = eigh(between, within + 0.5 * np.eye(len(centre)))[1][:, :-3:-1] * np.sqrt(len(X))
    ours = KernelFisher(kernel, alpha=0.5).fit(X, y)
    expected = (kernel.features(NEW) - centre) @ directions
    np.testing.assert_allclose(np.abs(ours.transform(NEW)), np.abs(expected))
    np.testing.assert_allclose(ours.means_[1], ours.transform(X[y == 1]).mean(axis=0))
    assert ours.set_params(n_components=1).fit_transform(X, y).shape == (130, 1)


def test_fisher_with_more_classes_than_dimensions():
    model = KernelFisher(Linear()).fit(X[:, 3:], y)
    assert not model.transform(X[:, 3:])[:, 1].any()
    assert model.score(X[:, 3:], y) > 0.9


def test_cca_solves_the_eigenproblem_of_the_covariances():
    first, second = X[:, :2], X[:, 2:]
    A, B = (F - F.mean(axis=0) for F in (Polynomial(2).features(first), second))
    AA, BB = A.T @ A + 0.5 * np.eye(6), B.T @ B + 0.5 * np.eye(2)
    a = eigh(A.T @ B @ np.linalg.solve(BB, B.T @ A), AA)[1][:, :-3:-1]
    model = KernelCCA(Polynomial(2), Linear(), n_components=2, alpha=0.5).fit(first, second)
    u, v = model.transform(first, second)
    assert_proportional(u, A @ a)
    assert_proportional(v, B @ np.linalg.solve(BB, B.T @ A @ a))
    np.testing.assert_allclose([u.std(axis=0), v.std(axis=0)], 1)
    np.testing.assert_allclose(model.correlations_, (u * v).mean(axis=0))
    assert model.score(first, second) == pytest.approx(model.correlations_.mean())


def test_cca_finds_a_dependence_that_no_line_does():
    x = np.random.default_rng(10).uniform(-2, 2, (200, 1))
    scores = [
        KernelCCA(k).fit(x[:100], x[:100, 0] ** 2).score(x[100:], x[100:] ** 2)
        for k in (Linear(), Gaussian())
    ]
    assert abs(scores[0]) < 0.4
    assert scores[1] > 0.95


def test_clustering_matches_scikit_learn():
    points, _ = datasets.make_blobs(
        200, centers=[[0, 0], [5, 0], [0, 5], [6, 6]], cluster_std=0.7, random_state=0
    )
    ours = SpectralClustering(Gaussian(), n_clusters=4).fit_predict(points)
    theirs = cluster.SpectralClustering(4, gamma=0.5, random_state=0).fit_predict(points)
    assert metrics.adjusted_rand_score(ours, theirs) == 1
    assert list(dict.fromkeys(ours)) == [0, 1, 2, 3]


@pytest.mark.parametrize("kernel", [Gaussian(0.1), Epanechnikov(0.3)], ids=repr)
def test_clustering_separates_rings(kernel):
    points, ring = datasets.make_circles(200, factor=0.4, noise=0.03, random_state=0)
    assert metrics.adjusted_rand_score(SpectralClustering(kernel).fit_predict(points), ring) == 1


def test_clustering_warns_of_too_many_pieces():
    with pytest.warns(InputWarning, match="more than 2 unconnected"):
        SpectralClustering(Epanechnikov()).fit([[0], [0.1], [5], [9]])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (KernelPCA(n_components=0), "n_components must be"),
        (KernelFisher(n_components=3), "3 classes allow 2"),
        (KernelCCA(Linear(), n_components=2), "allow 1"),
        (SpectralClustering(n_clusters=500), "only 130"),
        (SpectralClustering(Linear()), "negative"),
    ],
)
def test_bad_options_are_refused(model, cause):
    with pytest.raises(InputError, match=cause):
        model.fit(X - X.mean(axis=0), y)
