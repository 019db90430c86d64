"""θ's signed distance, near and far, at points and on a lattice."""

import pickle

import numpy as np
import pytest
import scanner
import shapes

from surfrecon import InputError, PointCloud, fit_surface, load_surface


@pytest.fixture(scope="module")
def ring():
    return fit_surface(shapes.torus(4000))


def nodes(values, origin, step):
    return origin + step * np.moveaxis(np.indices(values.shape), 0, -1)


@pytest.mark.parametrize("reach", [1.5, 10, 1e4])
def test_it_is_the_true_distance_near_and_far(ring, reach):
    places = shapes.haze(2000, reach)
    tolerance = shapes.spacing(13.8, 4000) / 10
    np.testing.assert_allclose(ring.distance(places), shapes.torus_distance(places), atol=tolerance)


def test_points_keep_their_shape_and_are_checked(ring):
    assert ring.distance([0, 0, 0]).shape == ()
    assert ring.distance(np.zeros((2, 0, 3))).shape == (2, 0)
    assert pickle.loads(pickle.dumps(ring)).distance([0, 0, 0]) == ring.distance([0, 0, 0])
    with pytest.raises(InputError, match="NaN"):
        ring.distance([0, np.nan, 0])


def test_a_sheet_gives_the_side_that_is_nearest_and_ends_at_its_rim():
    theta = fit_surface(shapes.square())
    found = theta.distance([[0, 0, 5], [0, 0, -5], [4, 0, 4], [4, 0, -4]])
    np.testing.assert_allclose(found, [5, -5, 5, -5], atol=0.05)  # The rim is ragged.


def test_what_a_sensor_saw_through_is_outside_and_stays_so_when_saved(tmp_path):
    board, wall = scanner.block((0, 0, 0), (0.005, 0.2, 0.2)), scanner.block((-2, 0, 0), (1, 3, 3))
    eye = (2, 0, 0.01)
    theta = fit_surface(scanner.view(scanner.union(board, wall), eye, noise=0.002, pixels=120))
    theta.save(tmp_path / "board.surface")
    # Both lie behind the board's plane. One is in its shadow, and the other beside that.
    places = [[-0.2, 0, 0], [-0.2, 0.35, 0]]
    for surface in theta, load_surface(tmp_path / "board.surface"):
        np.testing.assert_allclose(surface.distance(places), [-0.205, 0.25], atol=0.02)


def test_the_default_grid_covers_the_scan_with_a_margin(ring):
    values, origin = ring.grid(0.1)
    places = nodes(values, origin, 0.1)
    np.testing.assert_allclose(values, ring.distance(places), atol=1e-6)  # single precision
    np.testing.assert_allclose(origin, [-1.62, -1.62, -0.62], atol=0.01)
    assert (places[-1, -1, -1] > -origin - 0.01).all()


def test_a_grid_reaches_its_bounds_and_can_be_a_slice(ring):
    values, origin = ring.grid([0.1, 0.2, 1], ([0.1, 0, 0.1], [0.4, 0.5, 0.1]))
    assert values.shape == (4, 4, 1)
    places = nodes(values, origin, [0.1, 0.2, 1])
    np.testing.assert_allclose(values, ring.distance(places), atol=1e-6)


@pytest.mark.parametrize(
    ("step", "bounds", "cause"),
    [
        (0, None, "above 0"),
        ([1, 1], None, "one number or three"),
        (1, ([0, 0, 1], [1, 1, 0]), "low <= high"),
        (1e-5, None, "GB is available"),
        (1e-50, ([0, 0, 0], [1e99, 1e99, 1e99]), "GB is available"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_meshed(ring, step, bounds, cause):
    theta = type(ring)(ring._model)
    with pytest.raises(InputError, match=cause):
        theta.grid(step, bounds)
    assert "_ruler" not in vars(theta)


def test_a_scan_in_degrees_has_its_distances_in_metres():
    metre = np.array([1 / 111_319.5, 1 / 110_574.3, 1])  # at the equator
    centre = np.array([10, 0, 50])
    theta = fit_surface(PointCloud(centre + 5 * shapes.sphere() * metre, crs="EPSG:4326"))
    values, origin = theta.grid(2 * metre)
    true = np.linalg.norm((nodes(values, origin, 2 * metre) - centre) / metre, axis=-1) - 5
    np.testing.assert_allclose(values, true, atol=0.03)
    with pytest.raises(InputError, match="a step for each axis"):
        theta.grid(2)
