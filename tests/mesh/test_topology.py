from collections import Counter

import numpy as np
import pytest
from known_meshes import sheet, sphere, together, torus
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from surfrecon.mesh.halfedges import rim_vertices
from surfrecon.mesh.topology import drop_unused, topology


def groups(edges, count):
    """How many connected groups the edges' vertices make, and how many vertices they have."""
    edges = np.array(edges, int).reshape(-1, 2)
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(count, count))
    used = np.unique(edges)
    return len(set(connected_components(graph, directed=False)[1][used])), len(used)


def slow_topology(faces, count):
    directed = Counter((f[i], f[(i + 1) % 3]) for f in faces.tolist() for i in range(3))
    faulty = any(uses > 1 or a == b for (a, b), uses in directed.items())
    rim = [(a, b) for (a, b), uses in directed.items() if uses == 1 and (b, a) not in directed]
    rims, on_rims = groups(rim, count)
    closed = bool(directed) and not faulty and not rim
    return closed, groups(list(directed), count)[0], len(rim) - on_rims + rims, faulty


@pytest.mark.parametrize(
    ("mesh", "expected"),
    [
        (sphere(), (True, 1, 0, 0)),
        (torus(), (True, 1, 0, 1)),
        (together(torus(), sphere(), torus()), (True, 3, 0, 2)),
        (sheet(), (False, 1, 1, 0)),
        (sheet(without=[(3, 3), (9, 9)]), (False, 1, 3, 0)),
        (sheet(without=[(3, 3), (4, 4)]), (False, 1, 3, 0)),
        (together(sheet(), torus()), (False, 2, 1, 1)),
    ],
)
def test_known_shapes(mesh, expected):
    assert topology(mesh.faces, len(mesh.vertices)) == expected


def test_a_punctured_torus_keeps_its_handle():
    ring = torus()
    assert topology(ring.faces[1:], len(ring.vertices)) == (False, 1, 1, 1)


def test_no_faces_is_not_closed():
    assert topology(np.empty((0, 3), int), 5) == (False, 0, 0, 0)


@pytest.mark.parametrize("seed", range(12))
def test_damaged_meshes_match_the_slow_count(seed):
    random = np.random.default_rng(seed)
    mesh = together(sphere(2), torus())
    count = len(mesh.vertices) + 10
    faces = random.permutation(count)[mesh.faces]
    faces = faces[random.uniform(size=len(faces)) < (1, 0.95, 0.4)[seed % 3]]
    if seed % 4 == 1:
        faces[0] = faces[0, ::-1]
    if seed % 4 == 2:
        faces = np.vstack([faces, faces[:1]])
    if seed % 4 == 3:
        faces[0, 1] = faces[0, 0]
    found = topology(faces, count)
    assert (*found[:3], found.genus is None) == slow_topology(faces, count)


def test_drop_unused_keeps_the_triangles():
    mesh = sphere()
    faces, kept = drop_unused(mesh.faces[::7], len(mesh.vertices))
    assert faces.dtype == np.int32
    assert np.array_equal(kept, np.unique(mesh.faces[::7]))
    assert np.array_equal(kept[faces], mesh.faces[::7])


@pytest.mark.parametrize("share", [0, 0.05, 0.5])
def test_rim_vertices_are_the_ends_of_the_edges_with_one_face(share):
    ring = torus()
    faces = ring.faces[np.random.default_rng(0).random(len(ring.faces)) >= share]
    uses = Counter(frozenset((f[i - 1], f[i])) for f in faces.tolist() for i in range(3))
    ends = {vertex for edge, count in uses.items() if count == 1 for vertex in edge}
    assert set(np.flatnonzero(rim_vertices(faces, len(ring.vertices)))) == ends
