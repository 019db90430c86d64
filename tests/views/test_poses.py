"""Poses are refined where that helps, and stay where it does not."""

import numpy as np
import pytest
import scanner
import shapes
from scanner import LUMPS, moved
from scipy.spatial.transform import Rotation

from surfrecon import InputWarning, fit_surface, reconstruct
from surfrecon.cloud.read import as_cloud
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_file import write_file
from surfrecon.spatial.cells import BITS, morton_keys
from surfrecon.views import poses
from surfrecon.views.facets import transformed
from surfrecon.views.poses import _add_rows
from surfrecon.views.views import settle_views

NOISE, SURVEY = 0.002, np.array([5e5, 4e6, 300])
TRUE = scanner.views(LUMPS, scanner.ring(8, heights=(1.5, -1.5)), noise=NOISE)


def alignment(clouds):
    cloud = as_cloud(clouds)
    return settle_views(cloud, len(cloud), True, True).placement.alignment


def misplacement(clouds, places):
    """The root mean square distance of the views from their true places, after one rigid fit."""
    found = np.vstack([moved(c, pose) for c, pose in zip(clouds, places, strict=True)])
    found, true = (p - p.mean(axis=0) for p in (found, np.vstack([c.points for c in TRUE])))
    return Rotation.align_vectors(true, found)[1] / np.sqrt(len(true))


@pytest.mark.parametrize("sensors", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_views_that_lie_a_little_apart_come_together_around_their_mean_pose(seed, sensors):
    clouds = scanner.nudged(TRUE, 0.015, seed)
    points = [cloud.points for cloud in clouds]
    found = alignment(clouds if sensors else points)
    assert misplacement(points, found.poses) < NOISE
    assert found.after < NOISE < 0.01 < found.before < 2 * found.largest_move
    steps = np.vstack([moved(p, pose) - p for p, pose in zip(points, found.poses, strict=True)])
    assert np.abs(steps.mean(axis=0)).max() < found.largest_move / 10


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, SURVEY)])
def test_units_and_survey_coordinates_do_not_matter(scale, shift):
    points = [scale * cloud.points + shift for cloud in scanner.nudged(TRUE, 0.015)]
    placed = [
        (moved(p, pose) - shift) / scale
        for p, pose in zip(points, alignment(points).poses, strict=True)
    ]
    assert misplacement(placed, 8 * [np.eye(4)]) < NOISE


def test_views_that_fit_are_not_moved():
    found = alignment(TRUE)
    assert (found.poses == np.eye(4)).all()
    assert (found.largest_move, found.before, found.apart) == (0, found.after, False)


def test_a_step_between_tiles_is_mended_and_they_do_not_slide():
    tiles = [shapes.square(8000, noise=0.001, seed=n) + np.array([n, 0, 0.01 * n]) for n in (0, 1)]
    steps = [moved(t, pose) - t for t, pose in zip(tiles, alignment(tiles).poses, strict=True)]
    assert np.abs(np.vstack(steps)[:, :2]).max() < 0.001
    heights = [
        (t + s)[np.abs(t[:, 0] - 0.5) < 0.5, 2].mean() for t, s in zip(tiles, steps, strict=True)
    ]
    assert heights[0] == pytest.approx(heights[1], abs=2e-4)


def test_two_rooms_keep_the_wall_between_them():
    rooms = [shapes.box(8000, noise=0.001, seed=n)[0] + [2.06 * n, 0, 0] for n in (0, 1)]
    found = alignment(rooms)
    assert (found.largest_move, found.apart) == (0, False)


def test_things_that_lie_apart_have_no_disagreement():
    report = fit_surface([shapes.sphere(), shapes.sphere() + 5]).report
    assert report["poses"] == 2 * [np.eye(4).tolist()]
    assert "disagreement" not in report


def test_the_mesh_is_that_of_the_aligned_views_unless_their_poses_are_trusted():
    clouds = scanner.nudged(TRUE, 0.015)
    mesh, truth = reconstruct(clouds), reconstruct(TRUE)
    assert mesh.topology == truth.topology == shapes.solid()
    assert mesh.volume == pytest.approx(truth.volume, rel=0.005)
    assert misplacement([cloud.points for cloud in clouds], mesh.report["poses"]) < NOISE
    with pytest.warns(InputWarning) as heard:
        trusted = reconstruct(clouds, align=False).report
    assert trusted["poses"] == 8 * [np.eye(4).tolist()]
    assert "views still disagree" in str(heard[0].message)


def test_morton_keys_interleave_the_bits_of_cells():
    points = np.vstack([shapes.haze(50), [1e30, -1e30, 0]])
    cells = np.floor(points / 1e-3 + 2 ** (BITS - 1)).clip(0, 2**BITS - 1).astype(int)
    bits = [(cells[:, axis] >> bit & 1) << 3 * bit + axis for bit, axis in np.ndindex(BITS, 3)]
    assert np.array_equal(morton_keys(points, np.zeros(3), 1e-3), np.sum(bits, axis=0))


def test_the_compiled_loops_are_plain_matrix_products():
    random = np.random.default_rng(0)
    points, directions = random.normal(size=(2, 40, 3))
    residuals, weights = random.random((2, 40))
    labels, poses, sums = np.arange(40) % 2, random.normal(size=(2, 4, 4)), np.zeros((2, 6, 7))
    _add_rows(points, directions, residuals, weights, labels, sums)
    rows = np.column_stack([np.cross(points, directions), directions, residuals])
    assert sums[1] == pytest.approx((rows.T * weights * labels)[:6] @ rows)
    found = transformed(points, poses, labels.astype(np.int32))
    assert found[1::2] == pytest.approx(moved(points[1::2], poses[1]))


@pytest.mark.parametrize("seed", range(4))
def test_curtains_of_flying_pixels_are_no_views_that_cross(seed):
    eyes = scanner.ring(10, heights=(1.2, 1.8))
    clouds = [scanner.view(scanner.TABLE, eye, noise=0.004, blur=0.8, seed=seed) for eye in eyes]
    assert not len(alignment(scanner.nudged(clouds, 0.004, seed)).crossing)


def test_the_sensors_that_align_writes_are_read_back(tmp_path):
    points, sensors = shapes.sphere(6), np.repeat([[0.0, 0, 3], [3, 0, 0]], 3, axis=0)
    fields = tuple(zip(("sensor_x", "sensor_y", "sensor_z"), sensors.T, strict=True))
    write_file(tmp_path / "both.ply", Geometry(points, fields=fields))
    cloud = as_cloud(tmp_path / "both.ply", fields=None)
    assert np.array_equal(cloud.viewpoints, sensors)
    assert not cloud.fields


def test_unaligned_views_in_one_file_draw_a_warning():
    turns = Rotation.random(8, random_state=0)
    merged = np.vstack([turn.apply(view.points) for turn, view in zip(turns, TRUE, strict=True)])
    with pytest.warns(InputWarning) as heard:
        reconstruct(merged)
    assert any("pass through each other" in str(warning.message) for warning in heard)


def test_a_twist_turns_as_its_rotation_vector_does():
    twists = np.random.default_rng(0).normal(size=(8, 6)) * np.geomspace(1e-12, 3, 8)[:, None]
    twists[0] = 0
    expected = Rotation.from_rotvec(twists[:, :3]).as_matrix()
    np.testing.assert_allclose(poses.twist_poses(twists)[:, :3, :3], expected, atol=1e-14)


def test_the_sparse_solve_for_many_views_gives_the_poses_of_the_dense_one(monkeypatch):
    clouds = scanner.nudged(TRUE, 0.015)
    dense = alignment(clouds).poses
    monkeypatch.setattr(poses, "_DENSE", 0)
    np.testing.assert_allclose(alignment(clouds).poses, dense, atol=1e-8)
