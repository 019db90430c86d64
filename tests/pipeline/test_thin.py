"""Walls, fins and limbs that are hardly thicker than the noise."""

import numpy as np
import pytest
import shapes
from scipy.spatial import KDTree
from shapes import solid

from surfrecon import PointCloud, reconstruct
from surfrecon.samples.points import sorted_points
from surfrecon.samples.scale import _thickest
from surfrecon.samples.stages import average_points
from surfrecon.sides import local

NOISE = 0.02


def noisy(*parts, seed=0):
    points = np.vstack(parts)
    return points + np.random.default_rng(seed + 5).normal(0, NOISE, points.shape)


@pytest.mark.parametrize("seed", range(2))
def test_a_fin_whose_sides_the_noise_has_merged_stays_on_its_solid(seed):
    fin = 0.4 * shapes.square(2500, seed=seed) + np.array([1.4, 0, 0])
    mesh = reconstruct(noisy(shapes.sphere(20_000, seed=seed), fin, seed=seed), voxel_size=0.03)
    assert mesh.topology.closed
    assert np.mean(KDTree(mesh.vertices).query(fin)[0] < 3 * NOISE) > 0.95
    assert np.abs(mesh.vertices[mesh.vertices[:, 0] > 1.2, 2]).max() < 3 * NOISE


def test_a_narrow_strip_is_not_averaged_into_one_row_of_samples():
    strip = shapes.square(2000) * [1, 0.06, 0] + np.array([2, 0, 0])
    means = average_points(PointCloud(noisy(shapes.square(40_000), strip)), None, 1)[1]
    assert np.median(means.radii[means.points[:, 0] > 1.3]) < 0.06 / 2


def test_a_wall_that_shows_its_sides_bounds_the_thickness_and_a_thick_sheet_does_not():
    def bounded(points):
        levels = sorted_points(PointCloud(points))[1]
        upright = [np.zeros(len(level.masses), bool) for level in levels]
        return np.exp(np.median(_thickest(levels, upright)))

    sides = shapes.square(20_000), shapes.square(20_000, seed=1) + np.array([0, 0, 4.5 * NOISE])
    assert bounded(noisy(*sides)) < 1.5 * NOISE
    assert bounded(shapes.square(40_000, noise=2.5 * NOISE)) > 2 * NOISE


def test_two_layers_that_merge_everywhere_are_one_sheet():
    mesh = reconstruct(
        noisy(shapes.sphere(30_000), (1 - 4 * NOISE) * shapes.sphere(26_000, seed=9))
    )
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(shapes.BALL * (1 - 2 * NOISE) ** 3, rel=0.02)


@pytest.mark.filterwarnings("ignore:the mesh misses")
@pytest.mark.parametrize("seed", range(2))
def test_small_clumps_beside_a_noisy_solid_are_no_parts(seed):
    clumps = (1.2 * shapes.sphere(12, seed=seed + 3)).repeat(150, axis=0)
    clumps += np.random.default_rng(seed).normal(0, 3 * NOISE, clumps.shape)
    mesh = reconstruct(np.vstack([shapes.sphere(20_000, noise=NOISE, seed=seed), clumps]))
    assert mesh.topology.parts == 1


@pytest.mark.parametrize("lowest", [-1, 0.3], ids=["whole", "tip seen from above"])
def test_a_limb_that_is_inside_out_is_turned_and_leaves_the_solid_closed(lowest, monkeypatch):
    body, limb = shapes.sphere(8000), shapes.sphere(900, seed=9)
    limb = limb[(limb[:, 0] > -0.94) & ((limb[:, 2] > lowest) | (limb[:, 0] < 0))]
    points = np.vstack([body[body[:, 0] < 0.995], [0.4, 0.25, 0.25] * limb + [1.372, 0, 0]])
    outward = reconstruct(points)
    smooth_sides = local.smooth_sides

    def spoilt(hoods, *arguments):
        return smooth_sides(hoods, *arguments) * np.where(hoods.tree.points[:, :1] > 1, -1, 1)

    monkeypatch.setattr(local, "smooth_sides", spoilt)
    mesh = reconstruct(points)
    assert mesh.topology.closed
    assert mesh.volume == pytest.approx(outward.volume, rel=0.0005)  # the limb holds 2.4%
