"""From a known mesh and its scan to files, which another library reads back where one can."""

import json
import os
import struct
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import trimesh
from known_meshes import SURVEY, assert_sound, on_sphere, sheet, sphere, torus
from scipy.ndimage import map_coordinates

from surfrecon import InputError, InputWarning, Mesh, PointCloud, read_points
from surfrecon.export.options import OutputOptions
from surfrecon.export.result import write_result
from surfrecon.formats.meshes import read_mesh
from surfrecon.mesh.render import views

INF = np.inf
SUFFIXES = ["ply", "obj", "off", "stl", "glb", "3mf"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(mesh, output, cloud=None, chunks=1, **keywords):
    options = OutputOptions(**keywords)
    options.check_files(output)
    options.check_scan(cloud)
    scan = cloud and (lambda: (cloud.select(slice(k, None, chunks)) for k in range(chunks)))
    return write_result(mesh, scan, output, options)


def read(path):
    found = read_mesh(path)
    return Mesh(found.vertices, found.faces, colors=found.colors, report=found.frame)


def painted(points):
    return 128 + 100 * np.sin(12 * points) * np.cos(7 * np.roll(points, 1, axis=1))


def painted_ball(count=60_000):
    return PointCloud(points := on_sphere(count), colors=painted(points).round().astype(np.uint8))


def gltf(path):
    data = Path(path).read_bytes()
    assert struct.unpack_from("<4sII", data) == (b"glTF", 2, len(data))
    return json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_a_print_stands_upright_and_its_file_leads_back(suffix, up):
    tip = np.eye(3)["xyz".index(up[-1])] * (-1 if "-" in up else 1)
    ball = sphere(1)
    pointed = ball.vertices * (1 + (ball.vertices @ tip > 0.99))[:, None]
    mesh = Mesh(pointed + np.array([3.1, -4.2, 5.3]), ball.faces, colors=ball.colors)
    write(mesh, path := f"a.{suffix}", up=up, size=80, on_bed=True)
    back = read(path)
    top = 80 * np.eye(3)[1 if suffix == "glb" else 2]
    assert np.linalg.norm(back.vertices - top, axis=1).min() < 1e-4
    assert (back.vertices @ top).min() == 0
    assert back.volume > 0
    back = back.untransformed()
    assert np.allclose(back.vertices[back.faces], mesh.vertices[mesh.faces], atol=1e-5)
    if suffix != "stl":
        assert np.array_equal(back.colors[back.faces], mesh.colors[mesh.faces])


def test_the_face_count_holds_after_the_cut_and_the_wall():
    facts = write(torus(), "a.stl", faces=500, clip=[(-INF, -INF, -0.2), (INF, INF, INF)])
    assert 400 < facts["faces"] <= 500
    assert_sound(cut := read("a.stl"))
    assert np.count_nonzero(cut.vertices[:, 2] == np.float32(-0.2)) > 10
    dome = Mesh(sphere().vertices, sphere().faces[sphere().vertices[sphere().faces[:, 0], 2] > 0])
    assert 400 < write(dome, "a.stl", faces=500, thickness=0.1)["faces"] <= 500
    assert_sound(read("a.stl"))


def test_a_thickness_is_in_the_units_of_the_size():
    write(sheet(4), "a.ply", size=80, thickness=2)
    assert np.ptp(read("a.ply").vertices, axis=0) == pytest.approx([80, 80, 2])
    ball = sphere()
    write(Mesh(ball.vertices, ball.faces[:, ::-1]), "a.ply", size=80, thickness=8)
    assert np.linalg.norm(read("a.ply").vertices, axis=1).min() == pytest.approx(32, rel=0.005)


@pytest.mark.parametrize(("name", "chunks"), [("a.glb", 1), ("my $ asset #1.obj", 3)])
def test_a_texture_keeps_detail_that_the_faces_lack(name, chunks, monkeypatch):
    pytest.importorskip("xatlas")
    monkeypatch.setattr("surfrecon.mesh.texture._REGION", 100)
    write(sphere(2), name, painted_ball(), chunks, texture=256, scale=3)
    mesh, random = trimesh.load(name, force="mesh", process=False), np.random.default_rng(0)
    # Most of these places lie close to an edge, where a seam would show.
    faces, shares = (
        random.integers(320, size=20_000),
        random.dirichlet([0.3] * 3, 20_000)[..., None],
    )
    places = (mesh.triangles[faces] * shares).sum(axis=1)
    material = mesh.visual.material
    image = material.baseColorTexture if name == "a.glb" else material.image
    uv = (mesh.visual.uv[mesh.faces[faces]] * shares).sum(axis=1)
    # Bilinear, with the centre of a texel half a texel from its corner.
    texels = np.array([1 - uv[:, 1], uv[:, 0]]) * 256 - 0.5
    seen = [map_coordinates(c, texels, order=1) for c in np.array(image, float).transpose(2, 0, 1)]
    error = np.abs(np.transpose(seen) - painted(places / np.linalg.norm(places, axis=1)[:, None]))
    assert image.size == (256, 256)
    assert error.mean() < 4
    assert error.max() < 40
    assert read(name).topology.closed


def test_the_files_of_a_result_are_all_replaced_or_none(monkeypatch):
    pytest.importorskip("xatlas")
    mesh, replace = sphere(1).textured(painted_ball(500), 64), os.replace
    sphere(2).textured(painted_ball(400), 64).save("a.obj")
    old = {path.name: path.read_bytes() for path in Path().iterdir()}

    def refuse_the_last(source, target):
        if Path(target).name == "a.obj":
            raise PermissionError(13, "in use")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse_the_last)
        with pytest.raises(PermissionError, match=r"a\.obj"):
            mesh.save("a.obj")
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == old
    mesh.save("a.obj")
    assert sorted(os.listdir()) == ["a.mtl", "a.obj", "a.png"]


def test_a_textured_obj_replaces_no_file_but_its_own():
    pytest.importorskip("xatlas")

    def saved(name):
        before = {path: path.read_bytes() for path in Path().iterdir()}
        files = write(sphere(1), name, painted_ball(200 + len(before)), texture=64)["other_files"]
        assert f"mtllib {files[0]}" in Path(name).read_text()
        assert f"map_Kd {files[1]}" in Path(files[0]).read_text()
        changed = {path.name for path, content in before.items() if path.read_bytes() != content}
        assert changed <= {name, *files}
        return files

    Path("statue.png").write_text("a photograph")
    assert saved("statue.obj") == saved("statue.obj") == ["statue-2.mtl", "statue-2.png"]
    Path("backup.obj").write_bytes(Path("statue.obj").read_bytes())
    assert saved("statue.obj") == ["statue-3.mtl", "statue-3.png"]
    assert saved("site (1).obj") == ["site__1_.mtl", "site__1_.png"]
    assert saved("site [1].obj") == ["site__1_-2.mtl", "site__1_-2.png"]
    assert saved("site (1).obj") == ["site__1_.mtl", "site__1_.png"]
    Path("site__1_.mtl").write_text("newmtl scan\nmap_Kd statue.png\n")
    assert saved("site (1).obj") == ["site__1_-3.mtl", "site__1_-3.png"]


def test_glb_is_matte_with_linear_colour_and_sharp_creases():
    half = sphere().clipped([(-INF, -INF, 0), (INF, INF, INF)])
    Mesh(half.vertices, half.faces, colors=np.full(half.vertices.shape, 128)).save("a.glb")
    assert gltf("a.glb")["materials"][0]["pbrMetallicRoughness"]["metallicFactor"] == 0
    (mesh,) = trimesh.load("a.glb", process=False).geometry.values()
    assert np.allclose(mesh.visual.vertex_attributes["color"], 0.21586, atol=1e-5)
    assert len(mesh.vertices) == len(half.vertices) + np.count_nonzero(half.vertices[:, 2] == 0)
    assert np.einsum("fck,fk->fc", mesh.vertex_normals[mesh.faces], mesh.face_normals).min() > 0.97
    assert np.array_equal(read("a.glb").faces, half.faces)


def test_glb_files_that_trimesh_wrote_keep_their_colours():
    sphere().to_trimesh().export("old.glb")
    assert np.array_equal(read("old.glb").colors, sphere().colors)


def test_3mf_is_in_millimetres_and_keeps_notes_as_text():
    crs = 'A["<&>\x00]]>'
    Mesh(sphere().vertices, sphere().faces, report={"crs": crs}).save("a.3mf")
    model = ElementTree.fromstring(zipfile.ZipFile("a.3mf").read("3D/3dmodel.model"))
    assert model.get("unit") == "millimeter"
    assert model.find("{*}metadata[@name='surfrecon:crs']").text == r'A["<&>\x00]]>'
    with pytest.warns(InputWarning, match="--thickness"):
        sheet().save("a.3mf")


@pytest.mark.parametrize(("chunks", "ascii"), [(1, False), (3, True)])
def test_labels_are_copied_and_measures_interpolated(chunks, ascii):
    points = on_sphere(20_000)
    x, _, z = points.T
    fields = {
        "kind": np.where(z > 0, 700_000, 1),
        "intensity": np.where(z > 0, 1000, 0).astype(np.uint16),
        "heat": np.where(np.arange(len(x)) % 9, 20 + 5 * x, np.nan),
        "x": x,
        "end_header\nü": x,
    }
    cloud = PointCloud(points + SURVEY, fields=fields, classes=np.where(z > 0, 6, 2))
    write(sphere(3, SURVEY), "a.ply", cloud, chunks, fields=[*fields, "class"], ascii=ascii)
    found = read_points("a.ply")
    assert set(found.fields["kind"]) == {1, 700_000}
    assert set(found.classes) == {2, 6}
    assert found.fields["intensity"].dtype == np.uint16
    assert len(set(found.fields["intensity"])) > 2
    assert np.abs(found.fields["heat"] - 20 - 5 * sphere().vertices[:, 0]).max() < 0.2
    assert np.allclose(trimesh.load("a.ply", process=False).vertices, sphere(3, SURVEY).vertices)


def test_a_moved_mesh_finds_its_fields_and_shows_itself():
    points = on_sphere(5000)
    mesh = sphere(1).turned("y").resized(80).on_bed()
    mesh = mesh.with_fields(PointCloud(points, fields={"heat": points[:, 1]}), "heat")
    assert np.allclose(mesh.fields["heat"], mesh.vertices[:, 2] / 40 - 1, atol=0.06)
    assert mesh._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("output", "keywords", "cause"),
    [
        ("a.ply", {"size": 1, "scale": 1}, "size and scale"),
        ("a.ply", {"on_bed": True, "origin": (0, 0, 0)}, "one of them"),
        ("a.ply", {"size": 2, "thickness": 2}, "less than size"),
        ("a.ply", {"up": "north"}, "one of x, y, z"),
        ("a.ply", {"scale": 1e30}, "scale must"),
        ("a.ply", {"origin": (1e15, 0, 0)}, "round its shape away"),
        ("a.stl", {"fields": "heat"}, r"must end in \.ply"),
        ("a.ply", {"fields": "heat"}, "saved surface"),
        ("a.glb", {"texture": 100_000}, "at most 8192"),
        ("a.3mf", {"ascii": True}, "binary format"),
    ],
)
def test_bad_options_are_refused(output, keywords, cause):
    with pytest.raises(InputError, match=cause):
        write(sphere(1), output, **keywords)
    assert os.listdir() == []


def test_a_texture_needs_its_format_its_colours_and_its_extra(monkeypatch):
    pytest.importorskip("xatlas")
    with pytest.raises(InputError, match=r"must end in \.glb or \.obj"):
        write(sphere(1), "a.ply", texture=64)
    with pytest.raises(InputError, match="no colour"):
        write(sphere(1), "a.glb", PointCloud(on_sphere(9)), texture=64)
    with pytest.raises(InputError, match="two outputs"):
        write(sphere(1), "a.obj", painted_ball(9), texture=64, preview="a.png")
    monkeypatch.setitem(sys.modules, "xatlas", None)
    with pytest.raises(InputError, match=r"surfrecon\[texture\]"):
        OutputOptions(texture=64)


def test_glb_is_double_sided_only_where_a_back_can_show():
    box = trimesh.creation.box()  # whose vertices the file repeats along its creases
    for faces, is_open in ((box.faces, False), (box.faces[1:], True)):
        write(Mesh(box.vertices, faces), "a.glb")
        assert trimesh.load_mesh("a.glb", process=False).visual.material.doubleSided is is_open


def test_glb_holds_its_texture_as_jpeg():
    write(sphere(1), "a.glb", painted_ball(500), texture=64)
    assert (
        trimesh.load("a.glb").geometry.popitem()[1].visual.material.baseColorTexture.format
        == "JPEG"
    )
    assert b'"mimeType":"image/jpeg"' in Path("a.glb").read_bytes()


@pytest.mark.parametrize(
    ("output", "keywords", "up"),
    [
        ("a.glb", {"up": "-y"}, [0, -1, 0]),
        ("a.stl", {"up": "x", "size": 9}, [1, 0, 0]),
        ("a.stl", {"on_bed": True}, [0, 0, 1]),
        ("a.ply", {}, None),
    ],
)
def test_the_preview_has_the_up_of_the_file(monkeypatch, output, keywords, up):
    told = []
    monkeypatch.setattr(
        "surfrecon.checks.preview.save_preview", lambda *_, up, **__: told.append(up)
    )
    write(sphere(1), output, painted_ball(50), preview="a.png", **keywords)
    assert told[0] is None if up is None else told[0].tolist() == up


@pytest.mark.parametrize("up", [(0, 0, 1), (0, 0, -1), (0, 0.6, 0.8), (1, 0, 0)])
def test_upright_views_show_the_front_of_a_sheet(up):
    square, normals = np.array([[0.0, 0, 0], [1, 1, 0]]), np.array([[0.0, 0, 1]])
    directions, kept = views(square, normals, False, np.array(up, float))
    assert tuple(kept) == up
    assert directions[0][2] < -0.4
    assert np.abs(np.array(directions) @ up).max() < 0.9
