"""Reading, merging, filtering and streaming, whatever the format."""

import gzip
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import trimesh

from surfrecon import InputError, InputWarning, PointCloud, read_points
from surfrecon._support.extras import require
from surfrecon.cloud.cloud import merge
from surfrecon.cloud.read import as_cloud, count_points, stream_points

_random = np.random.default_rng(6)
POINTS = _random.random((500, 3))
COLORS = _random.integers(0, 256, (500, 3), np.uint8)
UTM = np.array([512345, 4212345, 250])
strict = pytest.mark.filterwarnings("error")


def ply(path, table=POINTS, kind="float64"):
    names = ("x", "y", "z", "red", "green", "blue")[: table.shape[1]]
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(table)}\n"
    header += "".join(f"property {kind} {name}\n" for name in names) + "end_header\n"
    path.write_bytes(header.encode() + table.astype(np.dtype(kind).newbyteorder("<")).tobytes())
    return path


def xyz(path, table=POINTS, number="%.17g"):
    np.savetxt(path, table, number)
    return path


def test_files_merge_in_order(tmp_path):
    paths = [ply(tmp_path / "a.ply", POINTS[:200]), str(xyz(tmp_path / "b.xyz", POINTS[200:]))]
    for cloud in (read_points(iter(paths)), as_cloud(paths)):
        np.testing.assert_array_equal(cloud.points, POINTS)


@pytest.mark.parametrize("name", ["relevé 点群 [1] $x %d.PLY", "no suffix", "misnamed.xyz"])
def test_a_signature_outweighs_any_name(tmp_path, name):
    np.testing.assert_array_equal(as_cloud(ply(tmp_path / name)).points, POINTS)


def test_crop_keeps_a_closed_box(tmp_path):
    path, edge = ply(tmp_path / "a.ply"), POINTS[0, 0]
    cloud = read_points(path, crop=([edge, -np.inf, 0], [1, np.inf, 1]))
    np.testing.assert_array_equal(cloud.points, POINTS[POINTS[:, 0] >= edge])
    far = ply(tmp_path / "far.ply", POINTS + 9)
    assert len(read_points([far, path], crop=([0] * 3, [1] * 3))) == 500


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": ([2] * 3, [3] * 3)}, r"no points are left.*they lie from \(0\.0"),
        ({"crop": ([1] * 3, [0] * 3)}, "low <= high"),
        ({"crop": "everything"}, "crop must be"),
        ({"classes": 2}, "no classes"),
        ({"classes": [256]}, "classes must be"),
        ({"classes": "2"}, "classes must be"),
    ],
)
def test_bad_filters(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read_points(ply(tmp_path / "a.ply"), **options)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.laz", b"version https://git-lfs.github.com/spec/v1\nsize 12\n", "git lfs pull"),
        ("a.ply", b"\n<!DOCTYPE html>", "web page"),
        ("a.csv", b"PK\x03\x04", "ZIP"),
        ("a.xyz", gzip.compress(b"1 2 3")[:-3], "truncated"),
        ("a.xyz.gz", gzip.compress(gzip.compress(b"1 2 3")), "twice"),
        ("a.e57", b"", "empty"),
        ("a.las", b"1 2 3", "not in LAS format"),
        ("a.docx", b"1 2 3", "unknown format.*[.]ply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_files_are_named(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_points(tmp_path / name)


@pytest.mark.parametrize(("write", "name"), [(ply, "a.gz"), (xyz, "a.XYZ.GZ"), (xyz, "a.txt")])
def test_gzip_is_unpacked_up_to_a_limit(tmp_path, monkeypatch, write, name):
    (path := tmp_path / name).write_bytes(gzip.compress(write(tmp_path / "plain").read_bytes()))
    np.testing.assert_array_equal(read_points(path).points, POINTS)
    monkeypatch.setattr("surfrecon.formats.files._LARGEST_UNPACKED", 1000)
    with pytest.raises(InputError, match=f"{name}: it unpacks to more than"):
        read_points(path)


def test_what_is_no_file(tmp_path):
    cases = {"folder": tmp_path, r"a\\nb: no such file": tmp_path / "a\nb", "no files": []}
    for message, path in (cases | {"not int": 3, "no such": "\0"}).items():
        with pytest.raises(InputError, match=message):
            read_points(path)


def test_coordinates_ruined_by_float32_get_a_warning(tmp_path):
    ruined = (20 * POINTS + UTM).astype(np.float32)
    paths = ply(tmp_path / "a.ply", ruined, "float32"), ply(tmp_path / "b.ply", ruined)
    for source in (ruined, *paths, xyz(tmp_path / "c.xyz", ruined, "%.3f")):
        with pytest.warns(InputWarning, match=r"float32.* y near .* steps of 0\.5"):
            as_cloud(source)


@strict
def test_sound_coordinates_get_none():
    grid = np.column_stack([np.mgrid[:30, :30].reshape(2, -1).T / 2, np.zeros(900)]) + UTM
    wide = (1e4 * POINTS + UTM).astype(np.float32)
    for points in (POINTS.astype(np.float32), POINTS + UTM, grid, grid.astype(int), wide):
        assert len(as_cloud(points)) == len(points)


@strict
@pytest.mark.parametrize("chunk", [1, 64, 500, 10_000])
def test_a_stream_adds_up_to_the_whole(tmp_path, chunk):
    # The first rows alone would pass for colours from 0 to 1, and the last hold no point.
    table = np.hstack([POINTS, COLORS])[:200]
    table[:70, 3:], table[130:, 0] = 1, np.nan
    paths, crop = [ply(tmp_path / "a.ply", table)] * 2, ([0, 0, 0], [1, 0.5, 1])
    chunks, whole = (
        list(stream_points(paths, chunk=chunk, crop=crop)),
        read_points(paths, crop=crop),
    )
    assert all(0 < len(part) <= chunk for part in chunks)
    np.testing.assert_array_equal(merge(chunks).points, whole.points)
    np.testing.assert_array_equal(merge(chunks).colors, whole.colors)
    assert merge(chunks).dropped == whole.dropped == 140
    assert count_points(paths[0]) == 200


def test_a_stream_holds_a_few_chunks_at_the_most(tmp_path):
    path = ply(tmp_path / "a.ply", np.tile(np.hstack([POINTS, COLORS]), (400, 1)))
    tracemalloc.start()
    try:
        total = sum(map(len, stream_points(path, chunk=2000)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total == 200_000
    assert peak < path.stat().st_size / 8


def test_what_cannot_stream_is_refused_at_the_call(tmp_path):
    text = tmp_path / "text.ply"
    text.write_bytes(trimesh.PointCloud(POINTS).export(file_type="ply", encoding="ascii"))
    good, cut = ply(tmp_path / "good.ply"), tmp_path / "cut.ply"
    cut.write_bytes(good.read_bytes()[:-1])
    for path in (text, xyz(tmp_path / "a.xyz")):
        assert count_points(path) is None
        with pytest.raises(InputError, match="only binary PLY, LAS and LAZ"):
            stream_points([good, path], chunk=9)
    with pytest.raises(InputError, match="truncated"):
        stream_points([good, cut], chunk=9)
    with pytest.raises(InputError, match="chunk"):
        stream_points(good, chunk=0)


def test_reading_ply_loads_no_heavy_library(tmp_path):
    code = "import sys, surfrecon; surfrecon.read_points(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", code, ply(tmp_path / "a.ply")], text=True
    )
    assert not {"numba", "scipy", "trimesh", "laspy", "pypcd4", "pye57", "pyproj"} & set(
        loaded.split()
    )


def test_arrays_and_clouds():
    cloud = PointCloud(POINTS)
    assert as_cloud(cloud) is cloud
    assert as_cloud([(1, 2, 3)]).points.tolist() == [[1, 2, 3]]
    for empty in (np.empty((0, 3)), np.nan * POINTS):
        with pytest.raises(InputError, match="no points"):
            as_cloud(empty)
    with pytest.raises(InputError, match="not dict"):
        as_cloud({})


def test_trimesh_clouds():
    assert as_cloud(trimesh.PointCloud(POINTS)).colors is None
    cloud = as_cloud(trimesh.PointCloud(POINTS, colors=COLORS))
    assert type(cloud.points) is np.ndarray
    np.testing.assert_array_equal(cloud.points, POINTS)
    np.testing.assert_array_equal(cloud.colors, COLORS)


def test_open3d_clouds():
    open3d = pytest.importorskip("open3d")
    vectors = open3d.utility.Vector3dVector
    legacy = open3d.geometry.PointCloud(vectors(POINTS))
    assert (as_cloud(legacy).normals, as_cloud(legacy).colors) == (None, None)
    legacy.colors, legacy.normals = vectors(COLORS / 255), vectors([[0, 2, 0]] * 500)
    tensor = open3d.t.geometry.PointCloud.from_legacy(legacy, open3d.core.float64)
    for cloud in (as_cloud(legacy), as_cloud(tensor)):
        np.testing.assert_array_equal(cloud.points, POINTS)
        np.testing.assert_array_equal(cloud.colors, COLORS)
        assert cloud.normals.tolist() == [[0, 1, 0]] * 500
    with pytest.raises(InputError, match="no points"):
        as_cloud(open3d.t.geometry.PointCloud())


def test_a_missing_or_broken_extra_is_explained(tmp_path, monkeypatch):
    assert require("numpy", "unused") is np
    with pytest.raises(InputError, match=r'not installed.*pip install "surfrecon\[e57\]"'):
        require("absent_package.module", "e57")
    (tmp_path / "broken_extra.py").write_text("raise OSError('libGL.so.1 is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"failed to load \(libGL"):
        require("broken_extra", "open3d")
