from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from known_meshes import SURVEY, least_angles, sheet, sphere, together, torus

from surfrecon import InputError, InputWarning, Mesh, extract_mesh
from surfrecon._support.parallel import running
from surfrecon.mesh.distance import deviation
from surfrecon.mesh.repair import unsound_faces
from surfrecon.mesh.simplify import simplify_within


@pytest.mark.parametrize(("origin", "scale"), [((0, 0, 0), 1), (-SURVEY, 1), ((0, 0, 0), 1e-6)])
def test_a_sphere_stays_a_sphere_with_its_colours(origin, scale):
    fewer = sphere(4).transformed(origin=origin, scale=scale).simplified(600)
    unit = fewer.vertices / scale + origin
    assert 540 <= len(fewer.faces) <= 600
    assert fewer.topology == (True, 1, 0, 0)
    assert len(np.unique(fewer.faces)) == len(fewer.vertices)
    # Edges of 0.22 sag by 0.008, and the old vertices are 0.08 apart.
    assert np.abs(np.linalg.norm(unit, axis=1) - 1).max() < 0.015
    assert np.abs(fewer.colors / 127.5 - 1 - unit).max() < 0.06
    assert np.abs(2 * fewer.quality - 1 - unit[:, 2]).max() < 0.06


@pytest.mark.parametrize("target", [2000, 600, 300])
def test_thin_and_tiny_parts_are_neither_pinched_nor_lost(target):
    speck = sphere(1).transformed(scale=1e-3)
    mesh = together(torus(0.03, rings=400), speck, sphere(4, centre=(4, 0, 0)))
    fewer = mesh.simplified(target)
    assert len(fewer.faces) <= target
    assert fewer.topology == (True, 3, 0, 1)


@pytest.mark.parametrize("seed", range(6))
def test_ragged_sheets_keep_their_holes(seed):
    random = np.random.default_rng(seed)
    flat = sheet(30, without=[tuple(cell) for cell in 1 + 3 * random.integers(9, size=(8, 2))])
    mesh = Mesh(flat.vertices + random.normal(scale=0.004, size=flat.vertices.shape), flat.faces)
    fewer = mesh.simplified(150)
    assert len(fewer.faces) <= 150
    assert fewer.topology == mesh.topology


def test_a_flat_sheet_keeps_its_outline_and_does_not_fold():
    tilt = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    flat = sheet(60)
    fewer = Mesh(flat.vertices @ tilt, flat.faces).simplified(300)
    a, b, c = (fewer.vertices @ tilt.T)[fewer.faces.T]
    areas = np.cross(b - a, c - a)[:, 2] / 2
    assert len(areas) <= 300
    assert areas.min() > 0
    assert areas.sum() == pytest.approx(1, abs=1e-3)


def test_too_few_faces_for_the_topology_warns():
    with pytest.warns(InputWarning, match="instead of 4"):
        fewer = torus().simplified(4)
    assert fewer.topology == (True, 1, 0, 1)


def test_a_mesh_that_is_small_enough_is_unchanged():
    assert np.array_equal(sphere().simplified(10**6).faces, sphere().faces)


@pytest.mark.parametrize("faces", [0, -5, 0.5])
def test_bad_counts_are_refused(faces):
    with pytest.raises(InputError, match="whole number"):
        sphere().simplified(faces)


def test_threads_get_the_same_result():
    meshes = [sphere(), torus()] * 3
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda mesh: mesh.simplified(200), meshes))
    for mesh, result in zip(meshes, results, strict=True):
        assert np.array_equal(result.vertices, mesh.simplified(200).vertices)


def test_blocks_give_the_same_bytes_on_any_number_of_threads():
    mesh, results = sphere(6), []
    for threads in (1, 3):
        with running(threads):
            results.append(mesh.simplified(3000))
    assert np.array_equal(results[0].vertices, results[1].vertices)
    assert np.array_equal(results[0].faces, results[1].faces)
    # Chords of this size would cut off 0.4% of the volume.
    assert results[0].volume == pytest.approx(mesh.volume, rel=5e-4)
    assert least_angles(results[0]).min() > 5


def shell(wall):
    inner = sphere(4).transformed(scale=1 - wall)
    tilt = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    return together(sphere(4), Mesh(inner.vertices @ tilt, inner.faces[:, ::-1]))


def test_the_sides_of_a_thin_wall_do_not_cross():
    mesh = shell(0.01)
    fewer = simplify_within(
        mesh.vertices, mesh.faces, np.full(len(mesh.vertices), 0.1), strict=True
    )
    for result in (Mesh(*fewer[:2]), mesh.simplified(2500)):
        assert len(result.faces) < len(mesh.faces) / 3
        assert result.topology == mesh.topology
        assert not unsound_faces(result.vertices, result.faces).any()


def test_parts_that_overlap_already_still_reach_their_count():
    fewer = together(sphere(4), sphere(4, (1, 0.1, 0.2))).simplified(200)
    assert len(fewer.faces) <= 200


def test_edges_of_three_faces_are_left_alone():
    mesh = sphere()
    fin = [*mesh.faces[0, :2], len(mesh.vertices)]
    fewer = Mesh([*mesh.vertices, 2 * mesh.vertices[fin[0]]], [*mesh.faces, fin]).simplified(200)
    assert len(fewer.faces) <= 200
    assert fewer.topology.genus is None


@pytest.mark.parametrize("tolerance", [0.003, 0.03])
def test_no_vertex_strays_beyond_a_strict_tolerance(tolerance):
    mesh = sheet(80)
    x, y, _ = mesh.vertices.T
    heights = 0.1 * np.sin(6 * x) * y + 0.05 * (np.arange(len(x)) % 997 == 0)
    vertices = np.column_stack([x, y + 0.02 * np.sin(30 * x), heights])
    fewer = simplify_within(vertices, mesh.faces, np.full(len(x), tolerance), strict=True)
    assert np.abs(deviation(fewer.vertices, fewer.faces, vertices)).max() <= tolerance
    assert len(fewer.faces) < len(mesh.faces) / 8


def test_halves_with_a_locked_seam_weld_into_a_closed_mesh():
    mesh, halves = sphere(4), []
    upper, places = mesh.vertices[mesh.faces, 2].mean(axis=1) > 0.1, mesh.vertices.copy()
    seam = np.isin(np.arange(len(places)), np.intersect1d(mesh.faces[upper], mesh.faces[~upper]))
    for faces in (mesh.faces[upper], mesh.faces[~upper]):
        half = simplify_within(
            mesh.vertices, faces, np.full(len(places), 0.02), strict=False, locked=seam
        )
        places[half.sources] = half.vertices
        halves.append(half.sources[half.faces])
    assert np.array_equal(places[seam], mesh.vertices[seam])
    welded = Mesh(places, np.concatenate(halves))
    assert len(welded.faces) < len(mesh.faces) / 4
    assert (*welded.topology, welded.topology.crossings) == (True, 1, 0, 0, 0)


@pytest.mark.parametrize("seed", range(8))
def test_tangles_keep_their_topology_through_much_undoing(seed):
    random = np.random.default_rng(seed)
    waves, phases = random.normal(0, 4, (3, 12)), random.uniform(0, 7, 12)
    mesh = extract_mesh(
        lambda places: np.abs(np.sin(places @ waves + phases).sum(axis=1)) - 0.7,
        bounds=[[0] * 3, [1] * 3],
        voxel_size=0.05,
    )
    faces = mesh.faces[random.random(len(mesh.faces)) > 0.01 * (seed % 2)]
    loose = np.full(len(mesh.vertices), 0.1)
    fewer = Mesh(*simplify_within(mesh.vertices, faces, loose, strict=False)[:2])
    assert fewer.topology == Mesh(mesh.vertices, faces).topology
    assert not unsound_faces(fewer.vertices, fewer.faces).any()
    assert len(fewer.faces) < len(faces) / 2
