import numpy as np
from known_meshes import sheet, sphere, together

from surfrecon.mesh.crossings import count_crossings
from surfrecon.mesh.repair import moved_safely, unsound_faces, untangled


def test_faults_that_only_single_precision_shows_are_found():
    lower = [[0, 0, 100 + 3e-6], [1, 0, 100 + 3e-6], [0, 1, 100 + 5e-6]]
    upper = [[0.1, 0.3, 100 + 3.7e-6], [0.2, 0.2, 101], [0.3, 0.1, 101]]
    needle = [[5, 5, 100], [5, 5, 100 + 3e-6], [5, 5.1, 100]]
    vertices, faces = np.array([*lower, *upper, *needle]), np.arange(9).reshape(3, 3)
    assert count_crossings(vertices, faces) == 0
    assert unsound_faces(vertices, faces).all()
    assert not unsound_faces(vertices - [0, 0, 100], faces).any()


def test_a_move_stops_short_only_where_it_would_cross():
    mesh = together(sphere(), sphere(centre=(2.1, 0, 0)))
    locked = mesh.vertices[:, 2] > 0.9
    wanted = mesh.vertices + 0.1 * mesh.normals
    moved = moved_safely(mesh.vertices, mesh.faces, wanted, locked)
    assert count_crossings(wanted, mesh.faces) > 0 == count_crossings(moved, mesh.faces)
    assert np.array_equal(moved[locked], mesh.vertices[locked])
    far = (np.abs(mesh.vertices[:, 0] - 1.05) > 1) & ~locked
    assert np.allclose(moved[far], wanted[far])


def test_a_crumpled_patch_is_untangled_and_the_rest_stays():
    mesh = sheet(40)
    distances = np.linalg.norm(mesh.vertices - [0.5, 0.5, 0], axis=1)
    noise = np.random.default_rng(0).normal(0, 0.03, mesh.vertices.shape)
    crumpled = mesh.vertices + noise * (distances < 0.1)[:, None]
    mended = untangled(crumpled, mesh.faces)
    assert count_crossings(crumpled, mesh.faces) > 0 == count_crossings(mended, mesh.faces)
    assert np.array_equal(mended[distances > 0.25], crumpled[distances > 0.25])
