"""Points on scan lines give the surface between the lines, and nothing else is taken for them."""

import numpy as np
import pytest
import shapes
from scipy.spatial import KDTree

from surfrecon import reconstruct
from surfrecon.samples.hierarchy import build_levels
from surfrecon.samples.lines import spread_lines
from surfrecon.spatial.tree import build_tree


def spread(points):
    """The points in some order, and the steps that they take."""
    tree = build_tree(points)
    return tree.points, spread_lines(tree.points, build_levels(tree, np.ones(len(points)), None))


def lines(places, count=300):
    """Lines from x = 0 to 3, through these (y, z) places."""
    return np.array([(x, y, z) for y, z in places for x in np.linspace(0, 3, count)])


def test_points_spread_evenly_within_their_plane_and_not_beyond_it():
    points, steps = spread(lines([(y, y / 2) for y in np.arange(8) / 5]))
    x, y, z = (points + steps).T
    assert np.abs(z - y / 2).max() < 1e-9
    assert np.abs(y - 0.7).max() < 0.7 + 1e-9
    between = np.mgrid[0.1:2.9:50j, 0.1:1.3:50j].reshape(2, -1).T
    # The gaps were 0.2 wide, and a square lattice of as many points has a step of 0.045.
    assert KDTree(np.column_stack([x, y])).query(between)[0].max() < 0.06


def test_lines_whose_noise_is_wider_than_their_steps_are_spread_too():
    points = lines([(y / 3, 0) for y in range(8)])
    points[:, 1] += np.random.default_rng(0).normal(0, 0.02, len(points))
    assert spread(points)[1].any(axis=1).mean() > 0.8


def test_a_shadow_between_the_lines_is_not_filled():
    points, steps = spread(lines([(y, 0) for y in np.r_[-2:4, 8:14] / 10]))
    assert steps.any(axis=1).mean() > 0.8
    assert np.abs((points + steps)[:, 1] - 0.55).min() > 0.25 - 1e-9


@pytest.mark.parametrize(
    "places",
    [
        pytest.param([(y / 5, 0) for y in range(4)], id="four wires"),
        pytest.param([(y / 5, y % 3 / 5) for y in range(6)], id="in no one plane"),
        pytest.param([(y / 100 + slat / 5, 0) for y in range(5) for slat in range(5)], id="slats"),
    ],
)
def test_what_shows_no_surface_between_stays_in_place(places):
    assert not spread(lines(places))[1].any()


@pytest.mark.parametrize("seed", range(8))
def test_streaks_that_fan_out_are_no_scan_lines(seed):
    streaks = shapes.sphere(30, seed=seed)[:, None] * np.linspace(1, 2, 40)[:, None]
    assert not spread(streaks.reshape(-1, 3))[1].any()


@pytest.mark.filterwarnings("ignore:.* has no point near it")
@pytest.mark.parametrize("seed", range(3))
def test_a_sweep_gives_the_ground_up_to_the_wall_and_out_to_its_far_rings(seed):
    turns, tilts = np.mgrid[-0.9:0.9:500j, -0.45:0.15:32j].reshape(2, -1)
    rays = np.column_stack([np.cos(turns), np.sin(turns), np.tan(tilts)])
    to_ground = np.where(rays[:, 2] < 0, -2 / rays[:, 2], np.inf)
    ranges = np.minimum(to_ground, np.where(rays[:, 1] > 0, 4 / rays[:, 1], np.inf))
    points = rays * (ranges + np.random.default_rng(seed).normal(0, 0.01, len(rays)))[:, None]
    mesh = reconstruct(points[ranges < 30], viewpoint=(0, 0, 0), voxel_size=0.15)
    ground = np.mgrid[6:17:40j, -3:3:20j, -2:-1].reshape(3, -1).T
    assert KDTree(mesh.vertices).query(ground)[0].max() < 0.15
    # The rim reaches past the last points, but within the two planes.
    off = np.minimum(np.abs(mesh.vertices[:, 2] + 2), np.abs(mesh.vertices[:, 1] - 4))
    assert np.quantile(off, 0.98) < 0.05
