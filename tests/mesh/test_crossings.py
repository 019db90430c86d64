import pickle
from itertools import combinations

import numpy as np
import pytest
import trimesh
from known_meshes import SURVEY, sheet, sphere, together, torus

from surfrecon import Mesh
from surfrecon.mesh.crossings import count_crossings, crossing_faces


def slow_pairs(vertices, faces):
    """Solve for where each edge's line meets each face's plane."""
    pairs = np.array(list(combinations(range(len(faces)), 2)))
    crossed = np.zeros(len(pairs), bool)
    for one, other in (faces[pairs.T], faces[pairs.T[::-1]]):
        for edge in (one[:, :2], one[:, 1:], one[:, ::2]):
            apart = ~(edge[:, :, None] == other[:, None]).any(axis=(1, 2))
            (p, q), (a, b, c) = vertices[edge[apart].T], vertices[other[apart].T]
            sides = np.stack([b - a, c - a, p - q], axis=-1)
            u, v, t = np.linalg.solve(sides, (p - a)[..., None])[..., 0].T
            crossed[apart] |= (u > 0) & (v > 0) & (u + v < 1) & (t > 0) & (t < 1)
    return pairs[crossed]


@pytest.mark.parametrize("noise", [0.05, 0.15, 0.6])
def test_crumpled_meshes_match_the_slow_count(noise):
    mesh, random = together(sphere(2), sphere(1, (1, 0, 0))), np.random.default_rng(0)
    vertices = mesh.vertices + random.normal(0, noise, mesh.vertices.shape)
    pairs = slow_pairs(vertices, mesh.faces)
    for moved in (vertices, 1e-8 * vertices, 1e8 * vertices, vertices + SURVEY):
        assert count_crossings(moved, mesh.faces) == len(pairs) > 0
    assert np.array_equal(np.flatnonzero(crossing_faces(vertices, mesh.faces)), np.unique(pairs))
    suspects = np.arange(len(mesh.faces)) % 9 == 0
    found = crossing_faces(vertices, mesh.faces, suspects)
    assert set(pairs[suspects[pairs].any(axis=1)].flat) <= set(found.nonzero()[0]) <= {*pairs.flat}


def test_sound_meshes_have_none_even_unwelded_or_flat():
    tilt = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    for mesh in (sphere(), torus(), sheet(), Mesh(sheet().vertices @ tilt, sheet().faces)):
        assert count_crossings(mesh.vertices, mesh.faces) == 0
        loose = mesh.vertices[mesh.faces.ravel()]
        assert count_crossings(loose, np.arange(len(loose)).reshape(-1, 3)) == 0
    assert count_crossings(np.empty((0, 3)), np.empty((0, 3), int)) == 0


@pytest.mark.parametrize(("shift", "cross"), [((0.5, 0.5, 0.5), True), ((1, 0.25, 0), False)])
def test_cubes_cross_if_they_overlap_and_not_if_they_touch(shift, cross):
    cube = trimesh.creation.box()
    both = together(Mesh(cube.vertices, cube.faces), Mesh(cube.vertices + shift, cube.faces))
    assert (count_crossings(both.vertices, both.faces) > 0) == cross


def test_topology_counts_them_and_stays_a_tuple_of_four():
    mesh = together(sphere(2), sphere(2, (1, 0.1, 0.2)))
    found = pickle.loads(pickle.dumps(mesh.topology))
    assert found == (True, 2, 0, 0)
    assert repr(found) == "Topology(closed=True, parts=2, holes=0, genus=0)"
    assert found.crossings == count_crossings(mesh.vertices, mesh.faces) > 0
