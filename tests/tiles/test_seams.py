"""A mesh from tiles is the mesh from memory, and its seams do not show."""

import numpy as np
import pytest
import shapes
from known_meshes import SURVEY

import surfrecon

COUNT = 20_000


def test_a_solid_is_closed_and_as_accurate_as_in_memory(scan, tiled):
    points = np.vstack([shapes.sphere(COUNT, noise=0.002), [[1e6, 0, 0], [0, -50, 3]]])
    colors = np.round(127.5 * (1 + points.clip(-1, 1))).astype(np.uint8)
    path = scan(
        np.vstack([points + SURVEY, [[np.nan, 0, 0]]]), colors=colors[[*range(COUNT + 2), 0]]
    )
    whole = surfrecon.reconstruct(path)
    mesh, report, rows = tiled(path)
    assert mesh.topology == shapes.solid()
    errors = [shapes.off_sphere(m.vertices - SURVEY).mean() for m in (mesh, whole)]
    assert errors[0] < 1.05 * errors[1]
    assert report.keys() - whole.report.keys() == {"tiles"}
    for name in ("points_read", "points_used", "dropped", "outliers", "normals", "surface"):
        assert report[name] == whole.report[name]
    for name in ("spacing", "noise", "volume"):
        assert report[name] == pytest.approx(whole.report[name], rel=0.05)
    assert len(mesh.faces) < 2 * len(whole.faces)  # the seams of such small tiles are not lean
    normals = np.column_stack([rows["nx"], rows["ny"], rows["nz"]])
    np.testing.assert_allclose(normals, mesh.normals, atol=1e-6)  # single precision
    # The nearest point is within 0.06, which is 8 levels of colour.
    assert np.abs(rows["red"] - 127.5 * (1 + (mesh.vertices - SURVEY)[:, 0])).max() < 10
    assert rows["quality"].mean() == pytest.approx(whole.quality.mean(), abs=0.001)


@pytest.mark.parametrize("flip", [False, True])
def test_uneven_land_is_one_sheet_that_faces_one_way(scan, tiled, flip):
    points = shapes.square(COUNT)
    points[:, 0] = np.expm1(2.5 * (points[:, 0] + 1) / 2) / 6  # twelve times denser at one end
    points[:, 2] = shapes.hills(points)
    mesh = tiled(scan(points), flip=flip, voxel_size=0.02)[0]
    assert mesh.topology == shapes.sheet()
    assert (mesh.normals[:, 2] * (-1 if flip else 1)).min() > 0
    assert np.abs(mesh.vertices[:, 2] - shapes.hills(mesh.vertices)).max() < 0.003


@pytest.mark.filterwarnings("ignore:about .* too dense to tile")
def test_a_rough_sheet_is_whole_and_typically_as_accurate_as_in_memory(scan, tiled):
    path = scan(shapes.matched(0.012, seed=0))
    meshes = tiled(path)[0], surfrecon.reconstruct(path)
    assert meshes[0].topology == shapes.sheet()
    ours, theirs = (np.abs(m.vertices[:, 2] - shapes.hills(m.vertices)) for m in meshes)
    assert np.median(ours) < 1.2 * np.median(theirs)


def test_solids_that_nearly_touch_both_face_outward(scan, tiled):
    ring = shapes.torus(COUNT)
    ball = 0.55 * shapes.sphere(COUNT // 4)  # in the ring's hole, four spacings from it
    path = scan(np.vstack([ring, ball]))
    mesh = tiled(path, voxel_size=0.03)[0]
    assert mesh.topology == shapes.solid(parts=2, genus=1)
    volumes = 2 * np.pi**2 * 0.35**2, shapes.BALL * 0.55**3
    assert mesh.volume == pytest.approx(sum(volumes), rel=0.005)
    largest = tiled(path, voxel_size=0.03, keep_largest=True, origin=(1, 0, 0), scale=10)[0]
    assert largest.topology == shapes.solid(genus=1)
    assert largest.volume == pytest.approx(1000 * volumes[0], rel=0.005)
    assert largest.vertices[:, 0].min() == pytest.approx(-23.5, abs=0.1)


def test_files_with_different_fields_are_merged(scan, tiled):
    points = shapes.sphere(COUNT)
    top = points[:, 2] > 0
    red = np.tile(np.uint8([255, 0, 0]), (top.sum(), 1))
    paths = (
        scan(points[top], "a.ply", normals=-points[top], colors=red),
        scan(points[~top], "b.ply"),
    )
    mesh, report, rows = tiled(paths, voxel_size=0.05)
    assert mesh.topology == shapes.solid()
    assert mesh.volume == pytest.approx(shapes.BALL, rel=0.005)
    assert report["normals_repaired"] >= top.sum()
    height = mesh.vertices[:, 2]
    assert (set(rows["red"][height > 0.1]), set(rows["red"][height < -0.1])) == ({255}, {128})


def test_a_pile_of_copies_is_thinned_with_a_warning(scan, tiled):
    points = shapes.sphere(COUNT)
    with pytest.warns(surfrecon.InputWarning, match="too dense"):
        mesh = tiled(scan(np.vstack([points, np.tile(points[0], (15_000, 1))])), voxel_size=0.05)[0]
    assert mesh.topology == shapes.solid()


def test_a_tile_without_a_surface_is_left_out_with_a_warning(scan, tiled):
    bush = np.random.default_rng(0).uniform(-0.5, 0.5, (12_000, 3)) + np.array([3, 0, 0])
    with pytest.warns(surfrecon.InputWarning, match="gave no surface"):
        mesh = tiled(
            scan(np.vstack([shapes.sphere(COUNT), bush])), voxel_size=0.05, keep_largest=True
        )[0]
    assert shapes.off_sphere(mesh.vertices).max() < 0.01
