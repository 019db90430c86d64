"""Normals are estimated, repaired and turned to the right side."""

import numpy as np
import pytest
import shapes
from shapes import BALL, solid

from surfrecon import PointCloud, clean_cloud, fit_surface, reconstruct
from surfrecon.samples.stages import Sampling, average_points, choose_samples

POINTS = shapes.sphere()
CHANCE = np.random.default_rng(1).random((len(POINTS), 1))
SPOILT = {
    "a few flipped": np.where(CHANCE < 0.05, -POINTS, POINTS),
    "half flipped": np.where(CHANCE < 0.5, -POINTS, POINTS),
    "one side flipped": np.where(POINTS[:, :1] > 0.3, -POINTS, POINTS),
    "inward": -POINTS,
    "some zero": np.where(CHANCE < 0.3, 0, POINTS),
    "most NaN": np.where(CHANCE < 0.8, np.nan, POINTS),
}


def facing(cloud, directions):
    return np.sum(cloud.normals * directions, axis=1)


@pytest.mark.parametrize("name", SPOILT)
def test_spoilt_normals_are_repaired_and_counted(name):
    cloud = PointCloud(POINTS, normals=SPOILT[name])
    assert facing(clean_cloud(cloud), POINTS).min() > 0.95  # a lopsided plane tilts by its reach
    mesh = reconstruct(cloud, voxel_size=0.1)
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(BALL, rel=0.01)
    assert mesh.report["normals"] == "repaired"
    assert mesh.report["normals_repaired"] == np.count_nonzero(facing(cloud, POINTS) <= 0)


def test_good_normals_of_any_length_are_kept():
    cloud = PointCloud(POINTS, normals=POINTS * 10 ** (6 * CHANCE - 3))
    np.testing.assert_allclose(clean_cloud(cloud).normals, POINTS, atol=1e-12)
    assert fit_surface(cloud).report["normals"] == "given"


@pytest.mark.parametrize(
    "normals",
    [0 * POINTS, shapes.sphere(seed=5), np.tile([0.0, 0.0, 1.0], (len(POINTS), 1))],
    ids=["zero", "random", "constant"],
)
def test_meaningless_normals_are_replaced(normals):
    mesh = reconstruct(PointCloud(POINTS, normals=normals), voxel_size=0.1)
    assert mesh.topology == solid()
    assert shapes.off_sphere(mesh.vertices).max() < 0.01  # a tenth of the spacing


def test_normals_with_two_axes_swapped_are_replaced_though_most_faces_suit_them():
    points, normals = shapes.box(6000, (0.25, 1, 1))
    cloud = PointCloud(points, normals=normals[:, [0, 2, 1]])
    np.testing.assert_allclose(clean_cloud(cloud).normals, clean_cloud(points).normals, atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_scrambled_sides_do_not_choose_the_side_of_land(seed):
    points, rng = shapes.square(), np.random.default_rng(seed)
    normals = rng.choice([-1, 1], (len(points), 1)) * [0, 0, 1]
    assert (clean_cloud(PointCloud(points, normals=normals)).normals[:, 2] > 0).all()


def test_the_clean_cloud_keeps_its_order_and_its_colours():
    points = np.vstack([[[9, 9, 9]], POINTS])
    colors = np.random.default_rng(0).integers(256, size=points.shape, dtype=np.uint8)
    cloud = clean_cloud(PointCloud(points, colors=colors))
    assert np.array_equal(cloud.points, POINTS)
    assert np.array_equal(cloud.colors, colors[1:])
    np.testing.assert_allclose(np.linalg.norm(cloud.normals, axis=1), 1, atol=1e-12)


@pytest.mark.parametrize(
    "points",
    [shapes.square(), shapes.terrain(), shapes.dome(), -shapes.dome()],
    ids=["plane", "hills", "mound", "pit"],
)
def test_land_faces_up_unless_flipped(points):
    level = np.abs(points[:, 2]) > 0.3 if np.ptp(points[:, 2]) > 0.5 else slice(None)
    assert (clean_cloud(points).normals[level, 2] > 0).all()
    assert (clean_cloud(points, flip=True).normals[level, 2] < 0).all()


@pytest.mark.parametrize("side", [1, -1])
def test_a_wall_faces_its_sensor_and_the_viewpoint_overrules_that(side):
    wall, sensor = shapes.terrain()[:, ::-1], np.array([3.0 * side, 0, 0])
    cloud = PointCloud(wall, viewpoints=sensor)
    assert (side * reconstruct(cloud).normals[:, 0] > 0).all()
    assert (facing(clean_cloud(wall, viewpoint=sensor), sensor) > 0).all()
    assert (facing(clean_cloud(cloud, viewpoint=-sensor), sensor) < 0).all()


def test_a_narrow_neck_does_not_turn_a_part_away_from_its_sensor():
    # A strip with half a twist joins two sheets, so its votes ask for one of them to be turned.
    x, y = np.random.default_rng(0).uniform([-4, -1], [3, 1], (12_000, 2)).T
    x, y = np.array([x, y])[:, (np.abs(x) > 1) | (np.abs(y) < 0.1)]
    twist = np.pi * (x.clip(-1, 1) + 1) / 2
    points = np.column_stack([x, y * np.cos(twist), y * np.sin(twist)])
    cloud = clean_cloud(points, viewpoint=[0, 0, 5])
    assert (cloud.normals[np.abs(cloud.points[:, 0]) > 1.2, 2] > 0).all()


def test_given_normals_choose_the_side_of_a_sheet():
    cloud = PointCloud(shapes.square(), normals=np.tile([0, 0, -1], (1500, 1)))
    assert (reconstruct(cloud).normals[:, 2] < 0).all()


def test_one_viewpoint_outside_a_whole_object_leaves_it_solid():
    mesh = reconstruct(POINTS, viewpoint=[0, 0, 4], voxel_size=0.1)
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(BALL, rel=0.01)


@pytest.mark.parametrize("options", [{"viewpoint": [0.2, 0.1, 0]}, {"flip": True}], ids=str)
def test_a_room_faces_inward_and_keeps_its_window(options):
    points = shapes.box(4000, (1.5, 1, 0.7))[0]
    window = (points[:, 1] == 1) & (np.abs(points[:, ::2]) < [0.6, 0.4]).all(axis=1)
    mesh = reconstruct(points[~window], **options)
    assert mesh.report["surface"] == "open"
    assert mesh.topology == shapes.sheet()
    a, b, c = mesh.vertices[mesh.faces.T]
    sides = np.cross(b - a, c - a)
    inward = np.sum(sides * a, axis=1) < 0
    assert np.average(inward, weights=np.linalg.norm(sides, axis=1)) > 0.999  # but for slivers


@pytest.mark.parametrize("spacings", [3, 2])
def test_the_sides_of_a_thin_plate_face_apart(spacings):
    half = spacings * shapes.spacing(8, 4000) / 2
    points = shapes.box(4000, (1, 1, half))[0]
    cloud = clean_cloud(points)
    inner = np.abs(cloud.points[:, :2]).max(axis=1) < 0.9
    assert np.mean(cloud.normals[inner, 2] * cloud.points[inner, 2] > 0) > 0.99
    mesh = reconstruct(points)
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(8 * half, rel=0.05)  # the rim is rounded


@pytest.mark.filterwarnings("ignore:.* has no point near it")
@pytest.mark.parametrize("ratio", [4, 8, 20])
def test_scan_lines_are_oriented_together(ratio):
    points = shapes.scan_lines(ratio=ratio)
    cloud = clean_cloud(points)
    assert (facing(cloud, cloud.points) > 0).all()
    mesh = reconstruct(points, voxel_size=0.06)
    assert mesh.topology == solid()
    assert shapes.off_sphere(mesh.vertices).max() < np.pi / 24 / 10  # of the gap between lines


def test_many_solids_each_face_outward():
    centres = 3.0 * np.array(list(np.ndindex(3, 2, 2)))
    points = np.vstack([shapes.sphere(200, seed=i) + centre for i, centre in enumerate(centres)])
    mesh = reconstruct(points, voxel_size=0.15)
    assert mesh.topology == solid(parts=12)
    assert mesh.volume == pytest.approx(12 * BALL, rel=0.02)  # one inside out would take 1/6


def test_many_pieces_of_land_all_face_up():
    pieces = [shapes.terrain(300, seed=i) + np.array([3 * i, 0, i % 3]) for i in range(8)]
    mesh = reconstruct(np.vstack(pieces))
    assert mesh.topology == shapes.sheet(parts=8, holes=8)
    assert (mesh.normals[:, 2] > 0).all()


def test_the_separate_pieces_of_one_solid_agree():
    points = shapes.sphere(4000)
    cloud = clean_cloud(points[np.abs(points[:, 2] + 0.3) > 0.15])
    assert (facing(cloud, cloud.points) > 0).all()


def test_a_hollow_ball_keeps_its_cavity():
    outer, inner = shapes.sphere(), shapes.sphere(600, seed=1)
    cloud = PointCloud(np.vstack([outer, inner / 2]), normals=np.vstack([outer, -inner]))
    mesh = reconstruct(cloud, voxel_size=0.06)
    assert mesh.topology == solid(parts=2)
    assert mesh.volume == pytest.approx(BALL * 7 / 8, rel=0.01)


@pytest.mark.parametrize("noise", [0, 0.008])
@pytest.mark.parametrize("half", [0.06, 0.03])
def test_right_normals_on_a_thin_plate_are_kept_and_make_it_solid(half, noise):
    points, normals = shapes.box(2000, (1, 1, half), noise=noise)
    mesh = reconstruct(PointCloud(points, normals=normals), voxel_size=0.03)
    assert mesh.report["normals_repaired"] < 20  # 1%, at the rim
    assert mesh.report["surface"] == "closed"
    assert mesh.volume == pytest.approx(8 * half, rel=0.1)  # the rim is rounded


def test_a_ball_partly_sunk_in_the_ground_faces_outward():
    ground, ball = shapes.square(3000), 0.4 * shapes.sphere(2000) + [0, 0, 0.3]
    hidden = np.linalg.norm(ground - [0, 0, 0.3], axis=1) < 0.4
    cloud = clean_cloud(np.vstack([ball[ball[:, 2] > 0], ground[~hidden]]))
    assert (cloud.normals[cloud.points[:, 2] > 0.5, 2] > 0).all()
    # The crease is a circle of radius 0.26, and the ball overhangs the ground to 0.4.
    clear = (cloud.points[:, 2] == 0) & (np.linalg.norm(cloud.points, axis=1) > 0.4)
    assert (cloud.normals[clear, 2] > 0).all()


def test_a_room_called_open_keeps_its_inward_normals():
    points, normals = shapes.box(2000)
    mesh = reconstruct(PointCloud(points, normals=-normals), surface="open", voxel_size=0.1)
    assert mesh.report["normals"] == "given"
    assert mesh.volume < 0


@pytest.mark.parametrize("towards", ["the sky", "the middle"])
def test_sides_that_were_chosen_by_a_direction_are_mended_at_creases_too(towards):
    # Two bars in an L, whose inner faces look at its middle. Each seam runs along a crease.
    bar, outward = shapes.box(8000, (1, 0.3, 0.3))
    points = np.vstack([bar - [0, 0.7, 0], bar[:, [1, 0, 2]] - [0.7, 0, 0]])
    outward = np.vstack([outward, outward[:, [1, 0, 2]]])
    own = np.r_[points[:8000, 0] > points[:8000, 1], points[8000:, 0] < points[8000:, 1]]
    points, outward = points[own], outward[own]
    wanted = [0.02, 0.01, 1] if towards == "the sky" else points - points.mean(axis=0)
    given = outward * np.sign(np.sum(outward * wanted, axis=1))[:, None]
    mesh = reconstruct(PointCloud(points, normals=given))
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(0.36 * (2 + 1.4), rel=0.01)


def test_sparse_points_with_normals_are_spread_along_their_own_planes():
    # As a mesh's vertices do: dense near the edges, and a few between that alone span no plane.
    points, normals = shapes.box(40_000, (1, 1, 0.1))
    sparse = (np.abs(points[:, :2]) % 0.5 < 0.35).all(axis=1)
    kept = ~sparse | (np.random.default_rng(0).random(len(points)) < 0.012)
    means = average_points(PointCloud(points[kept], normals=normals[kept]), None, 1.0)[1]
    table = choose_samples(means, Sampling())
    parts = table.points[table.masses < 1]
    assert len(parts) > 100
    assert np.abs(np.abs(parts) - [1, 1, 0.1]).min(axis=1).max() < 1e-6
