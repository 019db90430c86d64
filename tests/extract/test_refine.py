"""Refining marched meshes of known functions, with made-up samples."""

import numpy as np
import pytest
import shapes
from known_meshes import least_angles

from surfrecon import Mesh, extract_mesh
from surfrecon.extract.refine import refine
from surfrecon.mesh.repair import unsound_faces
from surfrecon.surface.blend import Closest

SPACING = 0.04


def ball(places):
    return np.linalg.norm(places, axis=1) - 1


def marched(function):
    return extract_mesh(function, bounds=[[-1.513] * 3, [1.5] * 3], voxel_size=SPACING)


def refined(function, noise=0.0, paint=None, **options):
    mesh = marched(function)
    ones = np.ones(len(mesh.vertices))
    closest = Closest(
        0 * ones, mesh.vertices, mesh.normals, SPACING**2 * ones, noise**2 * ones, ones > 0
    )
    colors = paint and paint(mesh.vertices)
    sides = SPACING * ones
    result = refine(function, mesh.vertices, mesh.faces, closest, sides, colors=colors, **options)
    assert not unsound_faces(result.vertices, result.faces).any()
    assert Mesh(*result[:2]).topology == mesh.topology
    return Mesh(*result[:2])


def places_on(mesh):
    shares = np.random.default_rng(0).dirichlet(np.ones(3), (len(mesh.faces), 20))
    return np.concatenate([mesh.vertices, *(shares @ mesh.vertices[mesh.faces])])


def test_an_even_mesh_regains_most_of_the_volume_that_its_chords_cut_off():
    before, after = marched(ball), refined(ball, even=True)
    assert np.array_equal(after.faces, before.faces)
    assert abs(after.volume - 4 * np.pi / 3) < (4 * np.pi / 3 - before.volume) / 4


def test_noisier_samples_give_fewer_faces_of_good_shape():
    meshes = [refined(ball, noise) for noise in (0, 0.004, 0.016)]
    counts = [len(mesh.faces) for mesh in (marched(ball), *meshes)]
    assert all(np.array(counts[1:]) < 0.7 * np.array(counts[:-1]))
    for mesh in meshes:
        assert (least_angles(mesh) < 5).mean() < 0.01
        assert mesh.volume == pytest.approx(4 * np.pi / 3, rel=1e-3)


@pytest.mark.parametrize(("tolerance", "most"), [(0.01, 2000), (0.002, 10_000)])
def test_a_tolerance_holds_all_over_the_faces(tolerance, most):
    def ring(places):
        return shapes.torus_distance(places, 0.35)

    mesh = refined(ring, tolerance=tolerance)
    assert np.abs(ring(places_on(mesh))).max() < 1.05 * tolerance
    assert len(mesh.faces) < most


def rounded_cube(places):
    """Its edges have a radius of a quarter of a cell."""
    outside = np.abs(places) - 0.2
    inside = outside.max(axis=1).clip(max=0)
    return np.linalg.norm(outside.clip(0), axis=1) + inside - SPACING / 4


@pytest.mark.parametrize("share", [0.05, 0.01])
def test_a_tolerance_holds_where_the_cells_are_too_coarse(share):
    assert np.abs(rounded_cube(places_on(marched(rounded_cube)))).max() > 0.15 * SPACING
    mesh = refined(rounded_cube, tolerance=share * SPACING)
    assert np.abs(rounded_cube(places_on(mesh))).max() < 1.05 * share * SPACING
    assert len(mesh.faces) < 400 / share


def test_a_tolerance_holds_where_the_function_rises_slowly():
    mesh = refined(lambda places: rounded_cube(places) / 7, tolerance=SPACING / 50)
    assert np.abs(rounded_cube(places_on(mesh))).max() < 1.05 * SPACING / 50


def test_subdividing_leaves_locked_and_exempt_vertices_alone():
    before = marched(rounded_cube).vertices
    locked, exempt = before[:, 2] > 0.1, before[:, 2] < -0.1
    after = refined(rounded_cube, tolerance=SPACING / 20, locked=locked, exempt=exempt).vertices
    assert {*map(tuple, after[after[:, 2] > 0.15])} == {*map(tuple, before[before[:, 2] > 0.15])}
    assert np.sum(after[:, 2] < -0.15) < np.sum(before[:, 2] < -0.15)


def test_faces_stay_small_where_the_colour_changes():
    def band(places):
        return np.repeat(255 * (np.abs(places[:, 2:]) < 0.3), 3, axis=1).astype(np.uint8)

    mesh = refined(ball, 0.02, band)
    heights = np.abs(mesh.vertices[mesh.faces, 2])
    across = (heights.min(axis=1) < 0.3) & (heights.max(axis=1) > 0.3)
    assert np.ptp(heights[across], axis=1).max() < 3 * SPACING
    assert len(mesh.faces) < len(marched(ball).faces) / 4
