"""Thick open sheets whose close points share their errors."""

import numpy as np
import pytest
import shapes
from shapes import rms

from surfrecon import PointCloud, clean_cloud, fit_surface, reconstruct

ERROR = 0.012


@pytest.fixture(scope="module")
def meshes():
    return [reconstruct(shapes.matched(ERROR, seed)) for seed in range(4)]


def errors(mesh):
    return mesh.vertices[:, 2] - shapes.hills(mesh.vertices)


def test_false_matches_grow_no_tendrils(meshes):
    for mesh in meshes:
        assert mesh.topology == shapes.sheet()
        assert np.abs(errors(mesh)).max() < 3 * ERROR


def test_shared_errors_are_averaged_away(meshes):
    # As the mean of seven clumps would be.
    assert np.mean([rms(errors(mesh)) for mesh in meshes]) < ERROR / np.sqrt(7)


def test_the_sides_of_a_wall_with_given_normals_are_not_merged():
    front, back = shapes.matched(ERROR, 0), shapes.matched(ERROR, 1) - [0, 0, 5 * ERROR]
    normals = np.repeat([[0.0, 0, 1], [0, 0, -1]], [len(front), len(back)], axis=0)
    theta = fit_surface(PointCloud(np.vstack([front, back]), normals=normals), surface="open")
    middle = 0.9 * shapes.square(500)
    middle[:, 2] = shapes.hills(middle) - 2.5 * ERROR
    for height, inside in ((0, True), (5 * ERROR, False), (-5 * ERROR, False)):
        assert np.mean(theta.contains(middle + np.array([0, 0, height])) == inside) > 0.95


def test_a_small_round_piece_beside_a_thick_sheet_is_no_stray():
    def stays(seed):
        cap = 0.08 * shapes.sphere(800, noise=0.25, seed=seed + 9)
        cap = cap[cap[:, 2] > -0.024] + [1.5, 0, 0]
        kept = clean_cloud(np.vstack([shapes.square(40_000, noise=0.02, seed=seed), cap])).points
        return np.count_nonzero(kept[:, 0] > 1.3) > 0.9 * len(cap)

    # It is only four times its noise in radius, and one in ten is as round as a blob by chance.
    assert sum(map(stays, range(16))) >= 12


def test_the_tails_of_the_noise_do_not_widen_a_thick_sheet():
    noise = 0.04
    points = shapes.square(60_000) + np.random.default_rng(0).normal(0, noise, (60_000, 3))
    # The points reach four deviations past the edge, and the mesh under two.
    assert shapes.area(reconstruct(points)) < (2 + 2 * 2 * noise) ** 2
