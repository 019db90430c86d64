import json
import pickle

import numpy as np
import pytest
from known_meshes import SURVEY, sheet, sphere, torus

from surfrecon import InputError, Mesh


def test_normals_are_the_mean_of_the_faces_by_area():
    mesh = torus()
    a, b, c = mesh.vertices[mesh.faces.T]
    sums = np.zeros_like(mesh.vertices)
    np.add.at(sums, mesh.faces, np.cross(b - a, c - a)[:, None])
    assert np.allclose(mesh.normals, sums / np.linalg.norm(sums, axis=1, keepdims=True))


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (SURVEY, 1), (0, 1e-8), (0, 1e8)])
def test_volume_and_normals_hold_at_any_place_and_size(shift, scale):
    ring = torus()
    moved = Mesh(ring.vertices * scale + shift, ring.faces)
    # Coordinates near 5e6 are rounded to 1e-9.
    assert moved.volume / scale**3 == pytest.approx(ring.to_trimesh().volume, rel=1e-7)
    assert np.allclose(moved.normals, ring.normals, atol=1e-6)


def test_volume_tells_inward_faces_and_open_sheets():
    ball = sphere()
    assert Mesh(ball.vertices, ball.faces[:, ::-1]).volume == pytest.approx(-ball.volume)
    assert sheet().volume is None


def test_report_adds_the_meshs_own_facts_and_keeps_them_right():
    ring = torus()
    mesh = Mesh(ring.vertices, ring.faces, report={"noise": 0.1, "faces": -1})
    counts = {"vertices": 1024, "faces": 2048, "parts": 1, "holes": 0, "genus": 1}
    expected = {"noise": 0.1, **counts, "closed": True, "volume": ring.volume}
    assert json.loads(json.dumps(mesh.report)) == expected
    mesh.report["operator"] = "me"
    later = mesh.simplified(500).transformed(scale=10)
    assert later.report["faces"] == len(later.faces) <= 500
    assert later.report["volume"] == pytest.approx(later.to_trimesh().volume)
    assert (later.report["noise"], later.report["operator"]) == (0.1, "me")


def test_repeated_transforms_record_the_way_back():
    mesh = sphere(centre=SURVEY)
    moved = mesh.transformed(origin=(5e5, 5e6, 0), scale=1000).transformed(
        origin=(1, 2, 3), scale=2
    )
    back = moved.vertices / moved.report["scale"] + moved.report["origin"]
    assert np.abs(back - mesh.vertices).max() < 1e-8
    assert np.array_equal(moved.colors, mesh.colors)


@pytest.mark.parametrize(
    "options", [{"scale": 0}, {"scale": -1}, {"scale": np.nan}, {"origin": (0, np.inf, 0)}]
)
def test_bad_transforms_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        sphere().transformed(**options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vertices": np.eye(2)}, r"vertices must have shape \(n, 3\)"),
        ({"vertices": np.full((3, 3), np.nan)}, "vertices must be finite"),
        ({"faces": [[0, 1, 3]]}, "faces must lie in 0..2"),
        ({"faces": [[0, 1, -1]]}, "faces must lie in 0..2"),
        ({"faces": [[0, 1, 2**32 + 2]]}, "faces must lie in 0..2"),
        ({"faces": [[0.0, 1.0, 2.0]]}, "faces must be integers"),
        ({"colors": np.eye(3)}, "colors must be integers"),
        ({"colors": [[0, 0, 0]]}, r"colors must have shape \(3, 3\)"),
        ({"quality": [0, 1, 2]}, "quality must lie in 0..1"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Mesh(**{"vertices": np.eye(3), "faces": [[0, 1, 2]]} | change)


def test_pickles():
    mesh = sphere()
    assert pickle.loads(pickle.dumps(mesh)).report == mesh.report
    del mesh.fields, mesh.texture  # as in the first release
    assert pickle.loads(pickle.dumps(mesh)).transformed(scale=2).fields == {}


def test_to_trimesh_is_a_full_copy():
    mesh = sphere()
    other = mesh.to_trimesh()
    assert np.array_equal(other.triangles, mesh.vertices[mesh.faces])
    assert np.array_equal(other.vertex_normals, mesh.normals)
    assert np.array_equal(other.visual.vertex_colors[:, :3], mesh.colors)
    assert np.array_equal(other.vertex_attributes["quality"], mesh.quality)
    other.vertices += 1
    other.visual.vertex_colors[:] = 0
    assert np.array_equal(mesh.vertices, sphere().vertices)
    assert np.array_equal(mesh.colors, sphere().colors)


def test_to_open3d():
    pytest.importorskip("open3d")
    mesh = sphere(centre=SURVEY)
    other = mesh.to_open3d()
    assert np.array_equal(other.vertices, mesh.vertices)
    assert np.array_equal(other.triangles, mesh.faces)
    assert np.array_equal(other.vertex_normals, mesh.normals)
    assert np.allclose(other.vertex_colors, mesh.colors / 255)
