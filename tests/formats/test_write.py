import struct
import warnings

import numpy as np
import pytest
import trimesh
from known_meshes import SURVEY, sphere

from surfrecon import InputError, InputWarning, Mesh
from surfrecon.formats import write_ply
from surfrecon.formats.srgb import from_linear
from surfrecon.formats.write_arrays import Geometry

PRECISE = [("ply", False), ("ply", True), ("obj", False), ("off", False)]
ALL = [*PRECISE, ("stl", False), ("stl", True), ("glb", False)]
AWKWARD_CRS = 'PROJCS["Zürich\x1b[2J",\r\nend_header\nelement face 9\nv 1 2 3 TextureFile a.png'


def with_trimesh(path):
    (mesh,) = trimesh.load_scene(path, process=False).geometry.values()
    colors = mesh.visual.vertex_colors[:, :3] if mesh.visual.kind == "vertex" else None
    if path.suffix == ".glb" and "color" in mesh.visual.vertex_attributes:
        colors = from_linear(mesh.visual.vertex_attributes["color"])
    return mesh.vertices, mesh.faces, colors


def with_open3d(path):
    mesh = pytest.importorskip("open3d").io.read_triangle_mesh(str(path))
    colors = np.round(255 * np.array(mesh.vertex_colors)) if mesh.has_vertex_colors() else None
    if path.suffix == ".glb" and colors is not None:
        colors = from_linear(np.array(mesh.vertex_colors))
    return np.array(mesh.vertices), np.array(mesh.triangles), colors


@pytest.mark.parametrize("read", [with_trimesh, with_open3d])
@pytest.mark.parametrize(("suffix", "ascii"), ALL)
@pytest.mark.parametrize("coloured", [True, False])
def test_other_libraries_read_every_format(tmp_path, read, suffix, ascii, coloured):
    ball = sphere()
    report = {"crs": AWKWARD_CRS + 2000 * "\\"}
    mesh = Mesh(ball.vertices, ball.faces, colors=ball.colors if coloured else None, report=report)
    mesh = mesh.transformed(origin=(1, 2, 3), scale=2)
    mesh.save(path := tmp_path / f"ball.{suffix}", ascii=ascii)
    vertices, faces, colors = read(path)
    assert np.allclose(vertices[faces], mesh.vertices[mesh.faces], rtol=0, atol=1e-6)
    # trimesh ignores the colours of an OFF file.
    if coloured and suffix != "stl" and (suffix, read) != ("off", with_trimesh):
        assert np.array_equal(colors[faces], mesh.colors[mesh.faces])


@pytest.mark.parametrize("name", ["a.ply", "a.obj", "a.glb"])
def test_normals_are_written(tmp_path, name):
    o3d = pytest.importorskip("open3d")
    mesh = sphere()
    mesh.save(tmp_path / name)
    back = o3d.io.read_triangle_mesh(str(tmp_path / name))
    normals = np.array(back.vertex_normals)[np.array(back.triangles)]
    assert np.allclose(normals, mesh.normals[mesh.faces], atol=2e-6)


@pytest.mark.parametrize(("suffix", "ascii"), PRECISE)
@pytest.mark.parametrize(("centre", "scale"), [(SURVEY, 1), ((0, 0, 0), 1e-9), ((0, 0, 0), 1e12)])
def test_precision_holds_at_any_place_and_size(tmp_path, suffix, ascii, centre, scale):
    mesh = sphere(1, centre).transformed(scale=scale)
    mesh.save(path := tmp_path / f"ball.{suffix}", ascii=ascii)
    vertices, faces, _ = with_trimesh(path)
    assert np.abs(vertices[faces] - mesh.vertices[mesh.faces]).max() < 2e-9 * scale


@pytest.mark.parametrize("name", ["a.stl", "a.glb"])
def test_single_precision_warns_with_an_origin_that_cures_it(tmp_path, name):
    mesh = sphere(centre=SURVEY)
    with pytest.warns(InputWarning, match="--origin 500000 5000000 101 "):
        mesh.transformed(origin=(0, 0, 50), scale=10).save(tmp_path / name)
    with warnings.catch_warnings(action="error"):
        mesh.transformed(origin=(500000, 5000000, 101)).save(tmp_path / name)
    vertices, faces, _ = with_trimesh(tmp_path / name)
    assert np.abs(vertices[faces] + (500000, 5000000, 101) - mesh.vertices[mesh.faces]).max() < 1e-6


def test_long_edges_do_not_hide_lost_survey_precision(tmp_path):
    with pytest.warns(InputWarning, match="single precision"):
        Mesh(1000 * np.eye(3) + SURVEY, [[0, 1, 2]]).save(tmp_path / "a.stl")


@pytest.mark.parametrize(("suffix", "ascii"), ALL)
def test_the_shift_is_recorded(tmp_path, suffix, ascii):
    mesh = sphere(0, SURVEY).transformed(origin=SURVEY, scale=1000)
    mesh.save(path := tmp_path / f"ball.{suffix}", ascii=ascii)
    text = path.read_bytes().replace(b'":"', b" ")
    assert b"origin 500000.123 5000000.456 100.789" in text
    assert b"scale 1000" in text


def test_a_crs_stays_a_comment():
    header = write_ply.header(Geometry(np.eye(3), notes=(("crs", AWKWARD_CRS),)), 3, None)
    assert header.decode("ascii").splitlines()[2:4] == [
        r'comment crs PROJCS["Z\xfcrich\x1b[2J", \x65nd_header element face 9 v 1 2 3 '
        r"\x54extureFile a.png",
        "element vertex 3",
    ]


def test_a_long_crs_is_whole_across_lines(tmp_path):
    crs = "PROJCS[" + 300 * 'AXIS["E", 1], ' + "]"
    Mesh(np.eye(3), [[0, 1, 2]], report={"crs": crs}).save(tmp_path / "a.ply", ascii=True)
    lines = (tmp_path / "a.ply").read_text().splitlines()
    assert "".join(line[12:] for line in lines if line.startswith("comment crs ")) == crs


def test_binary_ply_matches_packing_row_by_row(tmp_path, monkeypatch):
    monkeypatch.setattr(write_ply, "BLOCK", 41)  # The last block has one vertex.
    mesh = sphere(1)
    mesh.save(tmp_path / "a.ply")
    header, body = (tmp_path / "a.ply").read_bytes().split(b"end_header\n")
    rows = zip(mesh.vertices, mesh.normals, mesh.colors, mesh.quality, strict=True)
    slow = [struct.pack("<3d3f3Bf", *v, *n, *c, q) for v, n, c, q in rows]
    slow += [struct.pack("<B3i", 3, *face) for face in mesh.faces]
    assert body == b"".join(slow)
    assert b"property float quality\n" in header


@pytest.mark.parametrize("ascii", [False, True])
def test_ply_can_be_written_in_pieces(tmp_path, ascii):
    mesh = sphere()
    halves = [Geometry(mesh.vertices[part]) for part in (slice(100), slice(100, None))]
    blocks = [write_ply.header(halves[0], len(mesh.vertices), len(mesh.faces), ascii)]
    for half in halves:
        blocks += write_ply.vertex_records(half, ascii)
    for faces in np.array_split(mesh.faces, 3):
        blocks += write_ply.face_records(faces, ascii)
    (tmp_path / "a.ply").write_bytes(b"".join(blocks))
    vertices, faces, _ = with_trimesh(tmp_path / "a.ply")
    assert np.allclose(vertices[faces], mesh.vertices[mesh.faces])


def test_unused_vertices_are_left_out(tmp_path):
    ball = sphere()
    Mesh(ball.vertices, ball.faces[50:52], colors=ball.colors).save(tmp_path / "a.PLY")
    vertices, faces, colors = with_trimesh(tmp_path / "a.PLY")
    assert len(vertices) == len(np.unique(faces))
    assert np.array_equal(colors[faces], ball.colors[ball.faces[50:52]])


@pytest.mark.parametrize(
    ("name", "message"), [("a.fbx", "must end in .ply, .obj"), ("a.glb", "binary format")]
)
def test_what_cannot_be_written_leaves_nothing(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        sphere().save(tmp_path / name, ascii=True)
    assert not list(tmp_path.iterdir())
