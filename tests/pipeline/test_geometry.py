"""Clean scans give the shapes that they came from, in any units and at any position."""

from pathlib import Path

import numpy as np
import pytest
import shapes
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from shapes import BALL, off_sphere, rms, solid

from surfrecon import PointCloud, reconstruct
from surfrecon.kernels import Gaussian, Matern, Polyharmonic, Polynomial, Wendland, radial

SPACING = shapes.spacing(4 * np.pi, 1500)
# The most that a flat triangle with sides of one spacing departs from the unit sphere.
CHORD = SPACING**2 / 6


@radial(order=2)
def cube(r):
    return r**3


@pytest.fixture(scope="module")
def ball():
    return reconstruct(shapes.sphere(), tolerance=CHORD / 2)


def test_a_sphere_is_closed_and_as_near_as_its_own_triangles_would_be(ball):
    assert ball.topology == solid()
    assert off_sphere(ball.vertices).max() < CHORD
    assert ball.volume == pytest.approx(BALL, rel=3 * CHORD)


def test_every_face_winds_counter_clockwise_seen_from_outside(ball):
    a, b, c = ball.vertices[ball.faces.T]
    assert (np.sum(np.cross(b - a, c - a) * a, axis=1) > 0).all()


def test_no_vertex_is_unused_or_repeated(ball):
    assert len(np.unique(ball.faces)) == len(np.unique(ball.vertices, axis=0)) == len(ball.vertices)


def test_the_report_describes_the_scan(ball):
    report = ball.report
    assert (report["points_read"], report["points_used"], report["outliers"]) == (1500, 1500, 0)
    assert (report["normals"], report["surface"]) == ("estimated", "closed")
    assert report["spacing"] == pytest.approx(SPACING, rel=0.1)  # a median over 20 neighbours
    assert report["noise"] < CHORD


def test_a_torus_has_one_handle():
    mesh = reconstruct(shapes.torus())
    assert mesh.topology == solid(genus=1)
    # A tenth of the spacing, 0.074.
    assert np.abs(shapes.torus_distance(mesh.vertices)).max() < 0.0074


@pytest.mark.parametrize("gap", [1.0, 0.3, 0.2])
def test_two_objects_stay_two_and_both_face_outward(gap):
    mesh = reconstruct(np.vstack([shapes.sphere(), np.add(shapes.sphere(seed=1), [2 + gap, 0, 0])]))
    assert mesh.topology == solid(parts=2)
    assert mesh.volume == pytest.approx(2 * BALL, rel=3 * CHORD)


@pytest.mark.parametrize("with_normals", [False, True])
def test_a_box_keeps_its_flat_faces_and_its_edges(with_normals):
    points, normals = shapes.box()
    mesh = reconstruct(
        PointCloud(points, normals=normals if with_normals else None), voxel_size=0.03
    )
    assert mesh.topology == solid()
    spacing, sides = shapes.spacing(24, 3000), np.sort(np.abs(mesh.vertices), axis=1)
    assert np.abs(sides[:, 2] - 1).max() < spacing  # no sample says more about a corner
    assert rms(sides[sides[:, 1] < 0.7, 2] - 1) < spacing / 100


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e6, 0), (1e-6, 0), (1e8, 0), (1e-8, 0), (1, 5e6)], ids=str
)
def test_units_and_position_do_not_change_the_shape(scale, shift):
    # Even meshes: which edge a lean one collapses first turns on the last bit.
    ball = reconstruct(shapes.sphere(), voxel_size=0.05)
    mesh = reconstruct(shapes.sphere() * scale + shift, voxel_size=0.05 * scale)
    assert mesh.topology == solid()
    assert len(mesh.faces) == pytest.approx(len(ball.faces), abs=8)  # nodes tied with the surface
    # Sites are float32 in each patch, and a coordinate of 5e6 rounds to 1e-9.
    assert KDTree(ball.vertices).query((mesh.vertices - shift) / scale)[0].max() < 1e-4


def test_turning_and_shuffling_keep_the_accuracy():
    points = Rotation.from_rotvec([0.3, 1.1, -0.7]).apply(shapes.sphere())
    mesh = reconstruct(np.random.default_rng(0).permutation(points), tolerance=CHORD / 2)
    assert mesh.topology == solid()
    assert off_sphere(mesh.vertices).max() < CHORD


def test_one_thread_and_two_write_the_same_bytes(tmp_path):
    # More points than any stage takes in one block.
    points = np.vstack([shapes.sphere(17_000, noise=0.002), shapes.haze(100)])
    for threads in (1, 2):
        reconstruct(points, voxel_size=0.04, threads=threads).save(tmp_path / f"{threads}.ply")
    assert (tmp_path / "1.ply").read_bytes() == (tmp_path / "2.ply").read_bytes()


@pytest.mark.parametrize(
    "kernel",
    [
        Matern(nu=2.5),
        Matern(nu=1.5),
        Gaussian(),
        Wendland(scale=2.0),
        Polyharmonic(power=5),
        Polyharmonic() + 0.1 * Gaussian(),
        Polynomial(degree=3),
    ],
    ids=repr,
)
def test_other_kernels_reconstruct_a_sphere(kernel):
    mesh = reconstruct(shapes.sphere(600), kernel=kernel, voxel_size=0.1)
    assert mesh.topology == solid()
    assert off_sphere(mesh.vertices).max() < shapes.spacing(4 * np.pi, 600) / 10


def test_a_users_kernel_gives_the_mesh_of_the_same_built_in():
    ball, mesh = (reconstruct(shapes.sphere(), kernel=k, voxel_size=0.05) for k in (None, cube()))
    assert mesh.topology == solid()
    assert KDTree(ball.vertices).query(mesh.vertices)[0].max() < 1e-6  # rounding, amplified


def test_vertices_take_the_colour_of_the_scan():
    points = shapes.sphere()
    mesh = reconstruct(PointCloud(points, colors=(1 + points) / 2))
    # Random sampling leaves no place two and a half spacings from a point.
    assert np.abs(mesh.colors / 127.5 - 1 - mesh.vertices).max() < 2.5 * SPACING


def test_the_callers_arrays_are_left_alone():
    points, normals = shapes.sphere(500), -shapes.sphere(500)
    points.flags.writeable = normals.flags.writeable = False
    assert reconstruct(PointCloud(points, normals=normals)).topology == solid()
    assert np.array_equal(points, shapes.sphere(500))
    assert np.array_equal(normals, -points)


def test_the_sample_becomes_one_solid():
    mesh = reconstruct(Path(__file__).parents[2] / "data" / "sample.ply")
    assert (mesh.topology.closed, mesh.topology.parts) == (True, 1)
    assert mesh.volume > 0
