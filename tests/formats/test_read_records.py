"""COLMAP's sparse points, and NumPy arrays of records."""

import struct

import numpy as np
import pytest

from surfrecon import InputError, read_points

pytestmark = pytest.mark.filterwarnings("error")

_random = np.random.default_rng(0)
POINTS, COLORS = _random.normal(size=(30, 3)), _random.integers(0, 256, (30, 3))
ROWS = [(2 * n + 1, *POINTS[n], *COLORS[n], n / 8) for n in range(30)]
TRACKS = [list(range(2 * (n % 5))) for n in range(30)]
HEADER = "#   POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)\n"


def assert_is_the_cloud(cloud):
    np.testing.assert_array_equal(cloud.points, POINTS)
    np.testing.assert_array_equal(cloud.colors, COLORS)


@pytest.mark.parametrize(("name", "header"), [("points3D.txt", ""), ("sparse.txt", HEADER)])
def test_colmap_as_text(tmp_path, name, header):
    lines = [" ".join(map(str, [*row, *track])) for row, track in zip(ROWS, TRACKS, strict=True)]
    (tmp_path / name).write_text(header + "\n".join(lines), newline="\r\n")
    assert_is_the_cloud(cloud := read_points(tmp_path / name))
    np.testing.assert_array_equal(cloud.fields["error"], np.arange(30) / 8)


def test_colmap_as_bytes(tmp_path):
    data = struct.pack("<Q", 30) + b"".join(
        struct.pack(f"<Q3d3BdQ{len(track)}I", *row, len(track) // 2, *track)
        for row, track in zip(ROWS, TRACKS, strict=True)
    )
    (path := tmp_path / "points3D.bin").write_bytes(data)
    assert_is_the_cloud(read_points(path))
    for cut in (3, 100, len(data) - 1):
        path.write_bytes(data[:cut])
        with pytest.raises(InputError, match="truncated"):
            read_points(path)


@pytest.mark.parametrize("order", "<>")
def test_records_with_pdal_s_names(tmp_path, order):
    names = "Intensity", "X", "Y", "Z", "Classification", "Red", "Green", "Blue"
    kinds = [order + kind for kind in ("u2", "f8", "f8", "f8", "u1", "u2", "u2", "u2")]
    columns = [np.arange(30), *POINTS.T, np.arange(30) % 3, *257 * COLORS.T]
    np.save(tmp_path / "a.npy", np.rec.fromarrays(columns, list(zip(names, kinds, strict=True))))
    assert_is_the_cloud(cloud := read_points(tmp_path / "a.npy"))
    assert cloud.fields["Intensity"].tolist() == list(range(30))
    assert len(read_points(tmp_path / "a.npy", classes=2)) == 10


def test_records_of_vectors_in_a_grid(tmp_path):
    records = np.zeros(30, [("xyz", "f8", 3), ("name", "U4"), ("rgb", "u1", 3)])
    records["xyz"], records["rgb"] = POINTS, COLORS
    np.save(tmp_path / "a.npy", records.reshape(5, 6))
    assert_is_the_cloud(read_points(tmp_path / "a.npy"))
    np.save(tmp_path / "a.npy", records[["name", "rgb"]])
    with pytest.raises(InputError, match="no x, y and z"):
        read_points(tmp_path / "a.npy")
