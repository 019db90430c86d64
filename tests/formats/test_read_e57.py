"""E57, written through libE57Format."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from surfrecon import InputError, read_points

pye57 = pytest.importorskip("pye57")
libe57 = pye57.libe57
pytestmark = pytest.mark.filterwarnings("error")

_random = np.random.default_rng(4)
POINTS = _random.normal(size=(50, 3))
COLORS = _random.integers(0, 256, (50, 3))
TURN = Rotation.from_rotvec([0.3, -0.8, 1.1])
STATION = np.array([512345.678, 4212345.678, 250])
POSE = {
    "rotation": dict(zip("xyzw", TURN.as_quat(), strict=True)),
    "translation": dict(zip("zyx", STATION[::-1], strict=True)),
}


def named(prefix, suffixes, values):
    return {prefix + suffix: column for suffix, column in zip(suffixes, values.T, strict=True)}


CARTESIAN = named("cartesian", "XYZ", POINTS)


def structure(image, children):
    node = libe57.StructureNode(image)
    for name, value in children.items():
        is_branch = isinstance(value, dict)
        node.set(name, structure(image, value) if is_branch else libe57.FloatNode(image, value))
    return node


def e57(path, *scans):
    """Write scans, each a pair of its columns and its other nodes."""
    with pye57.E57(str(path), "w") as file:
        image = file.image_file
        image.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")
        for columns, nodes in scans:
            scan, prototype = structure(image, nodes), structure(image, dict.fromkeys(columns, 0.0))
            points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
            scan.set("points", points)
            file.data3d.append(scan)
            arrays = {name: np.array(column, float) for name, column in columns.items()}
            buffers = libe57.VectorSourceDestBuffer()
            for name, array in arrays.items():
                buffers.append(libe57.SourceDestBuffer(image, name, array, 50, True, True))
            writer = points.writer(buffers)
            writer.write(50)
            writer.close()
    return path


def test_poses_move_points_and_turn_normals(tmp_path):
    normals = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
    posed = CARTESIAN | named("nor:normal", "XYZ", normals)
    cloud = read_points(e57(tmp_path / "a.e57", (posed, {"pose": POSE}), (CARTESIAN, {})))
    expected = np.vstack([TURN.apply(POINTS) + STATION, POINTS])
    np.testing.assert_allclose(cloud.points, expected, rtol=0, atol=1e-8)
    np.testing.assert_allclose(cloud.normals, np.vstack([TURN.apply(normals), 0 * normals]))
    np.testing.assert_array_equal(cloud.viewpoints, [STATION] * 50 + [[np.nan] * 3] * 50)


def test_spherical_coordinates_and_invalid_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("surfrecon.formats.e57._PIECE", 16)
    distance = np.linalg.norm(POINTS, axis=1)
    columns = {
        "sphericalRange": distance,
        "sphericalAzimuth": np.arctan2(POINTS[:, 1], POINTS[:, 0]),
        "sphericalElevation": np.arcsin(POINTS[:, 2] / distance),
        "sphericalInvalidState": np.arange(50) % 3,
    }
    cloud = read_points(e57(tmp_path / "a.e57", (columns, {})))
    np.testing.assert_allclose(cloud.points, POINTS[::3], atol=1e-12)
    assert not cloud.viewpoints.any()


def test_a_global_shift_moves_the_points_and_is_no_sensor(tmp_path):
    pose = {"translation": {"x": 5e5, "y": 54e5, "z": 0.0}}
    cloud = read_points(
        e57(tmp_path / "a.e57", (CARTESIAN | {"intensity": COLORS[:, 0]}, {"pose": pose}))
    )
    np.testing.assert_array_equal(cloud.points, np.add(POINTS, [5e5, 54e5, 0]))
    np.testing.assert_array_equal(cloud.fields["intensity"], COLORS[:, 0])
    assert cloud.viewpoints is None


def test_a_grid_was_seen_from_its_origin(tmp_path):
    cloud = read_points(e57(tmp_path / "a.e57", (CARTESIAN | {"rowIndex": np.arange(50)}, {})))
    assert cloud.viewpoints.tolist() == [[0, 0, 0]] * 50


@pytest.mark.parametrize(
    ("peak", "limit"), [(255, 255), (65535, 65535), (65535, 0), (255, 65535), (4095, 4095), (1, 1)]
)
def test_colour_depths(tmp_path, peak, limit):
    columns = CARTESIAN | named("color", ("Red", "Green", "Blue"), COLORS * (peak / 255))
    nodes = {"colorLimits": {"colorRedMaximum": float(limit)}} if limit else {}
    cloud = read_points(e57(tmp_path / "a.e57", (columns, nodes)))
    np.testing.assert_array_equal(cloud.colors, COLORS)


def test_any_name_will_do(tmp_path):
    path = e57(tmp_path / "a.e57", (CARTESIAN, {})).rename(tmp_path / "relevé 点群 [1].E57")
    assert len(read_points(path)) == 50


def test_faulty_files_are_refused_and_left_alone(tmp_path):
    path = e57(tmp_path / "a.e57", (CARTESIAN, {}))
    data = path.read_bytes()
    for fault in (data[:20], data[:-1], data[:500] + bytes(50) + data[550:]):
        path.write_bytes(fault)
        with pytest.raises(InputError, match=r"truncated|damaged"):
            read_points(path)
        assert path.read_bytes() == fault
    with pytest.raises(InputError, match="no points"):
        read_points(e57(tmp_path / "b.e57"))
