"""Neighbours, planes, components and winding numbers against their slow, obvious twins."""

import numpy as np
import pytest
import shapes
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from surfrecon.spatial.graph import components, linked_components
from surfrecon.spatial.neighbours import average, find_neighbourhoods, nearest, spread_points
from surfrecon.spatial.planes import fit_planes, planes_of
from surfrecon.spatial.tree import build_tree, pruned
from surfrecon.spatial.winding import build_dipoles, surface_winding, winding_numbers

CLOUDS = {
    "one": shapes.haze(1),
    "a leaf and one": shapes.haze(17),
    "volume": shapes.haze(700),
    "lattice": np.array(list(np.ndindex(9, 9, 9)), float),
    "copies": np.repeat(shapes.haze(3), 300, axis=0),
    "line": np.linspace(0, 1, 400)[:, None] * [1, 0, 0],
    "many scales": shapes.haze(600) * np.geomspace(1e-6, 1e6, 600)[:, None],
    "survey": shapes.sphere(500) + 5e6,
}


@pytest.mark.parametrize("count", [1, 17, 1000, 60_000])
def test_a_tree_sorts_every_point_into_the_boxes_above_it(count):
    points = shapes.haze(count).round(2)  # with ties
    tree = build_tree(points)
    assert np.array_equal(np.sort(tree.order), np.arange(count))
    assert np.array_equal(tree.points, points[tree.order])
    for (start, stop), box in zip(tree.spans[1:], tree.boxes[1:], strict=True):
        assert ((box[:3] <= tree.points[start:stop]) & (tree.points[start:stop] <= box[3:])).all()
    assert np.array_equal(build_tree(tree.points, sort=False).boxes[1:], tree.boxes[1:])


@pytest.mark.parametrize("count", [1, 20, 200])
@pytest.mark.parametrize("name", CLOUDS)
def test_neighbours_match_brute_force(name, count):
    tree = build_tree(CLOUDS[name])
    queries = np.vstack([tree.points, tree.points[:100] + shapes.haze(1, 0.1), shapes.haze(50, 99)])
    rows, reach = nearest(tree, queries, count)
    distances = cdist(queries, tree.points)
    expected = np.sort(distances, axis=1)[:, :count]
    # Distances that agree to float32's precision may come in either order.
    np.testing.assert_allclose(np.take_along_axis(distances, rows, axis=1), expected, rtol=1e-4)
    np.testing.assert_allclose(reach, expected[:, -1], rtol=1e-4)
    assert np.diff(np.sort(rows, axis=1), axis=1).all()


def test_neighbourhoods_share_out_the_area_and_average_over_their_rows():
    hoods = find_neighbourhoods(shapes.sphere(3000), 20)
    assert np.array_equal(hoods.rows[:, 0], np.arange(3000))
    assert hoods.areas.sum() == pytest.approx(4 * np.pi, rel=0.02)  # 1/√3000
    expected = hoods.tree.points[hoods.rows].mean(axis=1)
    np.testing.assert_allclose(hoods.average(hoods.tree.points), expected, atol=1e-6)


@pytest.mark.parametrize(
    "points",
    [
        shapes.sphere(500, noise=0.02),
        shapes.haze(500),
        shapes.square(500),
        shapes.sphere(500) + 5e6,
        shapes.sphere(500) * 1e-8,
    ],
    ids=["sheet", "volume", "flat", "far", "tiny"],
)
def test_planes_match_the_eigenvectors_of_the_covariance(points):
    hoods = find_neighbourhoods(points, 20)
    planes = fit_planes(hoods.tree.points, hoods.rows)
    offsets = hoods.tree.points[hoods.rows] - hoods.tree.points[:, None]
    offsets -= offsets.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(offsets.mT @ offsets / 20)
    # The closed form of the cubic keeps half of the digits, and a spread is a square root.
    tolerance = 1e-4 * hoods.reach.max()
    np.testing.assert_allclose(np.cross(planes.normals, axes[:, :, 0]), 0, atol=1e-5)
    np.testing.assert_allclose(planes.spreads, np.sqrt(variances.clip(0)), atol=tolerance)


@pytest.mark.parametrize("name", ["copies", "line", "lattice"])
def test_planes_have_unit_normals_where_no_plane_is_best(name):
    hoods = find_neighbourhoods(CLOUDS[name], 7)
    normals = fit_planes(hoods.tree.points, hoods.rows).normals
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, atol=1e-6)


def test_components_match_scipy():
    first, second = np.random.default_rng(0).integers(500, size=(2, 300))
    graph = coo_array((np.ones(300), (first, second)), shape=(500, 500))
    assert np.array_equal(components(500, first, second), connected_components(graph)[1])


def test_winding_numbers_match_the_direct_sum():
    tree, areas = build_tree(shapes.sphere(2000)), np.full(2000, 4 * np.pi / 2000)
    dipoles, queries = build_dipoles(tree, tree.points, areas), shapes.haze(500, 2.0)
    steps = tree.points - queries[:, None]
    softened = np.sum(steps**2, axis=2) + areas / 4
    direct = np.sum(areas * np.sum(steps * tree.points, axis=2) / softened**1.5, 1) / (4 * np.pi)
    # A third of the 0.15 at which the winding number begins to overrule the fit.
    np.testing.assert_allclose(winding_numbers(dipoles, queries), direct, atol=0.05)
    assert surface_winding(dipoles) == pytest.approx(0.5, abs=0.05)


def test_components_that_span_many_blocks_match_the_plain_ones():
    hoods = find_neighbourhoods(shapes.square(30_000), 6)
    linked = np.random.default_rng(0).random(hoods.rows.shape) < 0.28
    expected = components(30_000, np.nonzero(linked)[0], hoods.rows[linked])
    assert np.array_equal(linked_components(hoods.rows, linked), expected)
    assert np.bincount(expected).max() > 300
    assert expected.max() > 300


def test_a_winding_number_does_not_depend_on_the_places_that_it_is_summed_with():
    tree, queries = build_tree(shapes.sphere(2000)), shapes.haze(21, 1.2)
    dipoles = build_dipoles(tree, tree.points, np.full(2000, 4 * np.pi / 2000))
    alone = [winding_numbers(dipoles, query[None])[0] for query in queries]
    assert np.array_equal(winding_numbers(dipoles, queries), alone)


@pytest.mark.parametrize("name", ["lattice", "copies"])
def test_of_equally_near_points_the_first_rows_win(name):
    tree = build_tree(CLOUDS[name])
    expected = np.argsort(cdist(tree.points, tree.points), kind="stable")[:, :9]
    assert np.array_equal(nearest(tree, tree.points, 9)[0], expected)


@pytest.mark.parametrize("gone", [0.1, 0.9])
def test_a_pruned_tree_finds_what_a_search_of_all_its_points_would(gone):
    random = np.random.default_rng(0)
    whole = build_tree(random.random((4000, 3)))
    # Whole leaves go, and single points.
    rows = np.flatnonzero((whole.points[:, 0] > gone) & (random.random(4000) > 0.05))
    tree, queries = pruned(whole, rows), random.random((200, 3))
    assert np.array_equal(tree.points, whole.points[rows[tree.order]])
    distances = np.linalg.norm(queries[:, None] - tree.points, axis=2)
    assert np.array_equal(nearest(tree, queries, 40)[0], distances.argsort(axis=1)[:, :40])


def test_an_average_over_neighbours_follows_their_weights():
    random = np.random.default_rng(0)
    values, weights, rows = random.random(50), random.random(50), random.integers(50, size=(30, 7))
    expected = np.average(values[rows], axis=1, weights=weights[rows])
    assert average(values, rows, weights) == pytest.approx(expected)


def test_the_planes_of_covariances_are_their_eigenvectors():
    roots = np.random.default_rng(0).normal(size=(100, 3, 9))
    planes, (variances, axes) = planes_of(roots @ roots.mT), np.linalg.eigh(roots @ roots.mT)
    assert np.abs(np.sum(planes.normals * axes[:, :, 0], axis=1)) == pytest.approx(1)
    assert planes.spreads == pytest.approx(np.sqrt(variances))


def test_every_point_is_near_to_one_of_the_spread_points():
    tree = build_tree(shapes.square(20_000))
    chosen = spread_points(tree, 12)
    assert len(np.unique(nearest(tree, tree.points[chosen], 12)[0])) == 20_000 > 6 * len(chosen)
