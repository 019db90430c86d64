"""Layers and terraces become one sheet, and thin walls stay two."""

import numpy as np
import pytest
import scanner
import shapes
from scipy.spatial.transform import Rotation
from shapes import rms, sheet, solid

from surfrecon import PointCloud, clean_cloud, fit_surface, reconstruct
from surfrecon.samples.points import sorted_points
from surfrecon.samples.quadrics import near_quadrics
from surfrecon.samples.terraces import terrace_steps

SHIFT = np.array([50, -20, 7])


def steps(points):
    table, levels = sorted_points(PointCloud(points))
    return terrace_steps(table.tree, levels)[levels[0].labels]


@pytest.mark.filterwarnings("ignore:.* in two layers")
@pytest.mark.parametrize("seed", range(2))
def test_overlapping_passes_are_one_sheet(seed):
    passes = [
        shapes.terrain(8000, seed=3 * seed + n) + np.array([0, 0, 0.02 * n]) for n in range(3)
    ]
    points = np.vstack([p[np.abs(p[:, 0] - 0.5 * (n - 1)) < 0.8] for n, p in enumerate(passes)])
    mesh = reconstruct(points)
    assert mesh.topology == sheet()
    assert (mesh.normals[:, 2] > 0).all()
    assert np.abs(mesh.vertices[:, 2] - shapes.hills(mesh.vertices) - 0.02).max() < 0.03


@pytest.mark.filterwarnings("ignore:.* in two layers")
@pytest.mark.parametrize("sensor", [True, False])
@pytest.mark.parametrize("eye", [(2, 0.7, 0.2), (2, 0.8, 0.26), (2, 0.84, 0.28)])
def test_the_steps_of_a_depth_camera_are_no_slats(sensor, eye):
    # A step is four pixels deep. Where the camera looks squarely, the terraces overlap.
    cloud = scanner.view(scanner.block((-1, 0, 0), (1, 9, 9)), eye, pixels=150, step=0.045)
    mesh = reconstruct(cloud if sensor else cloud.points)
    assert mesh.topology == sheet()
    assert rms(mesh.vertices[:, 0]) < 0.045 / np.sqrt(12) / 4


def test_a_box_that_was_rounded_to_its_spacing_is_whole():
    points = Rotation.from_rotvec([0.02, 0.04, 0.03]).apply(shapes.box(20_000, (0.4, 0.3, 0.2))[0])
    assert np.median(steps(points.round(2))) == pytest.approx(0.01)
    mesh = reconstruct(points.round(2))
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(0.8 * 0.6 * 0.4, rel=0.01)


def test_exact_walls_and_boxes_are_no_terraces():
    lattice = np.mgrid[-20:21, -20:21, -20:21].reshape(3, -1).T
    for points in (
        shapes.box(14_000, (1, 1, 0.04))[0],
        shapes.box(14_000)[0],
        lattice[np.abs(lattice).max(axis=1) == 20],
    ):
        assert not steps(points).any()


def test_a_board_whose_sides_cross_faces_the_sensors_on_both():
    # Each side is three passes, and on average lies behind the other.
    clouds = [
        PointCloud(
            shapes.square(6000, seed=n) + np.array([0, 0, 0.02 * (n % 3 - 1) - 0.003 * side]),
            viewpoints=[0, 0, 3 * side],
        )
        for n, side in enumerate([1, 1, 1, -1, -1, -1])
    ]
    theta, places = fit_surface(clouds, align=False, surface="open"), 0.8 * shapes.square(300)
    for height in (-0.06, 0.06):
        assert np.mean(theta._from_patches(places + np.array([0, 0, height])) > 0) > 0.95


@pytest.mark.parametrize("turn", [(0, 0, 0), (np.pi / 2, 0, 0), (2.8, 0.3, 0), (0, 2, 1)], ids=str)
def test_things_stand_on_the_front_of_a_floor_in_any_frame(turn):
    turn = Rotation.from_rotvec(turn)
    points = np.vstack(
        [view.points for view in scanner.views(scanner.TABLE, scanner.ring(4), noise=0.002)]
    )
    cloud = clean_cloud(turn.apply(points) + SHIFT)
    ahead = turn.inv().apply(cloud.points - SHIFT + 0.03 * cloud.normals)
    assert np.mean(scanner.TABLE(ahead) > 0) > 0.97


def test_flying_pixels_in_a_merged_file_become_no_blobs():
    eyes = scanner.ring(12, heights=(1.2, 1.8))
    points = np.vstack(
        [
            view.points
            for view in scanner.views(scanner.TABLE, eyes, noise=0.006, blur=0.8, pixels=120)
        ]
    )
    mesh = reconstruct(points)
    assert np.mean(np.abs(scanner.TABLE(mesh.vertices)) > 0.05) < 0.02


def test_a_pit_in_level_land_faces_up():
    land = shapes.square(6000)
    turn, depth, _ = shapes.square(500, seed=1).T
    wall = np.c_[0.3 * np.cos(np.pi * turn), 0.3 * np.sin(np.pi * turn), 0.08 * (depth - 1)]
    land[np.hypot(*land[:, :2].T) < 0.3, 2] = -0.16
    cloud = clean_cloud(np.vstack([land, wall]) + SHIFT)
    assert (cloud.normals[np.abs(cloud.points[:, 0] - SHIFT[0]) > 0.5, 2] > 0).all()


def test_bores_that_were_scanned_thinly_stay_open():
    right = 0
    for seed in range(6):
        skin = shapes.box(5000, (0.5, 0.5, 0.25), noise=0.002, seed=seed)[0]
        turn, height = (
            np.mgrid[:12, :9].reshape(2, -1) + np.random.default_rng(seed).random((2, 108)) / 2
        )
        bore = np.c_[
            0.12 * np.cos(turn * np.pi / 6), 0.12 * np.sin(turn * np.pi / 6), height / 17 - 0.25
        ]
        right += reconstruct(
            np.vstack([skin[np.hypot(*skin[:, :2].T) > 0.12], bore])
        ).topology == solid(genus=1)
    assert right >= 5


def test_a_quadrics_misfit_is_the_noise_of_a_bore_and_much_of_a_volume():
    from scipy.linalg import eigh

    def twin(points):
        x, y, z = (points - points.mean(axis=0)).T
        one, nil = 1 + 0 * x, 0 * x
        terms = np.array([x, y, z, x * x, x * y, x * z, y * y, y * z, z * z])
        slopes = np.hstack([
            [one, nil, nil, 2 * x, y, z, nil, nil, nil],
            [nil, one, nil, nil, x, nil, 2 * y, z, nil],
            [nil, nil, one, nil, nil, x, nil, y, 2 * z],
        ])  # fmt: skip
        return np.sqrt(eigh(np.cov(terms, bias=True) * 20, slopes @ slopes.T)[0][0] * 20 / 11)

    turn, height, noise = shapes.square(400, noise=0.02).T
    bore = np.c_[(1 + noise) * np.cos(np.pi * turn), (1 + noise) * np.sin(np.pi * turn), height]
    rows = np.arange(400).reshape(20, 20)
    for points, least, most in ((bore, 0.015, 0.025), (shapes.haze(400, 1), 0.15, 0.4)):
        misfits = np.array([twin(points[own]) for own in rows])
        assert near_quadrics(points, rows, 1.001 * misfits).all()
        assert not near_quadrics(points, rows, 0.999 * misfits).any()
        assert least < np.median(misfits) < most
