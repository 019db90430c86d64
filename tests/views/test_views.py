"""Which points are one view, and views from depth images."""

import numpy as np
import pytest
import scanner
import shapes

from surfrecon import InputError, PointCloud, read_points
from surfrecon.cloud.read import as_cloud, stream_points
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_file import write_file
from surfrecon.views.views import with_views

CAMERA = np.array([[50.0, 0, 1], [0, 40, 0.5], [0, 0, 1]])
POSE = np.array([[0.0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 30], [0, 0, 0, 1]])


def test_a_depth_image_is_read_row_by_row():
    depth, colors = (
        np.array([[1000, 0, 3000], [np.nan, 2000, np.inf]]),
        np.arange(18).reshape(2, 3, 3),
    )
    cloud = PointCloud.from_depth(depth, CAMERA, pose=POSE, unit=1e-3, colors=colors.astype("u1"))
    pixels = [(0, 0, 1), (2, 0, 3), (1, 1, 2)]
    local = np.array([[(u - 1) / 50 * z, (v - 0.5) / 40 * z, z] for u, v, z in pixels])
    assert cloud.points == pytest.approx(scanner.moved(local, POSE))
    assert cloud.viewpoints.tolist() == 3 * [[10, 20, 30]]
    assert (cloud.colors[:, 0].tolist(), cloud.dropped) == ([0, 6, 12], 0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"depth": np.ones((2, 3, 3))}, "rows, columns"),
        ({"depth": -np.ones((2, 3))}, "negative"),
        ({"intrinsics": CAMERA.T}, "transpose it"),
        ({"intrinsics": [50, 50, 1, 1]}, r"shape \(3, 3\)"),
        ({"intrinsics": np.diag([0, 1, 1])}, "inverse"),
        ({"pose": POSE.T}, "transpose it"),
        ({"unit": 0}, "unit"),
        ({"colors": np.zeros((3, 2, 3))}, "colors must have shape"),
    ],
)
def test_a_bad_depth_image_is_refused_with_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        PointCloud.from_depth(**{"depth": np.ones((2, 3)), "intrinsics": CAMERA} | change)


def test_files_and_the_items_of_a_list_are_views_in_their_order(tmp_path):
    paths = [tmp_path / "a.ply", tmp_path / "b.ply"]
    for path in paths:
        write_file(path, Geometry(shapes.sphere(3)))
    assert read_points(paths[0]).views is None
    assert read_points(paths).views.tolist() == [0, 0, 0, 1, 1, 1]
    assert [part.views is None or part.views[0] for part in stream_points(paths, chunk=2)][2:] == [
        1,
        1,
    ]
    mixed = as_cloud([shapes.sphere(2), read_points(paths), paths[0]])
    assert np.bincount(mixed.views).tolist() == [2, 3, 3, 3]


@pytest.mark.parametrize("views", [[0, -1], [0.5, 1], [0, 1e9]])
def test_views_are_small_whole_numbers(views):
    with pytest.raises(InputError, match="views must be whole numbers"):
        PointCloud(shapes.sphere(2), views=views)


def test_each_fixed_position_is_a_view_in_any_order_of_the_points():
    sensors = np.array([[5.0, 0, 0], [0, 5, 0], [0, 0, 5]])
    numbers = np.r_[0, 1, 2, np.random.default_rng(0).integers(3, size=900)]
    one = PointCloud(shapes.sphere(903), viewpoints=sensors[numbers])
    assert np.array_equal(with_views(one).views, numbers)
    assert np.array_equal(with_views(as_cloud([one, one])).views, np.r_[numbers, numbers + 3])


@pytest.mark.parametrize("each", [1, 500], ids=["points", "profiles"])
def test_the_path_of_a_moving_sensor_is_one_view(each):
    along = np.arange(5000) // each * each / 5000
    across = np.random.default_rng(0).uniform(-1, 1, 5000)
    sensors = np.column_stack([along, 0 * along, 0 * along + 1])
    assert (
        with_views(PointCloud(np.c_[along, across, across**2 / 4], viewpoints=sensors)).views
        is None
    )
