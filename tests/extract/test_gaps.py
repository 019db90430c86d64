"""Gaps in known shapes. The mesh stands for θ, and samples cover only a part of it."""

from functools import cache

import numpy as np
import pytest
import shapes
import trimesh

from surfrecon import Mesh, extract_mesh
from surfrecon.extract.gaps import span_gaps
from surfrecon.mesh.repair import unsound_faces
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.surface.blend import Closest

SPACING = 0.04


def ball(places):
    return np.linalg.norm(places, axis=1) - 1


@cache
def sampled(function):
    mesh = extract_mesh(function, bounds=[[-1.513] * 3, [1.5] * 3], voxel_size=SPACING)
    surface = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    points, faces = trimesh.sample.sample_surface(surface, int(surface.area / SPACING**2), seed=0)
    return mesh, points, surface.face_normals[faces]


def spanned(function, seen, locked=None):
    """The function's mesh before and after, with samples where `seen` is true."""
    mesh, points, normals = sampled(function)
    tree, normals = build_tree(points[seen(points)]), normals[seen(points)]
    rows, gaps = nearest(tree, mesh.vertices, 1)
    areas = np.full(len(gaps), SPACING**2)
    closest = Closest(
        gaps, tree.points[rows[:, 0]], normals[tree.order[rows[:, 0]]], areas, 0 * gaps, gaps >= 0
    )
    vertices = span_gaps(mesh.vertices, mesh.faces, closest, locked and locked(mesh.vertices))
    assert not unsound_faces(vertices, mesh.faces).any()
    return mesh, Mesh(vertices, mesh.faces)


@pytest.mark.parametrize("level", [0.7, 0.0, -0.5])
def test_a_bowl_gets_a_flat_lid_at_its_rim(level):
    bowl = spanned(ball, lambda points: points[:, 2] < level)[1]
    assert bowl.vertices[:, 2].max() < level + SPACING
    volume, lid = np.pi * (1 + level) ** 2 * (2 - level) / 3, np.pi * (1 - level**2)
    assert bowl.volume == pytest.approx(volume, abs=lid * SPACING / 3)


def test_small_holes_keep_their_curvature_and_larger_ones_flatten_by_degrees():
    depths = np.array([0.02, 0.06, 0.07, 0.08, 0.12])
    tops = [spanned(ball, lambda p, d=d: p[:, 2] < 1 - d)[1].vertices[:, 2].max() for d in depths]
    shares = (1 - np.array(tops)) / depths
    assert shares[0] < 0.05
    assert shares[-1] > 0.9
    assert np.count_nonzero((shares > 0.1) & (shares < 0.9)) >= 2


def test_a_missing_length_of_pipe_is_not_pinched():
    def ring(places):
        return shapes.torus_distance(places, 0.3)

    after = spanned(ring, lambda points: (points[:, 0] < 0) | (np.abs(points[:, 1]) > 0.3))[1]
    assert np.abs(ring(after.vertices)).max() < SPACING / 2


def test_a_film_does_not_pass_through_what_stands_in_its_way():
    def hollow(places):
        return np.maximum(ball(places), -ball(places / 0.5))

    before, after = spanned(hollow, lambda points: (points[:, 2] < 0.2) | (ball(points) < -0.4))
    assert after.volume < before.volume


def test_locked_vertices_stay():
    def seam(places):
        return (np.abs(places[:, 0]) < SPACING / 2) & (places[:, 2] < 0.2)

    before, after = spanned(ball, lambda points: points[:, 2] < 0, seam)
    assert np.array_equal(*(mesh.vertices[seam(before.vertices)] for mesh in (before, after)))
    assert after.volume < before.volume
