"""θ as a function: its values, gradient and uncertainty, and its slow twin."""

import pickle

import numpy as np
import pytest
import shapes
from shapes import rms, solid

from surfrecon import InputError, extract_mesh, fit_surface
from surfrecon.kernels import Linear, Matern, Polyharmonic

DIRECTIONS = shapes.sphere(300, seed=9)
SPACING = shapes.spacing(4 * np.pi, 1500)


@pytest.fixture(scope="module")
def theta():
    return fit_surface(shapes.sphere())


@pytest.mark.parametrize("offset", [-SPACING / 2, 0, SPACING / 2])
def test_near_the_data_it_is_the_signed_distance(theta, offset):
    # The slopes that the fit is given have a standard deviation of 0.2.
    tolerance = 0.2 * abs(offset) + SPACING / 100
    np.testing.assert_allclose(theta((1 + offset) * DIRECTIONS), offset, atol=tolerance)


@pytest.mark.parametrize("radius", [0, 0.3, 0.7, 0.99, 1.01, 1.3, 3, 1e3, 1e9])
def test_the_sign_is_right_everywhere(theta, radius):
    assert (theta.contains(radius * DIRECTIONS) == (radius < 1)).all()


def test_the_hole_of_a_torus_is_outside():
    places = shapes.haze(5000)
    distances = shapes.torus_distance(places)
    clear = np.abs(distances) > 0.01
    assert np.array_equal(fit_surface(shapes.torus()).contains(places[clear]), distances[clear] < 0)


def test_behind_an_open_sheet_is_inside():
    theta, places = fit_surface(shapes.terrain()), shapes.square(200, seed=1) * 0.9
    assert not theta.closed
    for height in (-50, -1, -0.2, 0.2, 1, 50):
        assert (theta.contains(places + np.array([0, 0, height])) == (height < 0)).all()


def test_it_has_no_jumps_between_patches_or_levels(theta):
    # Far from the surface it does jump a little, where the winding number's tree opens a node.
    along = np.linspace(0.5, 1.5, 2001)[:, None, None]
    slopes = np.diff(theta(along * DIRECTIONS[:5]), axis=0) / 0.0005
    assert np.abs(slopes).max() < 20  # a jump of a tenth of the spacing


def test_the_gradient_is_the_normal_and_the_slope_of_the_values(theta):
    gradients = theta.gradient(DIRECTIONS)
    assert np.linalg.norm(shapes.unit(gradients) - DIRECTIONS, axis=1).max() < SPACING / 2
    step = 1e-4 * shapes.sphere(300, seed=3)
    differences = (theta(DIRECTIONS + step) - theta(DIRECTIONS - step)) / 2
    np.testing.assert_allclose(np.sum(gradients * step, axis=1), differences, atol=1e-6)  # 1%


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 4)])
def test_results_take_the_shape_of_the_points(theta, shape):
    points = np.ones((*shape, 3), int)
    assert theta(points).shape == theta.std(points).shape == theta.contains(points).shape == shape
    assert theta.gradient(points).shape == (*shape, 3)


def test_a_value_does_not_depend_on_the_other_queries(theta):
    places = shapes.haze(5000)
    np.testing.assert_allclose(theta(places)[::-97], theta(places[::-97]), atol=1e-9)


@pytest.mark.parametrize("points", [[1, 2], [[0, 0, np.nan]], "origin", 3.0])
def test_bad_points_are_refused(theta, points):
    with pytest.raises(InputError, match="points"):
        theta(points)


def test_it_survives_pickling(theta):
    assert np.array_equal(pickle.loads(pickle.dumps(theta))(DIRECTIONS), theta(DIRECTIONS))


def test_it_takes_no_seeds(theta):
    with pytest.raises(InputError, match="omit seeds"):
        extract_mesh(theta, seeds=DIRECTIONS)


def test_uncertainty_is_larger_in_a_hole_and_away_from_the_data():
    theta = fit_surface(shapes.holed_sphere())
    measured = theta.std(DIRECTIONS[DIRECTIONS[:, 2] < 0.7])
    assert 0 < measured.min() <= measured.max() < theta.std([0, 0, 1]) < theta.std([0, 0, 5])


@pytest.mark.parametrize("noise", [0.005, 0.02])
def test_uncertainty_is_of_the_size_of_the_error(noise):
    theta = fit_surface(shapes.sphere(noise=noise))
    assert 0.5 < rms(theta(DIRECTIONS) / theta.std(DIRECTIONS)) < 2


@pytest.mark.parametrize(
    "kernel", [Polyharmonic(), Matern(nu=2.5), Matern(nu=2.5) + Linear()], ids=repr
)
@pytest.mark.parametrize("noise", [0, 0.01])
def test_patches_agree_with_the_exact_solve(kernel, noise):
    points = shapes.sphere(300, noise=noise)
    exact, fast = (fit_surface(points, kernel=kernel, method=m) for m in ("exact", "patches"))
    # Each lies within the noise, or a fiftieth of the spacing, of the truth.
    tolerance = max(noise, shapes.spacing(4 * np.pi, 300) / 50)
    assert rms(exact(DIRECTIONS)) < tolerance
    assert rms(exact(DIRECTIONS) - fast(DIRECTIONS)) < tolerance
    assert (exact.std(DIRECTIONS) > 0).all()


@pytest.mark.parametrize(
    ("points", "topology"),
    [(shapes.torus(500), solid(genus=1)), (shapes.terrain(300), shapes.sheet())],
    ids=["torus", "terrain"],
)
def test_the_exact_solve_can_be_meshed(points, topology):
    assert extract_mesh(fit_surface(points, method="exact"), voxel_size=0.1).topology == topology
