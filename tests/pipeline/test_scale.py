"""Each cloud is fitted at its own scale: thick, clumped, uneven, sparse or partly false."""

import numpy as np
import pytest
import shapes
from scipy.spatial import KDTree
from shapes import off_sphere, rms, sheet, solid

from surfrecon import InputWarning, PointCloud, clean_cloud, extract_mesh, fit_surface, reconstruct
from surfrecon.samples.hierarchy import build_levels
from surfrecon.samples.probes import probe_noise
from surfrecon.samples.scale import find_scale
from surfrecon.spatial.tree import build_tree

TRUTH = shapes.sphere(500, seed=7)


def jitter(points, deviation):
    return points + np.random.default_rng(3).normal(0, deviation, points.shape)


def test_a_sheet_three_spacings_thick_is_one_skin():
    mesh = reconstruct(shapes.sphere(30_000, noise=0.06))
    assert mesh.topology == solid()
    assert rms(off_sphere(mesh.vertices)) < 0.06 / 5
    assert mesh.report["noise"] == pytest.approx(0.06, rel=0.3)
    assert mesh.report["outliers"] < 300


@pytest.mark.filterwarnings("ignore:.* has no point near it")
@pytest.mark.parametrize("seed", range(4))
def test_clumps_are_one_skin(seed):
    theta = fit_surface(jitter(shapes.sphere(600, seed=seed).repeat(40, axis=0), 0.015))
    assert extract_mesh(theta).topology == solid()
    assert rms(theta(TRUTH)) < 0.015 / 2


def test_a_sheet_of_dense_clumps_among_sparse_points_is_no_blob():
    points = np.vstack([shapes.sphere(1500).repeat(80, axis=0), shapes.sphere(6000, seed=1)])
    mesh = reconstruct(jitter(points, 0.012))
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(shapes.BALL, rel=0.02)


@pytest.mark.parametrize("seed", range(2, 5))
def test_the_few_points_between_clumps_of_thousands_are_no_tails(seed):
    points = np.vstack(
        [shapes.box(60, seed=seed)[0].repeat(2000, axis=0), shapes.box(14_000, seed=1)[0]]
    )
    mesh = reconstruct(jitter(points, 0.01))
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(8, rel=0.01)
    assert not mesh.report["warnings"]


def test_the_tails_that_meet_within_a_noisy_wall_leave_no_cavities():
    mesh = reconstruct(jitter(shapes.box(200_000, (1, 1, 0.14))[0], 0.05))
    assert mesh.topology == solid()
    assert np.abs(mesh.vertices[np.abs(mesh.vertices[:, :2]).max(axis=1) < 0.8, 2]).min() > 0.1


def test_a_thick_side_keeps_its_scale_beside_a_sharp_one():
    points = shapes.sphere(150_000) * [1.2, 0.7, 0.5]
    rough = points[:, 0] > 0
    tree = build_tree(np.where(rough[:, None], jitter(points, 0.03), points))
    ones = np.ones(len(points))
    scale = find_scale(tree, ones, build_levels(tree, ones, None))
    thickness = scale.thickness[scale.labels]
    near = np.abs(tree.points[:, 0] - 0.2) < 0.1
    assert np.median(thickness[near]) == pytest.approx(0.03, rel=0.2)


def test_a_thick_side_does_not_blur_a_sharp_one():
    points = shapes.sphere(20_000)
    theta = fit_surface(np.where(points[:, :1] > 0, shapes.sphere(20_000, noise=0.04), points))
    assert rms(theta(TRUTH[TRUTH[:, 0] > 0.4])) < 0.04 / 4
    assert rms(theta(TRUTH[TRUTH[:, 0] < -0.4])) < 0.04 / 100


@pytest.mark.parametrize("seed", range(2))
def test_a_thin_limb_in_heavy_noise_stays_beside_a_sharp_body(seed):
    ring = 0.4 * shapes.torus(12_000, tube=0.15, seed=seed) + np.array([1.15, 0, 0])
    mesh = reconstruct(np.vstack([0.6 * shapes.sphere(30_000, noise=0.003), jitter(ring, 0.018)]))
    assert mesh.topology == solid(parts=2, genus=1)
    ring_volume = mesh.volume - 4 / 3 * np.pi * 0.6**3
    assert ring_volume == pytest.approx(2 * np.pi**2 * 0.4 * 0.06**2, rel=0.1)


def test_a_layer_of_small_objects_is_no_thick_sheet():
    centres, right = 3.0 * np.indices((4, 4, 3)).reshape(3, -1).T, 0
    for seed in range(6):
        balls = shapes.unit(np.random.default_rng(seed).normal(size=(48, 60, 3)))
        shape = reconstruct((balls + centres[:, None]).reshape(-1, 3)).topology
        assert shape in (solid(parts=47), solid(parts=48))
        right += shape == solid(parts=48)
    assert right >= 5


def test_dense_plain_surface_needs_few_samples_and_keeps_its_curvature():
    theta = fit_surface(shapes.sphere(24_000, noise=0.003))
    assert len(theta._samples.areas) < 0.6 * 24_000
    assert abs(theta(TRUTH).mean()) < 0.003 / 20


def test_a_small_scan_is_not_left_with_a_few_facets(monkeypatch):
    theta = fit_surface(shapes.sphere(1000, noise=0.02))
    faces = len(extract_mesh(theta).faces)
    monkeypatch.setattr("surfrecon.extract.detail._FEW", 1)
    assert faces > 1.5 * len(extract_mesh(theta).faces)


def test_fine_relief_is_not_averaged_away_as_noise():
    def relief(points):
        return np.c_[points[:, :2], 0.004 * np.sin(40 * points[:, :2]).prod(axis=1)]

    theta = fit_surface(relief(shapes.square(4000)))
    assert np.abs(theta(relief(0.8 * shapes.square(seed=1)))).mean() < 0.004 / 10


def test_a_dense_patch_joins_sparse_land():
    points = np.vstack([shapes.square(1500), shapes.square(8000, seed=1) / 10])
    points[:, 2] = shapes.hills(points)
    mesh = reconstruct(points)
    assert mesh.topology.parts == 1
    assert (mesh.normals[:, 2] > 0).all()


def test_a_thinly_scanned_layer_beside_a_dense_one_is_not_all_outliers():
    upper = shapes.square(400, seed=1) + np.array([0, 0, 0.07])
    kept = clean_cloud(np.vstack([shapes.square(12_000, noise=0.001), upper]))
    assert np.count_nonzero(kept.points[:, 2] > 0.05) > 0.4 * len(upper)


def test_faint_points_have_no_say():
    points = np.vstack([shapes.sphere(), jitter(shapes.sphere(seed=1), 0.1)])
    theta = fit_surface(PointCloud(points, weights=np.repeat([0.9, 0.01], 1500)))
    assert theta.report["outliers"] == 1500
    assert rms(theta(TRUTH)) < 1e-3


def test_heavier_points_pull_harder():
    points = np.vstack([shapes.sphere(), 1.02 * shapes.sphere(seed=1)])
    theta = fit_surface(PointCloud(points, weights=np.repeat([1, 0.2], 1500)))
    assert -theta(TRUTH).mean() == pytest.approx(0.02 / 6, abs=0.003)


@pytest.mark.filterwarnings("ignore:the mesh misses")
def test_a_dense_blob_is_no_surface():
    blob = np.random.default_rng(0).normal([1.7, 0, 0], 0.1, (1500, 3))
    mesh = reconstruct(np.vstack([shapes.sphere(3000), blob]))
    assert mesh.topology == solid()
    assert off_sphere(mesh.vertices).max() < 0.01


def test_normals_that_were_estimated_in_a_haze_do_not_vouch_for_it():
    points = np.vstack([shapes.sphere(6000, noise=0.002) / 3, shapes.haze(3000, 1.5)])
    around = points[KDTree(points).query(points, 30)[1]]
    normals = np.linalg.svd(around - around.mean(axis=1, keepdims=True))[2][:, 2]
    normals *= np.sign(np.sum(normals * points, axis=1, keepdims=True))
    kept = clean_cloud(PointCloud(points, normals=normals)).points
    assert np.count_nonzero(off_sphere(3 * kept) > 0.3) < 10


def test_a_curtain_of_flying_pixels_is_dropped():
    rng = np.random.default_rng(0)
    walls = shapes.square(8000) + np.array([0, 0, 4])
    walls[walls[:, 0] < 0] *= 0.75
    curtain = np.column_stack([np.zeros(300), rng.uniform(-0.7, 0.7, 300), rng.uniform(3, 4, 300)])
    points = np.vstack([walls, curtain])
    assert reconstruct(points, viewpoint=[0, 0, 0]).topology.parts == 2


def test_a_few_points_make_a_ring():
    mesh = reconstruct(shapes.torus(90))
    assert mesh.topology == solid(genus=1)
    assert np.abs(shapes.torus_distance(mesh.vertices)).max() < 0.1  # a quarter of the spacing


@pytest.mark.filterwarnings("ignore:.* has no point near it")
def test_wires_make_a_ball():
    turns = np.linspace(0, 2 * np.pi, 150, endpoint=False) + 0.01
    circle = np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])
    mesh = reconstruct(np.vstack([np.roll(circle, axis, axis=1) for axis in range(3)]))
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(shapes.BALL, rel=0.1)


def test_a_stretched_kernel_keeps_a_crease(monkeypatch):
    cloud, truth = PointCloud(np.hstack(shapes.box())), shapes.box(seed=1)[0]
    stretched = np.abs(fit_surface(cloud)(truth)).mean()
    monkeypatch.setattr("surfrecon.surface.regression._STILL", 1e9)
    assert stretched < 0.8 * np.abs(fit_surface(cloud)(truth)).mean()


def test_points_that_share_their_errors_are_not_taken_for_relief(monkeypatch):
    points = jitter(shapes.sphere(4000, noise=0.03).repeat(8, axis=0), 0.01)
    probed = rms(off_sphere(reconstruct(points).vertices))
    monkeypatch.setattr("surfrecon.samples.noise.probe_noise", lambda *_: 0.0)
    assert probed < 0.85 * rms(off_sphere(reconstruct(points).vertices))


def test_probes_do_not_take_the_far_side_of_a_wall_for_noise():
    sides = [shapes.square(2000, noise=0.005, seed=n) + np.array([0, 0, 0.06 * n]) for n in (0, 1)]
    tree = build_tree(np.vstack(sides))
    normals = np.sign(tree.points - 0.03) * [0, 0, 1]
    noise = probe_noise(tree, np.ones(4000), tree.points, normals)
    assert np.median(noise) == pytest.approx(0.005, rel=0.1)


def test_a_thick_plane_is_one_sheet():
    mesh = reconstruct(shapes.square(20_000, noise=0.04))
    assert mesh.topology == sheet()
    assert rms(mesh.vertices[:, 2]) < 0.04 / 4


def test_splats_that_fill_an_object_give_its_skin():
    rng = np.random.default_rng(0)
    within = shapes.sphere(5000, seed=1) * np.cbrt(rng.random((5000, 1)))
    points = np.vstack([shapes.sphere(6000, noise=0.01), within])
    with pytest.warns(InputWarning, match="splats within the object"):
        mesh = reconstruct(PointCloud(points, weights=rng.uniform(0.3, 1, len(points))))
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(shapes.BALL, rel=0.05)


@pytest.mark.filterwarnings("ignore:.* has no point near it")
@pytest.mark.parametrize("count", [700, 1500])
def test_a_wall_keeps_its_thinly_scanned_side(count):
    outer, inner = shapes.sphere(20_000, noise=0.001), 0.92 * shapes.sphere(count, seed=1)
    mesh = reconstruct(np.vstack([outer, inner]))
    assert mesh.topology == solid(parts=2)
    assert mesh.volume == pytest.approx(shapes.BALL * (1 - 0.92**3), rel=0.03)


@pytest.mark.parametrize("seed", range(6))
def test_a_sparse_limb_is_no_flap_and_no_false_handle(seed):
    ring, ball = shapes.torus(300, tube=0.06, seed=seed), shapes.sphere(4000)
    normals = np.vstack([shapes.unit(ring - shapes.unit(ring * [1, 1, 0])), ball])
    normals += np.random.default_rng(0).normal(0, 0.1, normals.shape)
    points = np.vstack([ring, shapes.sphere(4000, noise=0.001) / 2])
    assert reconstruct(PointCloud(points, normals=normals)).topology == solid(parts=2, genus=1)


@pytest.mark.filterwarnings("ignore:the mesh misses")
def test_a_blob_that_touches_a_thick_sheet_is_no_limb():
    blob = np.random.default_rng(0).normal([1.25, 0, 0], 0.1, (2500, 3))
    mesh = reconstruct(np.vstack([shapes.sphere(20_000, noise=0.025), blob]))
    assert off_sphere(mesh.vertices).max() < 0.025
