"""GLB and 3MF, written here byte by byte as their specifications have them."""

import json
import struct
import zipfile

import numpy as np
import pytest

from surfrecon import InputError, read_points
from surfrecon.cli import main
from surfrecon.formats.meshes import read_mesh

CORNERS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]], "<f4")
CODES = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}


@pytest.fixture
def glb(tmp_path):
    """Write one primitive. Each row is padded to a stride, and a table is `normalized`."""

    def write(mode=5, accessor=(), tree=(), indices=None, **attributes):
        binary, views, accessors = b"", [], []
        for values in [*attributes.values(), *([] if indices is None else [indices])]:
            width = values[0].size
            rows = np.pad(values.reshape(-1, width), [(0, 0), (0, 4 - width)]).tobytes()
            place = {"byteOffset": len(binary), "byteLength": len(rows)}
            views.append({"buffer": 0, "byteStride": 4 * values.itemsize} | place)
            kind = {"componentType": CODES[values.dtype.str[1:]], "count": len(values)}
            kind |= {"type": f"VEC{width}", "normalized": True} if width > 1 else {"type": "SCALAR"}
            accessors.append({"bufferView": len(accessors)} | kind)
            binary += rows
        accessors[0].update(accessor)
        primitive = {"attributes": {name: n for n, name in enumerate(attributes)}, "mode": mode}
        primitive |= {} if indices is None else {"indices": len(attributes)}
        whole = {
            "asset": {"version": "2.0"},
            "buffers": [{"byteLength": len(binary)}],
            "bufferViews": views,
            "accessors": accessors,
            "meshes": [{"primitives": [primitive]}],
            "nodes": [{"mesh": 0}],
            "scenes": [{"nodes": [0]}],
        }
        text = json.dumps(whole | dict(tree)).encode()
        body = struct.pack("<I4s", len(text), b"JSON") + text
        body += struct.pack("<I4s", len(binary), b"BIN") + binary
        (tmp_path / "a.glb").write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body)
        return tmp_path / "a.glb"

    return write


@pytest.mark.parametrize("kind", ["i1", "u1", "<i2", "<u2"])
@pytest.mark.parametrize("normalized", [True, False])
def test_quantised_positions_are_scaled_turned_and_shifted(glb, kind, normalized):
    full = np.iinfo(kind).max
    node = {"mesh": 0, "scale": [2 if normalized else 2 / full] * 3, "rotation": [0, 0, 0.6, 0.8]}
    tree = {"nodes": [{"children": [1], "translation": [0, 0, 5]}, node]}
    tree["extensionsRequired"] = ["KHR_mesh_quantization", "KHR_texture_basisu"]
    path = glb(
        POSITION=(full * CORNERS).astype(kind), accessor={"normalized": normalized}, tree=tree
    )
    expected = 2 * CORNERS @ [[0.28, 0.96, 0], [-0.96, 0.28, 0], [0, 0, 1]] + [0, 0, 5]
    np.testing.assert_allclose(read_mesh(path).vertices, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("mode", "indices"), [(4, [0, 1, 2, 2, 1, 3]), (5, [0, 1, 2, 3]), (6, [0, 1, 3, 2])]
)
def test_triangles_strips_and_fans_cover_the_square(glb, mode, indices):
    mesh = read_mesh(glb(mode, POSITION=CORNERS, indices=np.array(indices, "<u2")))
    a, b, c = mesh.vertices[mesh.faces.T]
    assert np.cross(b - a, c - a).tolist() == [[0, 0, 1]] * 2


@pytest.mark.parametrize(("kind", "full"), [("<f4", 1), ("<u2", 65535), ("u1", 255)])
def test_points_keep_their_colours_and_normals(glb, kind, full):
    linear = (full * np.tile([1, 0.2, 0, 1], (4, 1))).astype(kind)
    mirror = {"nodes": [{"mesh": 0, "matrix": np.diag([1, 1, -3, 1]).ravel().tolist()}]}
    normals = np.tile(np.float32([0, 0, 1]), (4, 1))
    cloud = read_points(glb(0, tree=mirror, POSITION=CORNERS, COLOR_0=linear, NORMAL=normals))
    assert cloud.colors.tolist() == [[255, 124, 0]] * 4
    np.testing.assert_allclose(cloud.normals, -normals, atol=1e-12)


def test_sparse_rows_and_instances(glb):
    sparse = {"count": 1, "indices": {"bufferView": 2, "componentType": 5121}}
    sparse["values"] = {"bufferView": 1, "byteOffset": 16}
    copies = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 1}}}
    tree = {"nodes": [{"mesh": 0, "extensions": copies}]}
    shifts = np.float32([[0, 0, 0], [0, 0, 7]])
    path = glb(0, {"sparse": sparse}, tree, POSITION=CORNERS, _SHIFTS=shifts, _ROWS=np.uint8([3]))
    one = np.vstack([CORNERS[:3], [0, 0, 7]])
    np.testing.assert_array_equal(read_points(path).points, np.vstack([one, one + shifts[1]]))


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "KHR_draco_mesh_compression"),
        ({"extensionsRequired": ["EXT_meshopt_compression"]}, "EXT_meshopt_compression"),
        ({"buffers": [{"uri": "a.bin"}]}, "another file, 'a.bin'"),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "hold one another"),
        ({"nodes": [{"children": [n + 1] * 2} for n in range(40)] + [{}]}, "100,000 times"),
        ({"accessors": [{"componentType": 5126, "type": "VEC3", "count": 10**12}]}, "no data"),
    ],
)
def test_a_glb_that_cannot_be_read_says_why(glb, tree, cause):
    with pytest.raises(InputError, match=cause):
        read_mesh(glb(POSITION=CORNERS, tree=tree))


@pytest.fixture
def nested(tmp_path):
    """Write a 3MF in which each object holds the one before twice, once shifted along z."""

    def write(depth, faces=1):
        corners = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in CORNERS[:3])
        triangles = '<triangle v1="0" v2="1" v3="2"/>' * faces
        mesh = f"<mesh><vertices>{corners}</vertices><triangles>{triangles}</triangles></mesh>"
        objects = f'<object id="0">{mesh}</object>' + "".join(
            f'<object id="{n + 1}"><components><component objectid="{n}"/><component '
            f'objectid="{n}" transform="1 0 0 0 1 0 0 0 1 0 0 {2**n}"/></components></object>'
            for n in range(depth)
        )
        model = f'<resources>{objects}</resources><build><item objectid="{depth}"/></build>'
        with zipfile.ZipFile(tmp_path / "a.3mf", "w") as archive:
            archive.writestr("_rels/.rels", '<r><r Type="a/3dmodel" Target="/a.model"/></r>')
            archive.writestr("a.model", f'<model unit="inch">{model}</model>')
        return tmp_path / "a.3mf"

    return write


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("/>", " />\r\n\t"),
        ('"', "'"),
        ('<vertex x="1.0" y="0.0"', '<vertex y="0.0" x="1.0"'),
        ('v1="1" v2="3"', 'v2="3" v1="1"'),
        ('<vertex x="0.0" y="1.0"', '<!-- <vertex x="5" y="5" z="5"/> --><vertex x="0.0" y="1.0"'),
        ("<vertices>", '<!--<vertices><vertex x="5" y="5" z="5"/></vertices>--><vertices>'),
        ('v3="2" p1="0"/><', 'v3="2" pid="7"/><'),
        ('p1="0"', 'p1="0" p2="0" p3="0" name="a"'),
        ('z="0.0"', 'z="&#48;"'),
    ],
)
def test_a_3mf_mesh_is_the_same_however_its_xml_is_written(tmp_path, old, new):
    corners = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in CORNERS)
    faces = '<triangle v1="0" v2="1" v3="2" p1="0"/><triangle v1="1" v2="3" v3="2" p1="0"/>'
    model = (
        '<model><resources><colorgroup id="7"><color color="#0180FF"/></colorgroup>'
        f'<object id="1" pid="7" pindex="0"><mesh><vertices>{corners}</vertices>'
        f"<triangles>{faces}</triangles></mesh></object></resources>"
        '<build><item objectid="1"/></build></model>'
    )
    assert old in model
    with zipfile.ZipFile(tmp_path / "a.3mf", "w") as archive:
        archive.writestr("_rels/.rels", '<r><r Type="a/3dmodel" Target="/a.model"/></r>')
        archive.writestr("a.model", model.replace(old, new))
    mesh = read_mesh(tmp_path / "a.3mf")
    assert mesh.vertices.tolist() == CORNERS.tolist()
    assert mesh.faces.tolist() == [[0, 1, 2], [1, 3, 2]]
    assert mesh.colors.tolist() == [[1, 128, 255]] * 4


def test_nested_objects_are_placed_and_their_unit_is_told(nested, capsys):
    assert sorted(read_mesh(nested(4)).vertices[::3, 2]) == list(range(16))
    assert main(["info", str(nested(1))]) == 0
    assert "Unit       inch" in capsys.readouterr().out


@pytest.mark.parametrize(("depth", "faces"), [(35, 1), (15, 2000), (2000, 1)])
def test_too_many_copies_are_refused(nested, depth, faces):
    with pytest.raises(InputError, match=r"100,000 times|50,000,000 vertices|100 deep"):
        read_mesh(nested(depth, faces))
