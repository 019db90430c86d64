from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from known_meshes import SURVEY, sheet, sphere, together, torus

from surfrecon import InputError, InputWarning, Mesh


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
