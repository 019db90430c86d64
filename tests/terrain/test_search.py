"""The searches of the ground, against the distances to all of its points."""

from functools import partial

import numpy as np
import pytest

from surfrecon.terrain.search import Ground, make_block

POINTS = np.random.default_rng(0).normal(size=(3000, 3)) ** 3
PLACES = np.random.default_rng(1).normal(size=(400, 2)).cumsum(axis=0) / 4
STEPS = POINTS[:, :2] - PLACES[:, None]
DISTANCES = np.linalg.norm(STEPS, axis=2)


@pytest.fixture(params=[1, 3], ids=["one block", "three blocks"])
def ground(request):
    parts = np.array_split(POINTS[POINTS[:, 0].argsort()], request.param)
    return Ground([partial(make_block, part) for part in parts])


@pytest.mark.parametrize(("radius", "count"), [(0.1, 1), (0.5, 22), (4, 2000)])
def test_places_are_crowded_where_a_count_of_all_points_says_so(ground, radius, count):
    expected = (radius > DISTANCES).sum(axis=1) >= count
    assert 0 < expected.mean() < 1
    assert np.array_equal(ground.are_crowded(PLACES, radius, count), expected)


def test_each_octant_gets_its_nearest_points_beyond_a_distance(ground):
    numbers, distances = ground.search(PLACES, 8, 3, beyond=0.2)
    dx, dy = np.moveaxis(STEPS, 2, 0)
    octants = 4 * (dx < 0) + 2 * (dy < 0) + (abs(dx) < abs(dy))
    own = [np.where((octants == n) & (DISTANCES > 0.2), DISTANCES, np.inf) for n in range(8)]
    np.testing.assert_allclose(distances, np.hstack(np.sort(own)[..., :3]), rtol=1e-8)
    found = np.linalg.norm(ground.take(np.maximum(numbers, 0))[0] - PLACES[:, None], axis=2)
    np.testing.assert_allclose(found[numbers >= 0], distances[numbers >= 0], rtol=1e-8)
