"""A scan with no inside becomes one sheet that ends where its points end."""

import numpy as np
import pytest
import shapes
from scipy.spatial import KDTree
from shapes import BALL, sheet, solid

from surfrecon import extract_mesh, fit_surface, reconstruct
from surfrecon.mesh.halfedges import link, rim_edges

SPACING = shapes.spacing(4, 2000)


@pytest.fixture(scope="module")
def pond():
    """Flat land around a gap 0.6 across."""
    points = shapes.square(2000)
    return fit_surface(points[np.linalg.norm(points, axis=1) > 0.3])


@pytest.mark.parametrize("seed", range(4))
def test_terrain_is_one_sheet_without_pinholes_or_skirt(seed):
    mesh = reconstruct(shapes.terrain(seed=seed))
    assert mesh.report["surface"] == "open"
    assert mesh.topology == sheet()
    assert mesh.volume is None
    assert (mesh.normals[:, 2] > 0).all()
    assert np.abs(mesh.vertices[:, :2]).max() < 1 + 2 * SPACING
    # The worst place is the rim, which is extrapolated for a spacing.
    assert np.abs(mesh.vertices[:, 2] - shapes.hills(mesh.vertices)).max() < SPACING / 3


@pytest.mark.parametrize("share", [0.2, 0.6])
def test_a_noisy_plane_is_one_layer(share):
    mesh = reconstruct(shapes.square(2000, noise=share * SPACING))
    assert mesh.topology == sheet()
    assert shapes.area(mesh) == pytest.approx(4, abs=8 * 2 * SPACING)  # the rim, two spacings wide
    assert shapes.rms(mesh.vertices[:, 2]) < share * SPACING / 2


def raggedness(mesh):
    """The length of the rim over that of a disc of the same area."""
    tails, heads = mesh.vertices[np.array(rim_edges(link(mesh.faces, len(mesh.vertices))))]
    return np.linalg.norm(tails - heads, axis=1).sum() / np.sqrt(4 * np.pi * shapes.area(mesh))


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_sheet_that_fades_out_has_a_smooth_rim(seed):
    points = np.random.default_rng(seed).normal(0, [0.4, 0.4, 0.04], (6000, 3))
    assert raggedness(extract_mesh(fit_surface(points))) < 1.25


@pytest.mark.parametrize("seed", range(4))
def test_simplifying_cuts_no_slits_into_a_rim(seed):
    points = shapes.square(6000, seed=seed)
    points = points[np.linalg.norm(points, axis=1) < 1]
    points += np.random.default_rng(seed).normal(0, 0.04, points.shape)
    assert raggedness(reconstruct(points)) < 1.03


def test_a_dome_gets_no_bubble():
    mesh = reconstruct(shapes.dome())
    assert mesh.topology == sheet()
    assert mesh.vertices[:, 2].min() > -2 * shapes.spacing(2 * np.pi, 1500)


def test_a_tube_is_open_at_both_ends():
    turn, height, _ = shapes.square(2000).T
    mesh = reconstruct(np.column_stack([np.cos(np.pi * turn), np.sin(np.pi * turn), height]))
    assert mesh.topology == sheet(holes=2)
    assert (np.sum(mesh.normals[:, :2] * mesh.vertices[:, :2], axis=1) > 0).all()


@pytest.mark.filterwarnings("ignore:.* has no point near it")
def test_a_dome_can_be_closed():
    mesh = reconstruct(shapes.dome(), surface="closed", voxel_size=0.06)
    assert mesh.report["surface"] == "closed"
    assert mesh.topology == solid()
    assert 0.9 * BALL / 2 < mesh.volume < BALL  # from a flat lid to the whole ball


def test_a_solid_can_be_left_open():
    mesh = reconstruct(shapes.holed_sphere(), surface="open")
    assert mesh.topology == sheet()
    assert mesh.vertices[:, 2].max() < 0.85 + shapes.spacing(4 * np.pi, 2000)


def test_an_object_on_the_ground_keeps_both():
    mesh = reconstruct(np.vstack([shapes.square(2000), 0.4 * shapes.sphere(1000) + [0, 0, 0.6]]))
    assert mesh.topology == sheet(parts=2)


def test_the_rim_lies_beyond_every_point():
    points = np.mgrid[-1:1:150j, -1:1:150j, 0:1].reshape(3, -1).T
    theta = fit_surface(points + np.random.default_rng(0).normal(0, 1e-3, points.shape))
    mesh = extract_mesh(theta, voxel_size=1.5 * np.sqrt(np.median(theta._samples.areas)))
    assert 4 < shapes.area(mesh) < 4.5


def test_a_small_sheet_that_is_far_sparser_than_the_rest_is_whole():
    mesh = reconstruct(np.vstack([shapes.square(8000) / 4, shapes.square(200) - [0, -4, 0]]))
    assert mesh.topology == sheet(parts=2, holes=2)


@pytest.mark.parametrize(("count", "warned"), [(4, False), (16, True)])
@pytest.mark.filterwarnings("ignore::surfrecon.InputWarning")
def test_a_mesh_in_shreds_draws_a_warning(count, warned):
    scraps = [shapes.square(120, seed=n) / 4 - [n % 4, n // 4, 2] for n in range(count)]
    mesh = reconstruct(np.vstack([shapes.square(2000), *scraps]))
    assert mesh.topology.parts == count + 1
    assert [f"in {count} scraps" in line for line in mesh.report["warnings"]] == [True] * warned


@pytest.mark.filterwarnings("ignore:.* has no point near it")
@pytest.mark.parametrize("trim", [0.03, 0.1, 0.3])
def test_trim_sets_how_far_the_sheet_reaches(trim):
    points = shapes.square(2000)
    mesh = reconstruct(points, trim=trim)
    assert mesh.topology == sheet()
    beyond = mesh.vertices[np.abs(mesh.vertices[:, :2]).max(axis=1) > 1]
    # Smoothing the rim moves it by less than half the spacing of the samples, which are means.
    spacing = np.sqrt(np.median(fit_surface(points)._samples.areas))
    assert KDTree(points).query(beyond)[0].max() == pytest.approx(trim, abs=spacing / 2)


@pytest.mark.parametrize("trim", [0, SPACING / 4])
def test_a_tight_trim_keeps_the_inside_of_the_sheet(trim):
    mesh = reconstruct(shapes.square(2000), trim=trim)
    assert mesh.topology == sheet()
    assert shapes.area(mesh) > (2 - 4 * SPACING) ** 2


@pytest.mark.parametrize(("size", "holes"), [(None, 2), (0.45, 2), (0.8, 1), (3.0, 1)])
def test_fill_holes_closes_the_gaps_up_to_its_size(pond, size, holes):
    mesh = extract_mesh(pond, fill_holes=size)
    assert mesh.topology == sheet(holes=holes)
    assert np.abs(mesh.vertices[:, :2]).max() < 1 + 2 * SPACING
    assert np.abs(mesh.vertices[:, 2]).max() < SPACING / 100


def test_keep_largest_keeps_one_sheet():
    points = np.vstack([shapes.square(), shapes.square(300) / 2 + [3, 0, 0]])
    mesh = reconstruct(points, keep_largest=True)
    assert mesh.topology == sheet()
    assert mesh.vertices[:, 0].max() < 1.5


@pytest.mark.filterwarnings("ignore:.* has no point near it")
def test_bounds_cap_a_solid():
    bounds = [[-2, -2, 0], [2, 2, 2]]
    mesh = extract_mesh(fit_surface(shapes.sphere()), bounds=bounds, voxel_size=0.04)
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(BALL / 2, abs=np.pi * 0.04)  # the cap lies within a voxel


def test_bounds_cut_a_sheet_without_a_skirt(pond):
    mesh = extract_mesh(pond, bounds=[[0.4, -0.5, -0.51], [0.9, 0.5, 0.5]], voxel_size=0.02)
    assert mesh.topology == sheet()
    assert np.abs(mesh.vertices[:, 2]).max() < SPACING / 10
