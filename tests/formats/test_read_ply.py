"""PLY in its dialects, as points and as a mesh."""

import numpy as np
import pytest

from surfrecon import InputError, InputWarning, read_points
from surfrecon.formats.meshes import read_mesh

pytestmark = pytest.mark.filterwarnings("error")

ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
CODES = {"uchar": "u1", "ushort": "u2", "int": "i4", "uint32": "u4", "float": "f4", "double": "f8"}
_random = np.random.default_rng(1)
POINTS = _random.integers(-999, 999, (12, 3)) / 8
NORMALS = np.eye(3)[_random.integers(0, 3, 12)]
COLORS = _random.integers(0, 256, (12, 3))


def fields(kind, names, values):
    return {f"{kind} {name}": column for name, column in zip(names.split(), values.T, strict=True)}


XYZ = fields("float", "x y z", POINTS)


def ply(encoding="binary_little_endian", line_end="\n", **elements):
    """A file of elements, each a dict from a property's declaration to its column."""
    header, body = ["ply", f"format {encoding} 1.0", "comment end_header is not here"], b""
    for name, properties in elements.items():
        rows = list(zip(*properties.values(), strict=True))
        header += [f"element {name} {len(rows)}", *(f"property {p}" for p in properties)]
        for row in rows:
            typed = []
            for words, value in zip(map(str.split, properties), row, strict=True):
                is_list = words[0] == "list"
                typed += [(words[1], len(value))] if is_list else [(words[0], value)]
                typed += [(words[2], item) for item in value] if is_list else []
            if encoding == "ascii":
                body += (" ".join(str(value) for _, value in typed) + line_end).encode()
            else:
                body += b"".join(
                    np.array(v, ORDERS[encoding] + CODES[k]).tobytes() for k, v in typed
                )
    return line_end.join([*header, "end_header", ""]).encode() + body


@pytest.fixture
def save(tmp_path):
    def save(data):
        (tmp_path / "scan.ply").write_bytes(data)
        return tmp_path / "scan.ply"

    return save


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ORDERS)
def test_encodings_and_line_ends(save, encoding, line_end):
    vertex = XYZ | fields("uchar", "red green blue", COLORS) | fields("float", "nx ny nz", NORMALS)
    cloud = read_points(save(ply(encoding, line_end, vertex=vertex)))
    np.testing.assert_array_equal(cloud.points, POINTS)
    np.testing.assert_array_equal(cloud.normals, NORMALS)
    np.testing.assert_array_equal(cloud.colors, COLORS)


@pytest.mark.parametrize("encoding", ORDERS)
def test_properties_in_any_order_among_lists_and_other_elements(save, encoding):
    ragged = [[7] * (index % 3) for index in range(12)]
    far = POINTS + 5_000_000.001
    vertex = {
        "double Z": far[:, 2],
        "list uchar int views": ragged,
        "float scalar_Scan Angle": far[:, 0],
        "double x": far[:, 0],
        "double y": far[:, 1],
        "float scalar_Classification": np.arange(12),
    }
    grid = {"list uchar int vertex_indices": ragged}
    cloud = read_points(save(ply(encoding, range_grid=grid, vertex=vertex, camera=XYZ)))
    np.testing.assert_array_equal(cloud.points, far)
    np.testing.assert_array_equal(cloud.classes, np.arange(12))


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
@pytest.mark.parametrize(
    "colors",
    [
        fields("uchar", "diffuse_red diffuse_green diffuse_blue", COLORS),
        fields("uchar", "b g r", COLORS[:, ::-1]),
        fields("float", "red green blue", COLORS / 255),
        fields("float", "red green blue", COLORS),
        fields("ushort", "red green blue", COLORS),
        fields("ushort", "red green blue", COLORS * 256),
        fields("ushort", "red green blue", COLORS * 257),
        fields("float", "f_dc_0 f_dc_1 f_dc_2", (COLORS / 255 - 0.5) / 0.28209479),
        {"uint32 rgba": COLORS @ [1 << 16, 1 << 8, 1] + (255 << 24)},
    ],
)
def test_colours(save, encoding, colors):
    cloud = read_points(save(ply(encoding, vertex=XYZ | colors)))
    np.testing.assert_array_equal(cloud.colors, COLORS)


@pytest.mark.parametrize("blank", [0, np.nan])
def test_fields_that_were_never_filled_in_are_absent(save, blank):
    unset = fields("float", "nx ny nz red green blue", np.full((12, 6), blank))
    cloud = read_points(save(ply(vertex=XYZ | unset)))
    assert (len(cloud), cloud.normals, cloud.colors) == (12, None, None)


def test_a_first_byte_that_looks_like_a_line_end_is_data(save):
    points = np.array([[10, 13, 10], [13, 10, 32]])
    cloud = read_points(save(ply(vertex=fields("uchar", "x y z", points))))
    np.testing.assert_array_equal(cloud.points, points)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("not here", "café " * 9000).encode("latin-1"),
        lambda text: text.replace("5 ", "5\n\n").encode(),
        lambda text: text.replace(".", ",").encode(),
    ],
    ids=["UTF-16", "BOM", "long comment", "wrapped rows", "decimal commas"],
)
def test_text_as_programs_write_it(save, change):
    cloud = read_points(save(change(ply("ascii", vertex=XYZ).decode())))
    np.testing.assert_array_equal(cloud.points, POINTS)


def test_the_coordinate_system_is_kept_unless_the_points_were_moved(save):
    data = ply(vertex=XYZ).replace(b"element", b'comment crs CS["a \ncomment crs b"]\nelement')
    assert read_points(save(data)).crs == 'CS["a b"]'
    assert read_points(save(data.replace(b"element", b"comment origin 1 2 3\nelement"))).crs is None


@pytest.mark.parametrize(
    ("encoding", "old", "new", "message"),
    [
        ("ascii", b"ply", b"plywood", "not a PLY file"),
        ("ascii", b"\nend_header", b"", "no end_header"),
        ("ascii", b"format ascii", b"format rot13", "line 2 of the header"),
        ("ascii", b"vertex 12", b"vertex -12", "line 4 of the header"),
        ("ascii", b"float y", b"real y", "line 6 of the header"),
        ("ascii", b"float y", b"float w", "no x, y and z"),
        ("ascii", b"vertex 12", b"vertex 0", "no points"),
        ("ascii", b"vertex 12", b"vertex 13", "truncated.*ends at line 20"),
        ("ascii", b"vertex 12", b"vertex 11", "more values than its header"),
        ("ascii", b"header\n", b"header\n1 ", "line 9 has 4 values, not 3"),
        ("ascii", b"header\n", b"header\nabc", "line 9: 'abc.*' is not a number"),
        ("binary_big_endian", b"vertex 12", b"vertex 9000000000000000000000", "truncated"),
    ],
)
def test_faults_are_named(save, encoding, old, new, message):
    with pytest.raises(InputError, match=f"scan.ply: .*{message}"):
        read_points(save(ply(encoding, vertex=XYZ).replace(old, new, 1)))


def test_every_cut_of_a_binary_file_is_refused(save):
    data = ply(vertex=XYZ, face={"list uchar int vertex_indices": [[0, 1, 2], [1, 2, 3, 4]]})
    for size in range(4, len(data)):
        with pytest.raises(InputError, match="truncated"):
            read_points(save(data[:size]))


def test_surplus_bytes_are_remarked_on(save):
    with pytest.warns(InputWarning, match="12 bytes more"):
        assert len(read_points(save(ply(vertex=XYZ).replace(b"vertex 12", b"vertex 11")))) == 11


@pytest.mark.parametrize("encoding", ORDERS)
@pytest.mark.parametrize(
    ("element", "lists", "triangles"),
    [
        ("face", [[0, 1, 2], [3, 4, 5]], [[0, 1, 2], [3, 4, 5]]),
        ("face", [[0, 1, 2, 3]], [[0, 1, 2], [0, 2, 3]]),
        ("face", [[0, 1, 2], [8, 9], [4, 5, 6, 7]], [[0, 1, 2], [4, 5, 6], [4, 6, 7]]),
        ("tristrips", [[0, 1, 2, 3, -1, 4, 5, 6]], [[0, 1, 2], [2, 1, 3], [4, 5, 6]]),
    ],
)
def test_faces_become_triangles(save, encoding, element, lists, triangles):
    faces = {"uchar flags": [1] * len(lists), "list uchar int vertex_indices": lists}
    vertex = XYZ | fields("uchar", "red green blue", COLORS)
    mesh = read_mesh(save(ply(encoding, vertex=vertex, **{element: faces})))
    np.testing.assert_array_equal(mesh.vertices, POINTS)
    np.testing.assert_array_equal(mesh.faces, triangles)
    np.testing.assert_array_equal(mesh.colors, COLORS)
    assert (mesh.vertices.dtype, mesh.faces.dtype) == (np.float64, np.int64)


def test_a_cloud_is_no_mesh(save):
    assert read_mesh(save(ply(vertex=XYZ, face={"list uchar int vertex_indices": []}))) is None


@pytest.mark.parametrize("corner", [-1, 12])
def test_a_face_must_name_vertices(save, corner):
    with pytest.raises(InputError, match="none of its 12 vertices"):
        read_mesh(save(ply(vertex=XYZ, face={"list uchar int vertex_index": [[0, 1, corner]]})))


def test_a_vertex_that_is_not_finite_may_only_be_unused(save):
    vertex = fields("float", "x y z", np.vstack([[np.nan] * 3, POINTS]))
    mesh = read_mesh(save(ply(vertex=vertex, face={"list uchar int vertex_index": [[1, 2, 3]]})))
    np.testing.assert_array_equal(mesh.vertices[mesh.faces[0]], POINTS[:3])
    with pytest.raises(InputError, match="not finite"):
        read_mesh(save(ply(vertex=vertex, face={"list uchar int vertex_index": [[0, 2, 3]]})))
