"""PointCloud's promises."""

import dataclasses
import pickle

import numpy as np
import pytest

from surfrecon import InputError, PointCloud
from surfrecon.cloud.cloud import merge

pytestmark = pytest.mark.filterwarnings("error")

POINTS = np.arange(12.0).reshape(4, 3)


def full_cloud(points=POINTS):
    return PointCloud(
        points,
        normals=[[0, 0, 2], [0, 0, 0], [np.nan, 0, 1], [3, 4, 0]],
        colors=POINTS.astype(int),
        viewpoints=[7, 8, 9],
        classes=[1, 2, 2, 6],
        crs="EPSG:2056",
    )


@pytest.mark.parametrize("kind", ["f2", ">f4", "f8", "g", "i1", "u2", "i8"])
def test_points_become_contiguous_doubles(kind):
    points = PointCloud(np.asfortranarray(POINTS, kind)).points
    assert points.dtype == np.float64
    assert points.flags.c_contiguous
    np.testing.assert_array_equal(points, POINTS)


def test_normals_are_unit_or_zero_and_the_callers_are_untouched():
    assert full_cloud().normals.tolist() == [[0, 0, 1], [0, 0, 0], [0, 0, 0], [0.6, 0.8, 0]]
    given = POINTS.copy()
    np.testing.assert_allclose(np.linalg.norm(PointCloud(given, normals=given).normals, axis=1), 1)
    np.testing.assert_array_equal(given, POINTS)


def test_a_field_that_is_all_unknown_is_absent():
    cloud = PointCloud(POINTS, normals=0 * POINTS, viewpoints=np.nan * POINTS)
    assert (cloud.normals, cloud.viewpoints) == (None, None)
    assert full_cloud().select([1, 2]).normals is None


@pytest.mark.parametrize("color", [[255, 51, 0], [1.0, 0.2, 0.0], [65535, 13107, 0]])
def test_colours_become_bytes(color):
    colors = PointCloud(POINTS, colors=[color] * 4).colors
    assert colors.dtype == np.uint8
    assert colors.tolist() == [[255, 51, 0]] * 4


def test_rows_that_are_not_finite_go_with_their_fields():
    cloud = full_cloud(POINTS + np.array([[np.nan], [0], [np.inf], [0]]))
    assert (len(cloud), cloud.dropped, cloud.classes.tolist()) == (2, 2, [2, 6])
    assert dataclasses.replace(cloud, crs=None).dropped == 2
    assert PointCloud(np.ma.masked_equal(POINTS, 4)).dropped == 1


@pytest.mark.parametrize("rows", [[1, 3], [False, True, False, True], slice(1, None, 2), [-3, -1]])
def test_select(rows):
    part = full_cloud().select(rows)
    np.testing.assert_array_equal(part.points, POINTS[1::2])
    np.testing.assert_array_equal(part.colors, POINTS[1::2])
    assert part.points.flags.c_contiguous
    assert (part.classes.tolist(), part.crs) == ([2, 6], "EPSG:2056")
    assert part.viewpoints.tolist() == [[7, 8, 9]] * 2
    assert part.viewpoints.strides[0] == 0


def test_select_nothing_or_nonsense():
    assert len(full_cloud().select([]).select([])) == 0
    with pytest.raises(InputError, match="mask of 4"):
        full_cloud().select([True, False])


def test_merge_fills_in_what_a_part_lacks():
    cloud = merge([PointCloud([[1, 1, 1], [np.nan, 0, 0]]), full_cloud()])
    assert (len(cloud), cloud.dropped, cloud.crs) == (5, 1, "EPSG:2056")
    assert cloud.normals[:2].tolist() == [[0, 0, 0], [0, 0, 1]]
    assert cloud.colors[:2].tolist() == [[128, 128, 128], [0, 1, 2]]
    assert cloud.classes[:2].tolist() == [0, 1]
    np.testing.assert_array_equal(cloud.viewpoints[:2], [[np.nan] * 3, [7, 8, 9]])


def test_a_cloud_that_was_pickled_before_it_had_fields_still_works():
    old = full_cloud()
    for name in ("weights", "fields", "classed_as_noise", "warnings"):
        del old.__dict__[name]
    assert len(merge([pickle.loads(pickle.dumps(old)).select([0])] * 2)) == 2


def test_it_is_frozen_and_pickles():
    cloud = pickle.loads(pickle.dumps(full_cloud()))
    assert repr(cloud) == "PointCloud(4 points, normals, colors, viewpoints, classes, crs)"
    with pytest.raises(dataclasses.FrozenInstanceError):
        cloud.points = POINTS


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"points": POINTS.T}, r"shape \(n, 3\), not \(3, 4\); transpose"),
        ({"points": [1, 2, 3]}, "shape"),
        ({"points": [[1, 2, 3], [4]]}, "shape"),
        ({"points": POINTS * 1j}, "not complex128"),
        ({"points": None}, "not NoneType"),
        ({"normals": POINTS[:3]}, r"normals must have shape \(4, 3\)"),
        ({"colors": -POINTS}, "colors"),
        ({"viewpoints": [1, 2]}, "viewpoints"),
        ({"classes": [1, 2, 3, 256]}, "classes"),
        ({"crs": 4326}, "crs"),
        ({"dropped": -1}, "dropped"),
    ],
)
def test_bad_fields_are_named(fields, message):
    with pytest.raises(InputError, match=message):
        PointCloud(**{"points": POINTS} | fields)
