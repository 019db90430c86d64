import numpy as np
import pytest
from known_meshes import SURVEY, sheet, together, torus
from trimesh.triangles import closest_point

from surfrecon.mesh.distance import deviation, summarise


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (SURVEY, 1), (0, 1e-8)])
def test_distances_match_a_search_of_every_triangle(shift, scale):
    mesh = together(torus(), sheet(1).transformed(origin=(0.5, 0.5, 0.2), scale=5))
    points = np.random.default_rng(0).normal(scale=1.5, size=(60, 3))
    points[:20] *= 100  # from afar, the discs do most of the ruling out
    triangles = mesh.vertices[mesh.faces]
    slow = [
        np.linalg.norm(closest_point(triangles, np.tile(p, (len(triangles), 1))) - p, axis=1).min()
        for p in points
    ]
    found = deviation(mesh.vertices * scale + shift, mesh.faces, points * scale + shift)
    assert np.allclose(np.abs(found) / scale, slow, rtol=1e-9, atol=1e-8)


def test_the_sign_is_right_around_sharp_edges():
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0.2]])
    faces = np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
    points = np.random.default_rng(0).uniform(-0.3, 1.3, (3000, 3)) * [1, 1, 0.5]
    inside = (points > 0).all(axis=1) & (points @ [1, 1, 5] < 1)
    assert inside.sum() > 20
    assert np.array_equal(deviation(vertices, faces, points) < 0, inside)


def test_a_face_without_area_counts_as_its_edges():
    vertices = np.array([[0.0, 0, 0], [2, 0, 0]])
    points = np.array([[1.0, 3, 4], [5, 0, 0]])
    assert deviation(vertices, np.array([[0, 1, 1]]), points) == pytest.approx([5, 3])


def test_summary():
    expected = {"mean": 3, "rms": (35 / 3) ** 0.5, "median": 3, "p95": 4.8, "max": 5, "bias": -1}
    assert summarise(np.array([-5.0, -1, 3])) == pytest.approx(expected)
