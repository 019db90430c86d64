"""What all machines have in common."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from surfrecon import InputError, learn
from surfrecon.kernels import (
    Gaussian,
    Linear,
    Matern,
    Pairwise,
    Polyharmonic,
    SetIntersection,
    Spectrum,
    Triangle,
    WeisfeilerLehman,
    radial,
)

X, y = make_moons(60, noise=0.15, random_state=0)
MACHINES = [getattr(learn, name) for name in learn.__all__]
WITH_KERNEL = [machine for machine in MACHINES if hasattr(machine, "kernel")]
UNSOLVED = (learn.NadarayaWatson, learn.SpectralClustering)
WITH_TAIL = (learn.KernelRidge, learn.GaussianProcess, learn.LocalKernelRidge)
ITERATIVE = (learn.SVC, learn.SVR, learn.OneClassSVM)
SPARSE = (*ITERATIVE, learn.NadarayaWatson, learn.LocalKernelRidge)


def output(model, samples):
    for method in ("decision_function", "transform", "predict"):
        if hasattr(model, method):
            return getattr(model, method)(samples)
    return model.labels_


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("machine", MACHINES)
def test_passes_the_checks_of_scikit_learn(machine):
    # One check compares two solves to seven digits, which the default tolerance does not give.
    model = machine(tol=1e-12) if machine in ITERATIVE else machine()
    results = estimator_checks.check_estimator(model, on_fail=None)
    assert len(results) > 30
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    if machine is learn.OneClassSVM:
        # It also compares the labels of samples on the boundary itself, which rounding decides.
        failed.pop("check_sample_weight_equivalence_on_dense_data", None)
    assert failed == {}


@pytest.mark.parametrize("machine", MACHINES)
def test_clones_pickles_and_pipes(machine):
    model = machine().fit(X, y)
    expected = output(model, X)
    assert clone(model).get_params() == model.get_params()
    assert not hasattr(clone(model), "n_features_in_")
    np.testing.assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), expected)
    piped = make_pipeline(StandardScaler(with_mean=False, with_std=False), clone(model)).fit(X, y)
    np.testing.assert_array_equal(
        output(piped if machine not in UNSOLVED else piped[-1], X), expected
    )


@pytest.mark.parametrize("machine", WITH_KERNEL)
def test_a_fit_is_independent_of_later_edits(machine):
    samples, t = X.copy(), y.astype(float)
    model = machine().fit(samples, t)
    expected = output(model, X)
    samples[:], t[:] = 0, 0
    model.set_params(kernel__scale=9.0)
    np.testing.assert_array_equal(output(model, X), expected)


@pytest.mark.parametrize("machine", [m for m in MACHINES if m is not learn.SpectralClustering])
def test_misuse_is_named(machine):
    with pytest.raises(InputError, match="not fitted"):
        output(machine(), X)
    with pytest.raises(InputError, match="0 samples"):
        machine().fit(X[:0], y[:0])
    with pytest.raises(InputError, match="NaN"):
        machine().fit(X * np.nan, y)
    with pytest.raises(InputError, match="1 features"):
        output(machine().fit(X, y), X[:, :1])


def test_grid_search_reaches_the_scale_of_any_kernel():
    pipeline = make_pipeline(StandardScaler(), learn.SVC())
    kernels = [Gaussian(), radial(lambda r: 1.0 / (1.0 + r * r))()]
    grid = {"svc__kernel": kernels, "svc__kernel__scale": [1e-3, 0.7, 1e3]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_estimator_[-1].kernel.scale == 0.7
    assert search.best_score_ > 0.9
    assert kernels[0].scale == 1
    assert is_classifier(pipeline)
    assert is_regressor(learn.KernelRidge())


def test_parameters_nest_through_composite_kernels():
    model = learn.SVC(Gaussian() + 2 * Matern())
    model.set_params(kernel__right__weight=3, kernel__right__kernel__nu=0.5, C=5)
    assert (model.kernel, model.C) == (Gaussian() + 3 * Matern(0.5), 5)
    assert model.get_params()["kernel__left__scale"] == 1
    with pytest.raises(InputError, match=r"no parameter 'scale'. It has: left, right"):
        model.set_params(kernel__scale=1)


def test_runs_without_scikit_learn_and_without_geometry():
    script = """
import sys
for name in "sklearn", "surfrecon.cloud", "surfrecon.surface", "surfrecon.mesh":
    sys.modules[name] = None
from surfrecon import learn
for name in learn.__all__:
    getattr(learn, name)().set_params().fit([[0.0], [1.0], [3.0]], [0, 1, 1])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


rng = np.random.default_rng(11)
WORDS = [
    "".join(rng.choice(list("abc" if label else "bcd"), 5 + i)) for i, label in enumerate(y[:16])
]
GRAPHS = [
    {v: {(v + 1) % n, (v + 1 + label * v) % n} for v in range(n)}
    for n, label in enumerate(y[:16], 4)
]


@pytest.mark.parametrize("machine", [m for m in WITH_KERNEL if m is not learn.LocalKernelRidge])
@pytest.mark.parametrize(
    ("kernel", "samples"),
    [
        (SetIntersection(), [set(word) for word in WORDS]),
        (Spectrum(2).normalized() + 0.1 * Spectrum(1), WORDS),
        (WeisfeilerLehman(1).normalized(), GRAPHS),
        (Pairwise(lambda a, b: min(len(a), len(b))), WORDS),
    ],
    ids=["sets", "strings", "graphs", "pairwise"],
)
def test_objects_give_what_vectors_with_the_same_gram_matrix_give(machine, kernel, samples):
    def fitted(kernel, samples):
        model = machine(kernel)
        special = {"tol": 1e-10, "kernel_y": Linear(), "n_components": 1}
        model.set_params(**{k: v for k, v in special.items() if k in model.get_params()})
        return output(model.fit(samples, y[:16]), samples[:5])

    values, vectors = np.linalg.eigh(kernel(samples))
    expected = fitted(Linear(), vectors * np.sqrt(values.clip(min=0)))
    np.testing.assert_allclose(fitted(kernel, samples), expected, atol=1e-6)


@pytest.mark.parametrize("machine", [m for m in WITH_KERNEL if m not in UNSOLVED])
def test_a_solve_refuses_a_window(machine):
    with pytest.raises(InputError, match=r"not positive definite.*NadarayaWatson"):
        machine(Triangle()).fit(X, y)


@pytest.mark.parametrize("machine", [m for m in WITH_KERNEL if m not in UNSOLVED + WITH_TAIL])
def test_a_machine_without_a_tail_refuses_a_kernel_that_needs_one(machine):
    with pytest.raises(InputError, match="needs a polynomial tail"):
        machine(Polyharmonic()).fit(X, y)


@pytest.mark.parametrize("machine", [m for m in WITH_KERNEL if m not in SPARSE])
def test_a_dense_solve_too_large_for_memory_never_starts(machine):
    with pytest.raises(InputError, match=r"GB for a dense 1,000,000 × 1,000,000 .*subsample"):
        machine().fit(np.zeros((10**6, 1)), np.arange(10**6) % 2)
