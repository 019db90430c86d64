"""Degenerate clouds and bad options get a right result, or an error that names the cause."""

import numpy as np
import pytest
import shapes
from shapes import BALL, sheet, solid

from surfrecon import InputError, PointCloud, extract_mesh, fit_surface, reconstruct
from surfrecon.kernels import Linear, Spectrum, Triangle

pytestmark = pytest.mark.filterwarnings("error")

POINTS = shapes.sphere(300)
ALONG = np.linspace(0, 1, 500)[:, None]
HOPELESS = {
    "nothing": (np.empty((0, 3)), "points"),
    "nine points": (POINTS[:9], "only 9"),
    "all NaN": (np.full((50, 3), np.nan), "points"),
    "one point repeated": (np.ones((500, 3)), "1 distinct point"),
    "five points repeated": (np.tile(POINTS[:5], (100, 1)), "5 distinct points"),
    "an axis": (ALONG * [1, 0, 0], "line"),
    "a slanted line": (ALONG * [1, 2, 3] + 5, "line"),
    "a noisy line": (ALONG * [1, 2, 3] + shapes.haze(500, 1e-3), "line"),
    "a circle": (np.hstack([np.cos(6 * ALONG), np.sin(6 * ALONG), 0 * ALONG]), "curve"),
    "a volume": (shapes.haze(3000), "volume"),
    "a small volume": (shapes.haze(300), "volume"),
    "a blob": (np.random.default_rng(0).normal(size=(3000, 3)), "volume"),
    "a full lattice": (np.array(list(np.ndindex(14, 14, 14))), "volume"),
}


@pytest.mark.parametrize("name", HOPELESS)
def test_a_cloud_without_a_surface_is_refused_with_the_cause(name):
    points, cause = HOPELESS[name]
    with pytest.raises(InputError, match=cause):
        reconstruct(points)


@pytest.mark.parametrize("count", [10, 11, 16, 25, 40, 80])
def test_a_tiny_flat_cloud_gives_a_flat_sheet(count):
    mesh = reconstruct(shapes.square(count))
    assert mesh.topology == sheet()
    assert np.abs(mesh.vertices[:, 2]).max() < mesh.report["voxel_size"] / 100


@pytest.mark.parametrize("count", [12, 33, 60])
def test_a_tiny_sphere_with_normals_gives_a_ball(count):
    points = shapes.sphere(count)
    mesh = reconstruct(PointCloud(points, normals=points), surface="closed")
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(BALL, rel=4 * np.pi / count / 2)  # a chord's error


@pytest.mark.parametrize("normal", [(0, 0, 1), (1, 0, 0), (1, 2, 3)], ids=str)
def test_an_exact_plane_stays_exact(normal):
    frame = np.linalg.svd([normal])[2][::-1]
    mesh = reconstruct(shapes.square(600) @ frame)
    assert mesh.topology == sheet()
    # A vertex keeps a thousandth of an edge away from each node.
    assert np.abs(mesh.vertices @ frame[2]).max() < 2e-3 * mesh.report["voxel_size"]


@pytest.mark.parametrize("copies", [2, 30])
def test_exact_duplicates_change_nothing(copies):
    once, mesh = reconstruct(POINTS), reconstruct(np.tile(POINTS, (copies, 1)))
    assert mesh.topology == solid()
    assert mesh.report["spacing"] == pytest.approx(once.report["spacing"])
    assert mesh.volume == pytest.approx(once.volume, rel=1e-3)  # patches may be chosen otherwise


@pytest.mark.parametrize("copies", [2, 5, 8, 30])
def test_near_duplicates_give_the_same_solid(copies):
    # As from a scanner that stands still and repeats its frame.
    theta = fit_surface(np.tile(POINTS, (copies, 1)) + shapes.haze(300 * copies, 1e-5))
    # Voxels as small as the jitter would fill the memory.
    assert theta.report["spacing"] > shapes.spacing(4 * np.pi, 300 * copies) / 2
    mesh = extract_mesh(theta, voxel_size=0.1)
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(BALL, rel=0.02)


@pytest.mark.parametrize("value", [np.finfo(np.float32).max, np.finfo(np.float64).max])
def test_a_marker_for_no_data_is_an_outlier(value):
    mesh = reconstruct(np.vstack([POINTS, [0, 0, -value]]))
    assert mesh.topology == solid()
    assert mesh.report["points_used"] == len(POINTS)


def test_invalid_returns_at_the_origin_are_ignored():
    mesh = reconstruct(np.vstack([POINTS, np.zeros((2000, 3))]))
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(BALL, rel=0.02)


@pytest.mark.parametrize("bounds", [None, [[-3] * 3, [17] * 3]], ids=["own grid", "on nodes"])
def test_a_box_of_lattice_points_is_closed(bounds):
    lattice = np.array(list(np.ndindex(15, 15, 15)))
    theta = fit_surface(lattice[(lattice % 14 == 0).any(axis=1)])
    mesh = extract_mesh(theta, voxel_size=1.0, bounds=bounds)
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(14**3, abs=12 * 14 / 2)  # edges bevelled by one voxel


def test_a_flat_lattice_is_a_sheet():
    mesh = reconstruct(np.array(list(np.ndindex(25, 25, 1))), voxel_size=1.0)
    assert mesh.topology == sheet()
    assert np.abs(mesh.vertices[:, 2]).max() < 2e-3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kernel": "matern"}, "kernel must be a Kernel"),
        ({"kernel": Linear()}, "cannot bend"),
        ({"kernel": Triangle()}, "definite"),
        ({"kernel": Spectrum()}, "does not take points"),
        ({"method": "fast"}, "method must be one of patches, exact"),
        ({"surface": "solid"}, "surface must be one of auto, closed, open"),
        ({"surface": "closed", "flip": True}, "flipped"),
        ({"noise": -1}, "noise"),
        ({"noise": np.nan}, "noise"),
        ({"noise": "auto"}, "noise"),
        ({"smooth": -1}, "smooth"),
        ({"smooth": np.inf}, "smooth"),
        ({"viewpoint": [1, 2]}, "viewpoint"),
        ({"viewpoint": [1, 2, np.nan]}, "viewpoint"),
        ({"voxel_size": 0}, "voxel_size"),
        ({"voxel_size": np.nan}, "voxel_size"),
        ({"voxel_size": 1e-7}, "would fit"),
        ({"voxel_size": 100.0}, "smaller voxel size"),
        ({"trim": -1}, "trim"),
        ({"fill_holes": -1}, "fill_holes"),
        ({"threads": 0}, "threads"),
        ({"threads": "2"}, "threads"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(InputError, match=words):
        reconstruct(POINTS, **options)


def test_the_exact_method_refuses_a_large_cloud():
    with pytest.raises(InputError, match="at most 5,000 points"):
        fit_surface(shapes.sphere(5200), method="exact")


def test_a_voxel_size_beyond_memory_is_refused_before_the_fit():
    stages = []
    with pytest.raises(InputError, match="would fit"):
        reconstruct(POINTS, voxel_size=1e-6, progress=lambda stage, *_: stages.append(stage))
    assert "Fitting" not in stages
