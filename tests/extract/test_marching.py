"""Marching cubes on any function of points."""

import numpy as np
import pytest
import shapes
from scipy import ndimage
from shapes import BALL, off_sphere, sheet, solid

from surfrecon import InputError, extract_mesh

BOUNDS = np.array([[-1.5] * 3, [1.5] * 3])


def ball(points):
    return np.linalg.norm(points, axis=1) - 1


def mesh_volume(values):
    """The mesh of values on the integer nodes from 1 on, within a layer of outside nodes."""
    padded = np.pad(np.asarray(values, float), 1, constant_values=1)
    bounds = [[0, 0, 0], np.subtract(padded.shape, 1)]
    return extract_mesh(lambda x: padded[*x.round().astype(int).T], bounds=bounds, voxel_size=1)


def winding(mesh, places):
    """By the solid angles of the faces: 1 inside a closed outward mesh, 0 outside."""
    a, b, c = shapes.unit(mesh.vertices[mesh.faces.T][:, None] - places[:, None])
    below = 1 + np.sum(a * b + b * c + c * a, axis=-1)
    return np.arctan2(np.sum(a * np.cross(b, c), axis=-1), below).sum(axis=1) / (2 * np.pi)


def assert_encloses_the_negative_nodes(values):
    mesh = mesh_volume(values)
    assert mesh.topology.closed
    nodes = 1.0 + np.array(list(np.ndindex(values.shape)))
    np.testing.assert_allclose(winding(mesh, nodes), values.ravel() < 0, atol=1e-6)
    return mesh


def test_every_case_encloses_its_inside_corners():
    for case in range(1, 256):
        inside = (case >> np.arange(8) & 1).reshape(2, 2, 2)
        mesh = assert_encloses_the_negative_nodes(1 - 2 * inside)
        assert mesh.topology.parts == ndimage.label(inside)[1]


@pytest.mark.parametrize("tied", [False, True])
def test_random_volumes_give_closed_outward_meshes(tied):
    for values in np.random.default_rng(0).normal(size=(20, 5, 4, 6)):
        mesh = assert_encloses_the_negative_nodes(values.round() if tied else values)
        assert len(np.unique(mesh.vertices, axis=0)) == len(mesh.vertices)


@pytest.mark.parametrize("voxel_size", [0.25, 0.1, 0.015])
def test_the_error_on_a_sphere_is_of_second_order(voxel_size):
    mesh = extract_mesh(ball, bounds=BOUNDS, voxel_size=voxel_size)
    assert mesh.topology == solid()
    # Linear interpolation along an edge, and the margin that keeps a vertex off a node.
    assert off_sphere(mesh.vertices).max() < voxel_size**2 / 6 + 1.1e-3 * voxel_size
    assert mesh.volume == pytest.approx(BALL, rel=voxel_size**2)


def test_a_torus_at_the_default_voxel_size():
    mesh = extract_mesh(shapes.torus_distance, bounds=BOUNDS * [1, 1, 0.3])
    assert mesh.topology == solid(genus=1)
    assert mesh.report["voxel_size"] == 3 / 128


def test_seeds_choose_the_parts():
    def pair(points):
        return ball(np.abs(points) - [1.5, 0, 0])

    options = {"bounds": BOUNDS * [2, 1, 1], "voxel_size": 0.1}
    assert extract_mesh(pair, **options).topology == solid(parts=2)
    mesh = extract_mesh(pair, seeds=[[2.57, 0, 0], [99, 0, 0]], **options)
    assert mesh.topology == solid()
    assert mesh.vertices[:, 0].min() > 0


def test_the_work_follows_the_surface_and_not_the_volume():
    asked = []

    def counted(points):
        asked.append(len(points))
        return ball(points)

    mesh = extract_mesh(counted, bounds=1e4 * BOUNDS, voxel_size=0.05, seeds=[1, 0, 0])
    assert mesh.topology == solid()
    assert sum(asked) < 3 * len(mesh.vertices)  # about two nodes to a vertex


@pytest.mark.parametrize("cells", [129, 256, 300, 1000])
def test_without_seeds_a_ball_of_the_stated_size_is_found(cells):
    # A ball 1/70 of the longest side across, at every phase of the search's lattice.
    pitch = np.array([1 / 20, 1 / 21, 1 / 22])

    def beads(points):
        return np.linalg.norm(points % pitch - pitch / 2, axis=1) - 1 / 140

    mesh = extract_mesh(beads, bounds=[[0, 0, 0], [1, 2 / 21, 2 / 22]], voxel_size=1 / cells)
    assert mesh.topology == solid(parts=20 * 2 * 2)


def test_bounds_cap_a_solid():
    mesh = extract_mesh(lambda points: points[:, 2] - 0.02, bounds=BOUNDS, voxel_size=0.1)
    assert mesh.topology == solid()
    assert (np.abs(mesh.vertices) <= 1.5).all()
    assert 2.8 * 2.8 * 1.4 < mesh.volume < 3 * 3 * 1.52  # each cap lies within a voxel of its side


def test_the_mesh_stays_within_bounds_that_are_no_whole_number_of_voxels():
    mesh = extract_mesh(ball, bounds=[[-2, -2, -2], [2, 2, 0.02]], voxel_size=0.2)
    assert mesh.topology == solid()
    assert mesh.vertices[:, 2].max() <= 0.02 + 1e-9


def test_nan_ends_the_surface():
    mesh = extract_mesh(
        lambda points: np.where(points[:, 2] > 0, ball(points), np.nan),
        bounds=BOUNDS,
        voxel_size=0.1,
    )
    assert mesh.topology == sheet()
    assert mesh.vertices[:, 2].min() > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function",
    [
        lambda points: np.where(ball(points) < 0, -np.inf, np.inf),
        lambda points: np.sign(ball(points)).astype(np.int8),
        lambda points: 1e-200 * ball(points)[:, None],
        lambda points: ball(points).tolist(),
    ],
    ids=["infinite", "integer", "tiny column", "list"],
)
def test_only_the_sign_must_be_right(function):
    mesh = extract_mesh(function, bounds=BOUNDS, voxel_size=0.1)
    assert mesh.topology == solid()
    assert off_sphere(mesh.vertices).max() < 0.1


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (ball, {"bounds": None}, "bounds"),
        (ball, {"bounds": BOUNDS[::-1]}, "low < high"),
        (ball, {"bounds": [0, 1]}, "two corners"),
        (ball, {"bounds": BOUNDS * np.inf}, "bounds"),
        (ball, {"bounds": BOUNDS + 9}, "no surface found"),
        (ball, {"voxel_size": 9}, "no surface found"),
        (ball, {"voxel_size": 1e-9}, "or more"),
        (ball, {"seeds": [[0, 0, 0]]}, "of the seeds"),
        (ball, {"seeds": [[0, 0]]}, "seeds must have shape"),
        (ball, {"trim": 1}, "fit_surface"),
        (np.abs, {}, "one value for each"),
        ("ball", {}, "a function"),
    ],
)
def test_a_bad_request_is_explained(function, options, words):
    with pytest.raises(InputError, match=words):
        extract_mesh(function, **{"bounds": BOUNDS, "voxel_size": 0.1} | options)
