"""Weights, and the properties that the fit does not use."""

import laspy
import numpy as np
import pypcd4
import pytest

from surfrecon import InputError, InputWarning, PointCloud, read_points
from surfrecon.cloud.cloud import merge
from surfrecon.cloud.read import as_cloud, stream_points
from surfrecon.formats.fields import is_label

pytestmark = pytest.mark.filterwarnings("error")

_random = np.random.default_rng(8)
POINTS = _random.integers(-999, 999, (600, 3)) / 8
XYZ = dict(zip("xyz", POINTS.T, strict=True))
NORMALS = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
LABELS = _random.integers(1, 9, 600).astype(np.uint16)
HEAT = (_random.integers(0, 999, 600) / 4).astype(np.float32)


def ply(path, encoding="binary_little_endian", **elements):
    header, body = f"ply\nformat {encoding} 1.0\n", b""
    for element, columns in elements.items():
        rows = np.rec.fromarrays(list(columns.values()), names=list(columns))
        header += f"element {element} {len(rows)}\n"
        header += "".join(f"property {v.dtype.name} {name}\n" for name, v in columns.items())
        if encoding == "ascii":
            body += "".join(" ".join(map(str, row)) + "\n" for row in rows.tolist()).encode()
        else:
            body += rows.astype(rows.dtype.newbyteorder("<>"["big" in encoding])).tobytes()
    path.write_bytes(f"{header}end_header\n".encode() + body)
    return path


def assert_fields(cloud, **expected):
    assert list(cloud.fields) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(cloud.fields[name], values, strict=True)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply_fields_keep_their_names_and_types(tmp_path, encoding):
    path = ply(tmp_path / "a.ply", encoding, vertex=XYZ | {"Material": LABELS, "r": HEAT})
    assert_fields(read_points(path), Material=LABELS, r=HEAT)


@pytest.mark.parametrize("encoding", list(pypcd4.Encoding)[:3])
def test_pcd_fields(tmp_path, encoding):
    names, columns = [*"xyz", "ring", "heat"], [*POINTS.T, LABELS, HEAT]
    cloud = pypcd4.PointCloud.from_points(columns, names, [c.dtype for c in columns])
    cloud.save(tmp_path / "a.pcd", encoding)
    assert_fields(read_points(tmp_path / "a.pcd"), ring=LABELS, heat=HEAT)


def test_a_header_names_the_fields_of_a_table_and_junk_in_them_is_missing(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Tree,X,Y,Z,Note,Heat\n4,1.5,2,3,oak,.5\n5,4,5,6,elm,?\n6,7,8,9,ash,2.5\n")
    assert_fields(read_points(path), Tree=np.int32([4, 5, 6]), Heat=np.array([0.5, np.nan, 2.5]))
    assert_fields(read_points(path, columns="intensity,x,y,z"), intensity=np.int32([4, 5, 6]))


def test_fields_are_chosen_by_any_spelling_and_stream(tmp_path):
    vertex = XYZ | {"scalar_Intensity": HEAT, "classification": LABELS, "other": HEAT}
    path = ply(tmp_path / "a.ply", vertex=vertex)
    expected = {"class": LABELS.astype(np.uint8), "intensity": HEAT}
    assert_fields(read_points(path, fields="class, intensity"), **expected)
    assert_fields(merge(list(stream_points(path, chunk=250, fields=expected))), **expected)
    assert_fields(as_cloud(read_points(path), fields=expected), **expected)
    assert not as_cloud(path).fields
    with pytest.raises(InputError, match=r"no field 'heat'; choose from .*'other', 'class'"):
        read_points(path, fields=["heat"])


def test_las_noise_is_left_out_and_counted_unless_it_is_asked_for(tmp_path):
    data, path = laspy.LasData(laspy.LasHeader(point_format=6)), tmp_path / "a.laz"
    data.x, data.y, data.z = POINTS.T
    data.classification, data.intensity = np.repeat([2, 7, 18], [300, 100, 200]), LABELS
    data.write(path, laz_backend=laspy.LazBackend.Lazrs)
    for cloud in (read_points(path), merge(list(stream_points(path, chunk=90, fields=None)))):
        assert (len(cloud), cloud.classed_as_noise, cloud.dropped) == (300, 300, 0)
        np.testing.assert_array_equal(cloud.fields["intensity"], LABELS[:300], strict=True)
    assert len(read_points(path, classes=[2, 7])) == 400
    assert len(as_cloud(path, keep_outliers=True)) == 600
    labelled = ply(tmp_path / "a.ply", vertex=XYZ | {"class": LABELS})
    assert len(read_points(labelled)) == 600


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("material", LABELS, True),
        ("scalar_Label", LABELS.astype(np.float32), True),
        ("time_index", LABELS, True),
        ("scalar_Intensity", LABELS, False),
        ("scan_angle_rank", LABELS, False),
        ("label", HEAT, False),
    ],
)
def test_labels_are_told_from_measures(name, values, expected):
    assert is_label(name, values) is expected


def test_opacity_is_a_logit_in_splats_and_no_weight_elsewhere(tmp_path):
    logits = {"opacity": np.tile(np.float32([0, np.log(3), -1e9]), 200)}
    splats = XYZ | logits | dict.fromkeys(("f_dc_0", "f_dc_1", "f_dc_2", "f_rest_0"), HEAT)
    cloud = read_points(ply(tmp_path / "a.ply", vertex=splats))
    np.testing.assert_allclose(cloud.weights, [0.5, 0.75, 0] * 200, atol=1e-7)
    assert list(cloud.fields) == ["opacity"]
    assert read_points(ply(tmp_path / "b.ply", vertex=XYZ | logits)).weights is None


@pytest.mark.parametrize(("ranged", "color"), [("xyz", [255, 0, 51]), ("xyzrgb", [153, 51, 71])])
def test_compressed_splats(tmp_path, ranged, color):
    lows = {name: np.float32([0, 10, 20] if name in "xyz" else [0.2] * 3) for name in ranged}
    chunk = {f"min_{name}": low for name, low in lows.items()}
    chunk |= {f"max_{name}": low + np.float32(0.4) for name, low in lows.items()}
    steps = _random.integers(0, 1024, (600, 3)).astype(np.uint32)
    vertex = {
        "packed_position": steps[:, 0] << 21 | steps[:, 1] << 11 | steps[:, 2],
        "packed_color": np.full(600, 0xFF003366, np.uint32),
    }
    path = ply(tmp_path / "a.ply", chunk=chunk, vertex=vertex)
    expected = 10 * (np.arange(600) // 256)[:, None] + 0.4 * steps / [2047, 1023, 2047]
    for cloud in (read_points(path), merge(list(stream_points(path, chunk=100)))):
        np.testing.assert_allclose(cloud.points, expected, atol=1e-5)
        np.testing.assert_allclose(cloud.weights, 0.4)
        assert cloud.colors.tolist() == [color] * 600
    with pytest.raises(InputError, match="lack the chunks"):
        read_points(ply(path, chunk={name: v[:2] for name, v in chunk.items()}, vertex=vertex))


def test_weights_and_fields_follow_their_rows():
    cloud = PointCloud(POINTS, weights=HEAT, fields={"label": LABELS, "heat": HEAT})
    joined = merge([cloud.select([5]), PointCloud(POINTS[:1])])
    assert joined.weights.tolist() == [HEAT[5], 1]
    assert_fields(joined, label=np.uint16([LABELS[5], 0]), heat=np.float32([HEAT[5], np.nan]))
    for bad in ({"weights": -HEAT}, {"weights": HEAT * np.nan}, {"fields": {"a": HEAT[1:]}}):
        with pytest.raises(InputError, match=r"weights|field 'a'"):
            PointCloud(POINTS, **bad)
    with pytest.raises(InputError, match="weight of zero"):
        as_cloud(PointCloud(POINTS, weights=0 * HEAT))


def test_six_columns_hold_normals_unless_they_are_plainly_colours(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(np.hstack([POINTS, 3 * NORMALS])))
    for source in (np.hstack([POINTS, NORMALS]), tmp_path / "a.npy"):
        np.testing.assert_array_equal(as_cloud(source).points, POINTS)
        np.testing.assert_allclose(as_cloud(source).normals, NORMALS)
    colors = _random.integers(0, 256, (600, 3))
    with pytest.warns(InputWarning, match="as colours"):
        np.testing.assert_array_equal(as_cloud(np.hstack([POINTS, colors])).colors, colors)


def test_npy_files_that_hold_no_cloud(tmp_path):
    path = tmp_path / "a.npy"
    for array, message in ((np.array([{}]), "pickled"), (POINTS.T, r"shape \(3, 600\)")):
        np.save(path, array)
        with pytest.raises(InputError, match=message):
            read_points(path)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="truncated"):
        read_points(path)


def test_a_list_is_one_scan_with_a_viewpoint_for_each_part(tmp_path):
    path, stations = ply(tmp_path / "a.ply", vertex=XYZ), np.arange(12.0).reshape(4, 3)
    parts = [POINTS.tolist(), PointCloud(POINTS), POINTS, path]
    for cloud in (as_cloud(parts, viewpoints=stations), as_cloud([path] * 4, viewpoints=stations)):
        np.testing.assert_array_equal(cloud.points, np.tile(POINTS, (4, 1)))
        np.testing.assert_array_equal(cloud.viewpoints, stations.repeat(600, axis=0))
    assert len(as_cloud(list(POINTS))) == 600
    with pytest.raises(InputError, match="each of the 2, not 4 positions"):
        read_points([path] * 2, viewpoints=stations)


def test_the_arrays_of_a_cloud_are_writable(tmp_path):
    np.savetxt(tmp_path / "a.xyz", POINTS)
    frozen = np.frombuffer(NORMALS.tobytes()).reshape(-1, 3)
    sources = tmp_path / "a.xyz", ply(tmp_path / "a.ply", vertex=XYZ), frozen
    assert all(as_cloud(source).points.flags.writeable for source in sources)
    assert PointCloud(POINTS, normals=frozen).normals.flags.writeable
