"""The compiled passes over the table against their slow, obvious twins."""

import numpy as np
import pytest
import shapes

from surfrecon import PointCloud
from surfrecon.samples.comparison import compare_with_neighbours, mutual_neighbours
from surfrecon.samples.points import sorted_points
from surfrecon.samples.sheet import _BAND, _climbed
from surfrecon.samples.table import with_neighbours
from surfrecon.sides.votes import merge_groups, merge_points
from surfrecon.spatial.neighbours import find_neighbourhoods, nearest

RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def table():
    cloud = PointCloud(shapes.square(301, noise=0.05), weights=RANDOM.uniform(1, 3, 301))
    return with_neighbours(sorted_points(cloud)[0])


def test_each_sample_is_compared_with_its_neighbours(table):
    found, rows = compare_with_neighbours(table), table.neighbours
    steps = table.points[:, None] - table.points[rows[:, 1:]]
    heights = np.abs(np.sum(steps * table.normals[rows[:, 1:]], axis=2))
    np.testing.assert_allclose(found.lifts, heights.mean(axis=1))
    np.testing.assert_allclose(found.slopes, heights.sum(1) / np.linalg.norm(steps, axis=2).sum(1))
    np.testing.assert_allclose(found.sparseness, table.reach / table.reach[rows].min(axis=1))
    assert np.array_equal(found.third_heaviest, np.sort(table.masses[rows])[:, -3])


def test_mutual_neighbours_have_each_other_in_their_rows(table):
    rows, apart = table.neighbours, np.arange(301) % 7 == 0
    own = np.arange(301)[:, None]
    back = rows[rows] == own[..., None]
    expected = back.any(axis=2) & (rows < own) & ~apart[rows] & ~apart[own]
    # The last neighbour lies at the very reach, where rounding decides.
    sure = ~back[..., -1]
    assert np.array_equal(mutual_neighbours(table, apart)[sure], expected[sure])


def test_a_point_climbs_to_the_mean_height_of_its_column(table):
    moved, band = _climbed(table.tree, None, table, np.full(301, 0.05))[0], (_BAND * 0.05) ** 2
    for point, end, near, reach in zip(
        table.points, moved, *nearest(table.tree, table.points, 40), strict=True
    ):
        steps, masses, height = table.points[near] - point, table.masses[near], 0
        squares = np.sum(steps**2, axis=1)
        weights = masses * (1 - squares / reach**2).clip(0)
        normal = np.linalg.eigh(np.cov(steps.T, aweights=weights))[1][:, 0]
        above = steps @ normal
        along = (1 - (squares - above**2) / min(reach**2, 2 * band)).clip(0)
        for _ in range(2):
            across = (1 - (above - height) ** 2 / band).clip(0)
            height = np.average(above, weights=masses * along * across)
        np.testing.assert_allclose(end, point + height * normal, atol=1e-9)


@pytest.mark.parametrize("hinted", [False, True])
def test_votes_that_are_merged_block_by_block_give_the_sides_of_one_merge(hinted):
    rows = find_neighbourhoods(shapes.square(20_000), 9).rows[:, 1:]
    truth = RANDOM.choice([-1.0, 1.0], 20_000)
    votes = (truth[:, None] * truth[rows] * RANDOM.uniform(-0.05, 1, rows.shape)).astype("f")
    signs = merge_points(rows, votes, hinted * 0.1 * truth * (np.arange(20_000) % 50 == 0))
    whole = merge_groups(np.arange(20_000, dtype=np.int32), rows, votes)[1]
    assert abs(np.mean(signs * whole)) == 1 == abs(np.mean(signs * truth))
    assert not hinted or np.array_equal(signs, truth)


def test_copies_count_once_and_find_their_original():
    points = shapes.sphere(500)
    cloud = PointCloud(np.vstack([points, points[::3], [[0, 1, 0], [-0.0, 1, 0], [1e200, 0, 0]]]))
    table = sorted_points(cloud)[0]
    assert len(table.masses) == 501
    assert table.places[-1] == -1
    assert np.array_equal(table.points[table.places[:-1]], cloud.points[:-1])
