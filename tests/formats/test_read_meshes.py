"""Meshes in OBJ, STL, GLB and OFF."""

import numpy as np
import pytest
import trimesh

from surfrecon import InputError, read_points
from surfrecon.formats.meshes import read_mesh

BOX = trimesh.creation.box((1, 2, 3))
COLORS = np.random.default_rng(5).integers(0, 256, (8, 3), np.uint8)
BOX.visual.vertex_colors = COLORS
SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 5000000.001\n"


@pytest.fixture
def save(tmp_path):
    def save(name, data):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return save


@pytest.mark.parametrize("kind", ["ply", "obj", "stl", "stl_ascii", "glb", "off"])
def test_a_box_comes_back_welded_and_a_cut_one_is_refused(save, kind):
    data = BOX.export(file_type=kind)
    path = save(f"BOX.{kind[:3].upper()}", data)
    mesh = read_mesh(path)
    assert len(mesh.vertices) == len(read_points(path)) == 8
    np.testing.assert_array_equal(mesh.vertices[mesh.faces], BOX.triangles)
    np.testing.assert_array_equal(mesh.colors, COLORS if kind in ("ply", "obj", "glb") else None)
    with pytest.raises(InputError, match=r"truncated|damaged"):
        read_mesh(save(path.name, data[:-40] if kind == "stl_ascii" else data.rstrip()[:-3]))


def test_obj_is_not_split_by_materials_or_normals(save):
    text = f"mtllib a.mtl\n{SQUARE}vn 0 0 1\nvn 0 1 0\nvt 0 0\nusemtl a\no a\nf 1/1/1 2/1/1 3/1/1\n"
    mesh = read_mesh(save("a.obj", text + "usemtl b\no b\nf 1//2 3//2 4//2\n"))
    assert sorted(mesh.faces.tolist()) == [[0, 1, 2], [0, 2, 3]]
    assert mesh.vertices.shape == (4, 3)
    assert mesh.vertices[3, 2] == 5000000.001


def test_obj_polygons_and_relative_indices(save):
    mesh = read_mesh(save("a.obj", SQUARE + "f -4 -3 -2 -1"))
    assert sorted(map(sorted, mesh.faces.tolist())) == [[0, 1, 2], [0, 2, 3]]


@pytest.mark.parametrize("face", ["1 2", "1 2 x", "1 2 3.5", "1 2-3 4", "1 2 -"])
def test_a_faulty_obj_face_is_named_by_its_line(save, face):
    with pytest.raises(InputError, match=f"the face on line {SQUARE.count(chr(10)) + 2} "):
        read_mesh(save("a.obj", f"{SQUARE}f 1 2 3 # sound\nf {face}\n"))


def test_off_keeps_its_colours(save):
    rows = "0 0 0 255 0 0 255\n1 0 0 0 9 0 255\n\n0 1 0 0 0 7 255\n"
    mesh = read_mesh(save("a.off", f"COFF\n# three\n3 1 0\n{rows}3 0 1 2\n# the end\n"))
    assert mesh.colors.tolist() == [[255, 0, 0], [0, 9, 0], [0, 0, 7]]


def test_off_has_polygons_that_may_carry_a_colour(save):
    corners = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
    mesh = read_mesh(save("a.off", f"OFF\n4 3 0\n{corners}4 0 1 2 3 9 9 9\n2 0 1\n3 3 2 1\n"))
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3], [3, 2, 1]]
    with pytest.raises(InputError, match="line 7 has too few"):
        read_mesh(save("a.off", f"OFF\n4 2 0\n{corners}4 0 1 2\n3 3 2 1\n"))


def test_the_parts_of_a_scene_are_placed(save):
    scene = trimesh.Scene()
    scene.add_geometry(BOX, transform=trimesh.transformations.translation_matrix([5e6, 0, 0]))
    scene.add_geometry(BOX, transform=np.diag([-1.0, 1, 1, 1]))
    mesh = read_mesh(save("a.glb", scene.export(file_type="glb")))
    assert mesh.vertices[:, 0].max() == 5e6 + 0.5
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).volume == pytest.approx(12)


@pytest.mark.parametrize(
    ("name", "text"), [("a.obj", SQUARE), ("a.xyz", "1 2 3"), ("a.off", "OFF\n1 0 0\n1 2 3\n")]
)
def test_a_file_without_faces_is_no_mesh(save, name, text):
    assert read_mesh(save(name, text)) is None
    assert len(read_points(save(name, text))) > 0


def test_obj_relative_indices_count_back_from_their_own_line(save):
    mesh = read_mesh(save("a.obj", f"{SQUARE}f -4 -3 -2\n" * 2))
    assert mesh.faces.tolist() == [[0, 1, 2], [4, 5, 6]]
    with pytest.raises(InputError, match="damaged"):
        read_mesh(save("a.obj", f"{SQUARE}f -5 -3 -2\n{SQUARE}"))
