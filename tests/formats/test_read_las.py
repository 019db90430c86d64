"""LAS and LAZ."""

import struct
from contextvars import copy_context

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.known import WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList

from surfrecon import InputError, InputWarning, read_points
from surfrecon.cloud.read import count_points, stream_points
from surfrecon.formats.crs import units_of
from surfrecon.formats.geokeys import keyed_crs
from surfrecon.formats.las import on_all_cores
from surfrecon.formats.reproject import conversion

pytestmark = pytest.mark.filterwarnings("error")

_random = np.random.default_rng(3)
POINTS = (_random.random((300, 3)) * 40 + [512345, 4212345, 250]).round(3)
COLORS = _random.integers(0, 256, (300, 3))
SWISS = pyproj.CRS(2056).to_wkt()
CLASSES = _random.choice([1, 2, 6], 300)


def las(path, point_format=3, colors=None, vlrs=(), evlrs=(), **fields):
    data = laspy.LasData(laspy.LasHeader(point_format=point_format))
    data.header.scales, data.header.offsets = [0.001] * 3, [512000, 4212000, 0]
    data.x, data.y, data.z = POINTS.T
    data.classification = CLASSES
    if colors is not None:
        data.red, data.green, data.blue = colors.T
    for name, values in fields.items():
        if name not in data.point_format.dimension_names:
            data.add_extra_dim(laspy.ExtraBytesParams(name, "f4"))
        data[name] = values
    data.vlrs.extend(vlrs)
    data.evlrs = VLRList(evlrs)
    data.write(path, laz_backend=laspy.LazBackend.Lazrs if path.suffix == ".laz" else None)
    return path


def geo_keys(keys):
    rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    return laspy.VLR("LASF_Projection", 34735, "", np.array(rows, "<u2").tobytes())


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize(("point_format", "gain"), [(0, 0), (3, 0), (2, 1), (3, 256), (7, 257)])
def test_millimetres_classes_and_colours(tmp_path, name, point_format, gain):
    path = las(tmp_path / name, point_format, COLORS * gain if gain else None)
    cloud = read_points(path)
    np.testing.assert_allclose(cloud.points, POINTS, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(cloud.classes, CLASSES)
    np.testing.assert_array_equal(cloud.colors, COLORS if gain else None)
    assert count_points(path) == 300


@pytest.mark.parametrize("point_format", [1, 6])
def test_withheld_points_are_left_out_and_flags_are_no_classes(tmp_path, point_format):
    flags = {"withheld": np.arange(300) < 100, "synthetic": np.ones(300, bool)}
    cloud = read_points(las(tmp_path / "a.las", point_format, **flags))
    np.testing.assert_array_equal(cloud.classes, CLASSES[100:])


def test_normals_in_extra_bytes(tmp_path):
    normals = {"NormalX": [0.0] * 300, "NormalY": [1.0] * 300, "NormalZ": [0.0] * 300}
    assert read_points(las(tmp_path / "a.laz", **normals)).normals.tolist() == [[0, 1, 0]] * 300


def test_classes_are_picked(tmp_path):
    path = las(tmp_path / "a.las")
    np.testing.assert_allclose(read_points(path, classes=2).points, POINTS[CLASSES == 2], 1e-14)
    assert len(read_points(path, classes=[2, 6])) == np.sum(CLASSES != 1)
    with pytest.raises(InputError, match=r"no points are left.*classes \[1, 2, 6\]"):
        read_points(path, classes=9)


@pytest.mark.parametrize(
    ("records", "crs"),
    [
        ({}, None),
        ({"vlrs": [geo_keys({1024: 1, 2048: 4326, 3072: 32610})]}, "EPSG:32610"),
        ({"vlrs": [geo_keys({3072: 26910, 4096: 5703})]}, "EPSG:26910+5703"),
        ({"vlrs": [geo_keys({1024: 2, 2048: 4326})]}, "EPSG:4326"),
        ({"vlrs": [geo_keys({1024: 1, 2048: 4326, 3072: 32767})]}, None),
        ({"vlrs": [geo_keys({1024: 3, 2048: 4326})]}, None),
        ({"vlrs": [geo_keys({3072: 32610}), WktCoordinateSystemVlr(SWISS)]}, SWISS),
        ({"vlrs": [geo_keys({3072: 32610}), WktCoordinateSystemVlr("PROJCS[1]")]}, "EPSG:32610"),
        ({"evlrs": [WktCoordinateSystemVlr("PROJCS[2]")]}, "PROJCS[2]"),
    ],
)
def test_coordinate_systems(tmp_path, records, crs):
    assert read_points(las(tmp_path / "a.laz", 6, **records)).crs == crs


@pytest.mark.parametrize(
    "record",
    [
        *(geo_keys({1024: 2, 2048: code}) for code in (4326, 6318, 7844, 6668)),
        WktCoordinateSystemVlr(pyproj.CRS(4326).to_wkt("WKT2_2015")),
    ],
)
def test_degrees_get_a_warning(tmp_path, record):
    data = laspy.LasData(laspy.LasHeader())
    data.x, data.y, data.z = [8.5, 8.6], [47.3, 47.4], [400, 410]
    data.vlrs.append(record)
    data.write(tmp_path / "a.las")
    with pytest.warns(InputWarning, match="degrees"):
        assert len(read_points(tmp_path / "a.las")) == 2


@pytest.mark.parametrize(
    "keys",
    [{4096: 6360}, {4099: 9003}, {4096: 5703, 4099: 9003}, {4096: 5103, 4099: 9003}],
)
def test_feet_over_metres_are_named_and_left_as_they_are(tmp_path, keys):
    path = las(tmp_path / "a.las", vlrs=[geo_keys({3072: 26910, 3076: 9001} | keys)])
    with pytest.warns(InputWarning, match=r"'metre'.*'US survey foot'.*3\.28"):
        cloud = read_points(path)
    np.testing.assert_allclose(cloud.points, POINTS, rtol=0, atol=1e-8)
    assert units_of(cloud.crs).height_scale == pytest.approx(1200 / 3937)


def test_feet_all_round_need_no_word(tmp_path):
    cloud = read_points(las(tmp_path / "a.las", vlrs=[geo_keys({3072: 2992, 4099: 9002})]))
    assert (cloud.crs, units_of(cloud.crs).height_metres) == ("EPSG:2992", 0.3048)


def test_a_file_without_chunks_as_laszip_1_wrote_them(tmp_path):
    path = las(tmp_path / "a.laz")
    data, start = bytearray(path.read_bytes()), laspy.read(path).header.offset_to_point_data
    record = data.index(b"laszip encoded") + 52
    data[record : record + 2], data[record + 12 : record + 16] = b"\1\0", b"\xff" * 4
    path.write_bytes(data[:start] + data[start + 8 :])
    np.testing.assert_allclose(read_points(path).points, POINTS, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    "projection", [{}, {2048: 4258, 3074: 16032}, {2048: 4258, 3075: 3}, {3072: 9, 4096: 5703}]
)
@pytest.mark.parametrize(("plan", "height", "scale"), [(9001, 9002, 0.3048), (9002, 9001, 3.28084)])
def test_a_projection_without_a_code_keeps_its_units(tmp_path, projection, plan, height, scale):
    keys = {1024: 1, 3072: 32767, 3076: plan, 4099: height} | projection
    with pytest.warns(InputWarning, match="foot"):
        cloud = read_points(las(tmp_path / "a.las", vlrs=[geo_keys(keys)]))
    assert units_of(cloud.crs).height_scale == pytest.approx(scale)


OREGON = {3075: 8, 3078: 43, 3079: 45.5, 3084: -120.5, 3085: 41.75, 3086: 400_000 / 0.3048}


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({2048: 4258, 3074: 16032, 3076: 9001}, 25832),
        ({2048: 4258, 3075: 1, 3080: 9, 3081: 0, 3082: 5e5, 3092: 0.9996, 3076: 9001}, 25832),
        ({2048: 32767, 2050: 6152, 3074: 32767, 3076: 9002} | OREGON, 2994),
    ],
)
def test_a_projection_that_is_spelled_out_is_the_one_with_a_code(keys, code):
    crs = keyed_crs({1024: 1, 3072: 32767} | keys)
    assert units_of(crs) == pytest.approx(units_of(f"EPSG:{code}"))
    assert conversion(crs, f"EPSG:{code}", np.array([6e5, 8e5, 0])) == conversion(None, None, 0)


def test_no_data_in_extra_bytes_is_no_value(tmp_path):
    data = laspy.read(las(tmp_path / "a.las"))
    scaled = {"scales": np.array([0.01]), "offsets": np.array([5.0]), "no_data": [-32768]}
    data.add_extra_dim(laspy.ExtraBytesParams("gain", "i2", **scaled))
    data.add_extra_dim(laspy.ExtraBytesParams("tree", "u1", no_data=[255]))
    data.points.array["gain"], data.points.array["tree"] = [-32768, 100] * 150, [7, 255] * 150
    data.write(tmp_path / "a.las")
    fields = read_points(tmp_path / "a.las").fields
    np.testing.assert_array_equal(fields["gain"], [np.nan, 6] * 150)
    np.testing.assert_array_equal(fields["tree"], [7, np.nan] * 150)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_a_stream_keeps_one_colour_depth_though_it_starts_dark(tmp_path, name):
    colors = COLORS * 256
    colors[:100], colors[100:200] = 0, COLORS[100:200]
    path = las(tmp_path / name, colors=colors)
    chunks = list(stream_points(path, chunk=70))
    assert [len(chunk) for chunk in chunks] == [70, 70, 70, 70, 20]
    np.testing.assert_array_equal(np.vstack([chunk.colors for chunk in chunks]), colors >> 8)
    np.testing.assert_array_equal(read_points(path).colors, colors >> 8)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize("point_format", [3, 7])
def test_cut_files_and_false_counts_are_refused(tmp_path, name, point_format):
    path = las(tmp_path / name, point_format)
    data = path.read_bytes()
    count_at = 107 if point_format == 3 else 247
    faulty = [data[:size] for size in (4, 100, 240, 400, len(data) // 2, len(data) - 20)]
    for at in (96, 100, count_at):
        faulty.append(data[:at] + struct.pack("<I", 4_000_000_000) + data[at + 4 :])
    for fault in faulty:
        path.write_bytes(fault)
        with pytest.raises(InputError, match="truncated"):
            read_points(path)


@pytest.mark.parametrize("damage", [b"", bytes(4), b"\xff" * 4], ids=["sound", "zeros", "ones"])
def test_all_cores_read_what_one_reads_whatever_the_chunk_table_says(tmp_path, damage):
    data = laspy.create(point_format=0)
    data.X = data.Y = data.Z = np.arange(120_000)
    data.write(path := tmp_path / "a.laz", laz_backend=laspy.LazBackend.Lazrs)
    content = bytearray(path.read_bytes())
    (table,) = struct.unpack_from("<q", content, *struct.unpack_from("<I", content, 96))
    content[table + 8 : table + 8 + len(damage)] = damage
    path.write_bytes(content)
    (context := copy_context()).run(on_all_cores.set, True)
    assert np.array_equal(context.run(read_points, path).points, data.xyz)
