"""PTX, OBJ and PCD."""

import numpy as np
import pypcd4
import pytest

from surfrecon import InputError, read_points

pytestmark = pytest.mark.filterwarnings("error")

# A quarter turn about z, and then a move to (10, 20, 30).
POSE = "10 20 30\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 30 1\n"
NO_POSE = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
PTX = f"3\n1\n{POSE}1 0 0 .5 9 8 7\n0 0 0 .5\n0 2 3 .5 6 5 4\n1\n1\n{NO_POSE}4 5 6 .5 3 2 1\n"


@pytest.fixture
def read(tmp_path):
    def read(name, data):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read_points(tmp_path / name)

    return read


@pytest.mark.parametrize("text", [PTX, PTX.replace("\n", " \r\n\r\n"), PTX.replace(".", ",")])
def test_ptx_scans_are_posed_and_lose_their_empty_cells(read, text):
    cloud = read("a.ptx", text)
    assert cloud.points.tolist() == [[10, 21, 30], [8, 20, 33], [4, 5, 6]]
    assert cloud.viewpoints.tolist() == [[10, 20, 30], [10, 20, 30], [0, 0, 0]]
    assert cloud.colors.tolist() == [[9, 8, 7], [6, 5, 4], [3, 2, 1]]
    assert cloud.dropped == 0


def test_ptx_normals_turn_with_the_scan(read):
    assert read("a.ptx", f"1\n1\n{POSE}1 0 0 .5 9 8 7 1 0 0").normals.tolist() == [[0, 1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9" * 20 + PTX, "truncated: it ends at line 24"),
        (PTX[:30], "truncated|line 6"),
        (PTX[:-16], "truncated"),
        (PTX[: PTX.index(" 6 5 4")], "truncated: line 13"),
        (PTX.replace("0 2 3 .5", "0 2"), "line 13 has 5 values"),
        (PTX.replace("0 2 3", "0 two 3"), "line 13: 'two'"),
        ("1 2 3\n" * 20, "line 1: a PTX header has a count"),
    ],
)
def test_ptx_faults(read, text, message):
    with pytest.raises(InputError, match=message):
        read("a.ptx", text)


def test_obj_vertices_with_colours_and_normals(read):
    text = "# a\no b\nv 1 2 3 1 0 .2\nvn 0 0 2\n  v\t4 5 \\\n6 0 1 0 # c\nvt 0 0\nvn 0 1 0\np 1 2"
    cloud = read("a.obj", text)
    assert cloud.points.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert cloud.colors.tolist() == [[255, 0, 51], [0, 255, 0]]
    assert cloud.normals.tolist() == [[0, 0, 1], [0, 1, 0]]


def test_obj_normals_follow_the_faces(read):
    text = "v 0 0 0\nv 1 0 0\nv 0 1 0 1.0\nvn 1 0 0\nvn 0 1 0\n"
    assert read("a.obj", text).normals is None
    cloud = read("a.obj", text + "vn 0 0 1\nf 1//3 2/7/1 3//2\n")
    assert cloud.normals.tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v 1 2 3\n\nv 1 2", "line 3 has 2 values"),
        ("v 1 2 3\nv\nv 1 2 3", "line 2 has 0 values"),
        ("v 1 2 \\\n3\nv 1 x 3", "line 3: 'x'"),
        ("v 1 2 3\nvn 0 0 1\nf 1//1 2//1 3//1", "not there"),
        ("1 2 3", "no points"),
    ],
)
def test_obj_faults(read, text, message):
    with pytest.raises(InputError, match=message):
        read("a.obj", text)


POINTS = np.arange(1.0, 121).reshape(40, 3) % 7 + 1
COLORS = np.random.default_rng(2).integers(0, 256, (40, 3))
WORDS = (COLORS @ [1 << 16, 1 << 8, 1]).astype(np.uint32)


def pcd(rows, **changes):
    header = {
        "VERSION": "0.7",
        "FIELDS": "x y z",
        "SIZE": "4 4 4",
        "TYPE": "F F F",
        "WIDTH": 40,
        "HEIGHT": 1,
        "VIEWPOINT": "0 0 0 1 0 0 0",
        "POINTS": 40,
    } | changes
    is_text = not isinstance(rows, bytes)
    text = "".join(f"{key} {value}\n" for key, value in header.items() if value is not None)
    body = "".join("\t".join(map(str, row)) + " \n" for row in rows).encode() if is_text else rows
    return f"# relevé\n{text}DATA {'ascii' if is_text else 'binary'}\n".encode("latin-1") + body


def saved_by_pypcd4(path, encoding):
    # With alpha 255, many of the words are NaN as floats.
    columns = [*POINTS.T, (WORDS | 0xFF000000).view(np.float32), *np.eye(3)[[2] * 40].T]
    names = ("x", "y", "z", "rgb", "normal_x", "normal_y", "normal_z")
    pypcd4.PointCloud.from_points(columns, names, [np.float32] * 7).save(path, encoding)
    return path.read_bytes()


@pytest.mark.parametrize("encoding", [pypcd4.Encoding.BINARY, pypcd4.Encoding.BINARY_COMPRESSED])
def test_binary_pcd(read, tmp_path, encoding):
    data = saved_by_pypcd4(tmp_path / "a.pcd", encoding)
    assert f"DATA {encoding.value}\n".encode() in data
    cloud = read("a.pcd", data + bytes(100))
    np.testing.assert_array_equal(cloud.points, POINTS)
    np.testing.assert_array_equal(cloud.colors, COLORS)
    assert cloud.normals.tolist() == [[0, 0, 1]] * 40
    with pytest.raises(InputError, match="truncated"):
        read("a.pcd", data[:-1])
    with pytest.raises(InputError, match=r"truncated|damaged"):
        read("a.pcd", data.replace(b"POINTS 40", b"POINTS 40000000000000"))


@pytest.mark.parametrize(
    ("kind", "packed"),
    [
        ("U", WORDS | 0xFF000000),
        ("I", (WORDS | 0xFF000000).view("i4")),
        ("F", WORDS.view("f4")),
        ("F", WORDS),
    ],
)
def test_packed_colours_in_text(read, kind, packed):
    rows = zip(*POINTS.T, packed, strict=True)
    data = pcd(rows, VERSION=".5", FIELDS="x y z rgb", SIZE="4 4 4 4", TYPE=f"F F F {kind}")
    np.testing.assert_array_equal(read("a.pcd", data).colors, COLORS)


def test_pcd_padding_and_arrays_are_skipped(read):
    header = {"FIELDS": "_ x y z _ hist", "SIZE": "1 8 8 8 4 4", "TYPE": "U F F F U F"}
    header["COUNT"] = "8 1 1 1 2 2"
    padded = np.pad(POINTS, ((0, 0), (1, 2)))
    for rows in (padded.astype("<f8").tobytes(), padded[:, 1:]):
        np.testing.assert_array_equal(read("a.pcd", pcd(rows, **header)).points, POINTS)


@pytest.mark.parametrize(
    ("header", "viewpoint"),
    [
        ({}, None),
        ({"VIEWPOINT": None}, None),
        ({"WIDTH": 1, "HEIGHT": 40}, None),
        ({"WIDTH": 8, "HEIGHT": 5}, [0, 0, 0]),
        ({"VIEWPOINT": "0 0 0 0 1 0 0"}, [0, 0, 0]),
        ({"VIEWPOINT": "4.2e+01 2 3 1 0 0 0"}, [42, 2, 3]),
        ({"VIEWPOINT": "500000 5400000 -300 1 0 0 0"}, None),
    ],
)
def test_neither_a_default_viewpoint_nor_a_shift_is_a_sensor(read, header, viewpoint):
    cloud = read("a.pcd", pcd(POINTS, **header))
    np.testing.assert_array_equal(cloud.points, POINTS)
    np.testing.assert_array_equal(cloud.viewpoints, viewpoint and [viewpoint] * 40)


@pytest.mark.parametrize("blank", [0, np.nan])
def test_pixels_with_no_return_are_dropped(read, blank):
    cloud = read("a.pcd", pcd(np.vstack([POINTS[:35], [[blank] * 3] * 5]), WIDTH=8, HEIGHT=5))
    assert (len(cloud), cloud.dropped) == (35, 5)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pcd(POINTS[:39]), "truncated.*ends at line 49"),
        (pcd([[1, 2], *POINTS[1:]]), "line 11 has 2 values"),
        (pcd(POINTS, POINTS=39), "more values"),
        (pcd([], POINTS=0), "no points"),
        (pcd(POINTS, TYPE="F F"), "TYPE is 'F F'"),
        (pcd(POINTS, FIELDS=None), "FIELDS is missing"),
        (pcd(POINTS, VIEWPOINT="0"), "VIEWPOINT"),
        (b"1 2 3", "not PCD"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pcd_faults(read, data, message):
    with pytest.raises(InputError, match=message):
        read("a.pcd", data)
