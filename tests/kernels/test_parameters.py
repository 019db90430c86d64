"""Formulas with parameters, and a scale for each axis, on every path that takes a kernel."""

import pickle

import numpy as np
import pytest
import shapes

import surfrecon
from surfrecon import InputError, learn
from surfrecon.cli.kernel import load_kernel
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_file import write_file
from surfrecon.kernels import (
    Epanechnikov,
    Gaussian,
    Matern,
    Polyharmonic,
    Wendland,
    program,
    radial,
)
from surfrecon.tiles import budget

X = np.random.default_rng(0).normal(size=(60, 3))
R = np.linalg.norm(X[:, None] - X, axis=2)
AXES = np.array([1, 2, 0.5])


@radial
def rational(r, alpha=1):
    return (1.0 + r * r / (2 * alpha)) ** -alpha


def test_a_parameter_prints_pickles_and_compiles_nothing():
    rational()(X)
    compiled = len(program._compiled)
    for alpha in (2, 0.7):
        kernel = rational(scale=0.5, alpha=alpha)
        np.testing.assert_allclose(kernel(X), (1 + 2 * R * R / alpha) ** -alpha)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(kernel))(X), kernel(X))
    assert (repr(kernel), kernel.alpha) == ("rational(scale=0.5, alpha=0.7)", 0.7)
    assert rational(alpha=1.0) == rational() != rational(alpha=2)
    assert len(program._compiled) == compiled


def test_required_whole_and_constant_arguments():
    table = np.array([5.0, 7.0])

    @radial
    def odd(r, slope, row: int = 0, table=table, *, shift=-1.0):
        return slope * r + table[row] + shift

    np.testing.assert_allclose(odd(slope=-2)(X), 4 - 2 * R)
    np.testing.assert_allclose((odd(slope=0, row=1, shift=0) * rational())(X), 7 * rational()(X))
    assert repr(odd(slope=1)) == "odd(scale=1.0, slope=1.0, row=0, shift=-1.0)"
    with pytest.raises(InputError, match="row must be one whole number"):
        odd(slope=1, row=0.5)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: rational(beta=2), "no parameter 'beta'. It has: scale, alpha"),
        (lambda: rational(alpha=np.nan), "alpha holds NaN"),
        (lambda: rational(alpha=[1, 2]), "alpha must be one number"),
        (lambda: radial(lambda x, y: 0.0)(), "needs a value for y.*Pairwise"),
        (lambda: radial(lambda r, scale=1: r), "cannot take scale"),
        (lambda: radial(lambda r, *rest: r), r"cannot take \*rest"),
        (lambda: Gaussian([]), "one for each axis"),
        (lambda: Gaussian([1, 0]), "above 0"),
        (lambda: Gaussian([1, 2])(X), "2 scales, but samples of 3 axes"),
    ],
)
def test_mistakes_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.parametrize("kind", [Gaussian, Matern, Wendland, Polyharmonic, Epanechnikov, rational])
@pytest.mark.parametrize("dim", [3, 9])
def test_a_scale_for_each_axis_divides_the_samples(kind, dim):
    points, axes = np.random.default_rng(0).random((300, dim)), np.linspace(1, 3, dim)
    np.testing.assert_allclose(kind(scale=axes)(points), kind()(points / axes), atol=1e-12)
    assert kind(scale=axes).support == kind(scale=3).support


@pytest.mark.parametrize("machine", [learn.LocalKernelRidge, learn.GaussianProcess])
def test_compiled_loops_measure_each_part_by_its_own_axes(machine):
    kernel = Matern(scale=AXES) * rational(alpha=3) + 0.5 * Gaussian(AXES[::-1]) + 1
    assert len(kernel.program().metrics) == 3
    fast, slow = (
        machine(k).fit(X, np.sin(X).sum(axis=1)).predict(X / 2, return_std=True)
        for k in (kernel, kernel.warped(np.asarray))
    )
    np.testing.assert_allclose(fast, slow, atol=1e-5)


def test_a_grid_search_reaches_parameters_and_axes():
    from sklearn.model_selection import GridSearchCV

    model = learn.KernelRidge(2 * rational(), alpha=1e-3)
    grid = {"kernel__kernel__alpha": [1e-3, 5], "kernel__kernel__scale": [[1, 50, 50], [50, 1, 50]]}
    search = GridSearchCV(model, grid, cv=3, error_score="raise").fit(X, np.sin(2 * X[:, 1]))
    assert search.best_estimator_.kernel.kernel.scale == (50, 1, 50)
    assert model.set_params(kernel__kernel__alpha=4).kernel == 2 * rational(alpha=4)


@pytest.mark.parametrize("kind", [Polyharmonic, lambda scale: rational(scale, alpha=2)])
def test_a_surface_takes_its_scales_along_the_axes_of_the_scan(kind, tmp_path):
    def ridges(plan):
        return np.column_stack([plan, 0.02 * np.sin(20 * plan[:, 0])])

    random = np.random.default_rng(0)
    points = ridges(random.random((2000, 2))) + random.normal(0, 0.004, (2000, 3))
    places, along = ridges(random.uniform(0.1, 0.9, (500, 2))), [1, 4, 1]
    theta, across = (
        surfrecon.fit_surface(points, kernel=kind(scale=s)) for s in (along, [4, 1, 1])
    )
    assert theta(places).std() < across(places).std() / 2
    theta.save(tmp_path / "a.surface")
    own = None if kind is Polyharmonic else kind(along)
    again = surfrecon.load_surface(tmp_path / "a.surface", kernel=own)
    np.testing.assert_array_equal(again(places), theta(places))
    with pytest.raises(InputError, match="made with the kernel"):
        surfrecon.load_surface(tmp_path / "a.surface", kernel=rational(along, alpha=2.1))


def test_tiles_take_a_formula_with_values_from_the_command_line(tmp_path):
    (tmp_path / "own.py").write_text(
        "from surfrecon.kernels import radial\n@radial\ndef rational(r, alpha=1):\n"
        "    return (1.0 + r * r / (2 * alpha)) ** -alpha\n"
    )
    kernel = load_kernel(f"{tmp_path / 'own.py'}:rational([1, 2, 0.5], alpha=2) + 0.1 * Matern")
    assert kernel == rational(AXES, alpha=2) + 0.1 * Matern()
    write_file(tmp_path / "scan.ply", Geometry(shapes.sphere(11_000)))
    report = surfrecon.reconstruct_file(
        tmp_path / "scan.ply",
        tmp_path / "mesh.ply",
        kernel=kernel,
        voxel_size=0.1,
        memory=budget.whole_bytes(budget.FEWEST_POINTS),
    )
    assert report["tiles"] > 1
    assert report["volume"] == pytest.approx(4 * np.pi / 3, rel=0.005)
