"""Noise, outliers, uneven density and holes."""

import numpy as np
import pytest
import shapes
from shapes import BALL, off_sphere, rms, solid

from surfrecon import (
    ImplicitSurface,
    PointCloud,
    clean_cloud,
    extract_mesh,
    fit_surface,
    reconstruct,
)
from surfrecon.extract import finish
from surfrecon.surface.blend import Blending

SPACING = shapes.spacing(4 * np.pi, 3000)


def known_limit(value, reason):
    return pytest.param(value, marks=pytest.mark.xfail(reason=reason))


@pytest.mark.parametrize("share", [0.05, 0.2, 0.5, 1.0])
def test_noise_is_measured_and_averaged_away(share):
    noise = share * SPACING
    mesh = reconstruct(shapes.sphere(3000, noise=noise), voxel_size=0.05)
    assert mesh.topology == solid()
    assert mesh.report["noise"] == pytest.approx(noise, rel=0.3)
    assert rms(off_sphere(mesh.vertices)) < noise / 2  # as the mean of four points would be


def test_noise_may_vary_across_the_scan():
    points, noise = shapes.sphere(4000), 0.015
    points[points[:, 0] > 0] *= np.random.default_rng(1).normal(
        1, noise, (np.count_nonzero(points[:, 0] > 0), 1)
    )
    mesh = reconstruct(points, voxel_size=0.04)
    errors, x = off_sphere(mesh.vertices), mesh.vertices[:, 0]
    assert mesh.topology == solid()
    assert rms(errors[x > 0.4]) < noise / 2
    assert rms(errors[x < -0.4]) < noise / 20  # the clean side is not blurred


def test_noisy_flat_faces_come_out_flat():
    mesh = reconstruct(shapes.box(4000, noise=0.01)[0], voxel_size=0.05)
    sides = np.sort(np.abs(mesh.vertices), axis=1)
    assert mesh.topology == solid()
    assert rms(sides[sides[:, 1] < 0.7, 2] - 1) < 0.01 / 3  # as the mean of nine points would be


def test_more_smoothing_follows_the_points_less():
    points = shapes.sphere(noise=0.01)
    misfits = [rms(fit_surface(points, smooth=smooth)(points)) for smooth in (0, 0.3, 1, 3)]
    assert misfits == sorted(set(misfits))


def test_smoothing_flattens_the_relief_of_a_clean_scan():
    points = shapes.square(2000)
    points[:, 2] = 0.01 * np.sin(20 * points[:, 0])
    plain, smoothed = (
        rms(reconstruct(points, smooth=s, voxel_size=0.02).vertices[:, 2]) for s in (1, 10)
    )
    assert plain == pytest.approx(rms(points[:, 2]), rel=0.1)  # seven samples to a wave
    assert smoothed < plain / 2


def test_given_noise_overrides_the_estimate():
    points = shapes.sphere(noise=0.01)
    tight, loose = (fit_surface(points, noise=noise) for noise in (0.0, 0.01))
    assert (tight.report["noise"], loose.report["noise"]) == (0.0, 0.01)
    assert rms(tight(points)) < rms(loose(points)) / 2


@pytest.mark.filterwarnings("ignore:the mesh misses")
@pytest.mark.parametrize("count", [30, 300, 900])
def test_outliers_are_counted_and_leave_no_blobs(count):
    strays = shapes.haze(count)
    mesh = reconstruct(np.vstack([shapes.sphere(3000, noise=0.002), strays]), voxel_size=0.05)
    assert mesh.topology == solid()
    assert off_sphere(mesh.vertices).max() < SPACING / 2
    # Strays within two spacings of the surface cannot all be told from it.
    plain = np.count_nonzero(off_sphere(strays) > 2 * SPACING)
    assert 0.9 * plain <= mesh.report["outliers"] <= count + 30
    assert mesh.report["points_used"] == 3000 + count - mesh.report["outliers"]


def fuzzy_sphere(count, share, deviation, seed):
    """A thin skin, a `share` of whose points have much more noise."""
    rng, points = np.random.default_rng(seed), shapes.sphere(count, noise=0.004, seed=seed)
    return points + (rng.random((count, 1)) < share) * rng.normal(0, deviation, points.shape)


@pytest.mark.filterwarnings("ignore:the mesh misses")
@pytest.mark.parametrize("seed", [1, 2])
def test_many_strays_close_to_the_skin_do_not_excuse_each_other(seed):
    mesh = reconstruct(fuzzy_sphere(10_000, 0.3, 0.15, seed))
    assert shapes.area(mesh) == pytest.approx(4 * np.pi, rel=0.01)
    assert np.abs(off_sphere(mesh.vertices)).max() < 0.1


def test_the_winding_number_shrinks_the_balloons_around_kept_strays():
    theta = fit_surface(fuzzy_sphere(6000, 0.05, 0.1, 0), keep_outliers=True)
    unguarded = ImplicitSurface(theta._model._replace(blending=Blending(trusted=np.inf)))
    around = shapes.sphere(5000, seed=9)
    ours, theirs = (
        np.sum(surface.contains(1.25 * around)) + np.sum(~surface.contains(0.75 * around))
        for surface in (theta, unguarded)
    )
    assert ours < theirs / 2


def test_outliers_can_be_kept():
    points = np.vstack([shapes.sphere(), shapes.haze(50)])
    assert len(clean_cloud(points, keep_outliers=True)) == len(points) > len(clean_cloud(points))
    assert reconstruct(points, keep_outliers=True).report["outliers"] == 0


def test_the_sparse_end_of_an_uneven_scan_is_kept():
    points = shapes.sphere(16_000)
    points = points[np.random.default_rng(1).random(16_000) < 30 ** ((points[:, 2] - 1) / 2)]
    theta, truth = fit_surface(points), shapes.sphere(seed=2)
    mesh = extract_mesh(theta, voxel_size=0.04)
    assert mesh.topology == solid()
    assert mesh.report["outliers"] == 0
    assert off_sphere(mesh.vertices).max() < shapes.spacing(4 * np.pi, 16_000 / 30) / 10
    assert rms(theta(truth[truth[:, 2] > 0.5])) < rms(theta(truth[truth[:, 2] < -0.5]))


def test_a_sudden_drop_in_density_is_no_outlier():
    dense, sparse = shapes.sphere(6000), shapes.sphere(400, seed=1)
    mesh = reconstruct(
        np.vstack([dense[dense[:, 2] > 0], sparse[sparse[:, 2] < 0]]), voxel_size=0.05
    )
    assert mesh.topology == solid()
    assert mesh.report["outliers"] < 10  # a twentieth of the sparse half
    assert off_sphere(mesh.vertices).max() < shapes.spacing(4 * np.pi, 400) / 10


@pytest.mark.parametrize(("count", "radius"), [(70, 0.15), (200, 0.1), (200, 0.8)])
def test_a_small_or_sparse_separate_object_is_kept(count, radius):
    small = radius * shapes.sphere(count, seed=1) + [2.5, 0, 0]
    mesh = reconstruct(np.vstack([shapes.sphere(3000), small]))
    assert mesh.topology == solid(parts=2)
    around = mesh.vertices[mesh.vertices[:, 0] > 1.3] - [2.5, 0, 0]
    assert off_sphere(around / radius).max() < shapes.spacing(4 * np.pi, count) / 3


def test_keep_largest_keeps_the_part_with_most_points():
    points = np.vstack([shapes.sphere(), 0.4 * shapes.sphere(300) + [2, 0, 0]])
    assert reconstruct(points).topology == solid(parts=2)
    mesh = reconstruct(points, keep_largest=True)
    assert mesh.topology == solid()
    assert off_sphere(mesh.vertices).max() < 0.01  # a tenth of the spacing


@pytest.mark.parametrize("reach", [0.01, 1e3], ids=["together", "scattered"])
@pytest.mark.parametrize("count", [1, 15, 25])
def test_far_strays_change_neither_the_result_nor_the_cost(count, reach):
    points = shapes.sphere()
    calls, marched = [], [0]
    alone = reconstruct(points, progress=lambda *call: calls.append(call))
    most = max(done for stage, done, _ in calls if stage == "Meshing")

    def watch(stage, done, total):
        marched.append(done * (stage == "Meshing"))
        assert marched[-1] < 2 * most

    mesh = reconstruct(np.vstack([points, shapes.haze(count, reach) + 1e3]), progress=watch)
    assert mesh.topology == solid()
    # A stray changes the order in which points are clustered, and so the typical cell a little.
    assert max(marched) == pytest.approx(most, rel=0.1)
    assert mesh.volume == pytest.approx(alone.volume, rel=1e-3)


@pytest.mark.filterwarnings("ignore:the mesh misses")
@pytest.mark.parametrize("count", [300, 1500], ids=["thin", "dense"])
def test_foliage_does_not_become_flakes(count):
    crown = shapes.haze(count, 0.3) + np.array([0, 0, 0.8])
    mesh = reconstruct(np.vstack([shapes.terrain(3000), crown]))
    assert mesh.topology == shapes.sheet()
    assert mesh.vertices[:, 2].max() < 0.2  # the hills reach 0.15


def test_a_hole_is_filled_with_the_curvature_around_it():
    mesh = reconstruct(shapes.holed_sphere())
    assert mesh.topology == solid()
    assert off_sphere(mesh.vertices).max() < 0.15 / 2  # a flat lid would be 0.15 off
    assert mesh.volume == pytest.approx(BALL, rel=0.01)


def test_quality_tells_measured_surface_from_filled():
    mesh = reconstruct(shapes.holed_sphere(), voxel_size=0.03)
    height = mesh.vertices[:, 2]
    assert mesh.quality[height < 0.8].mean() > 0.95
    assert (
        mesh.quality[np.hypot(*mesh.vertices[:, :2].T) + (height < 0) < 0.2].max() < 0.5
    )  # four spacings in


@pytest.mark.filterwarnings("ignore:.* in two layers")
def test_two_views_that_do_not_line_up_give_one_skin():
    first, second = shapes.sphere(3000), shapes.sphere(3000, seed=1)
    points = np.vstack([first[first[:, 0] < 0.4], 1.02 * second[second[:, 0] > -0.4]])
    mesh = reconstruct(points, voxel_size=0.04)
    assert mesh.topology == solid()
    assert off_sphere(mesh.vertices / 1.01).max() < 0.02  # half the misfit beyond either view


@pytest.mark.parametrize("lift", [known_limit(0.05, "so close a layer is half merged"), 0.08])
def test_a_layer_that_hovers_over_a_solid_grows_no_blob(lift):
    layer = shapes.sphere(8000, seed=1)
    points = np.vstack([shapes.sphere(8000, noise=0.001), (1 + lift) * layer[layer[:, 2] > 0.94]])
    mesh = reconstruct(points, voxel_size=0.03)
    assert mesh.topology == solid()
    assert off_sphere(mesh.vertices).max() < 0.01  # a quarter of the spacing


def test_points_that_face_the_skin_from_just_outside_are_dropped():
    skin, layer = shapes.sphere(8000), shapes.sphere(4000, seed=1)
    layer = layer[layer[:, 2] > 0.94]
    cloud = PointCloud(np.vstack([skin, 1.04 * layer]), normals=np.vstack([skin, -layer]))
    lifted = off_sphere(clean_cloud(cloud).points) > 0.02
    assert np.count_nonzero(~lifted) == len(skin)
    assert np.count_nonzero(lifted) < len(layer) / 2


def test_a_patch_of_worse_noise_is_smoothed_more():
    # Too small for the noise estimate to see, like the rim of a thin part.
    points, rng = shapes.sphere(20_000, noise=0.002), np.random.default_rng(0)
    poor = points[:, 2] > 0.99
    points[poor] *= 1 + rng.normal(0, 0.008, (poor.sum(), 1))
    vertices = reconstruct(points, voxel_size=0.02).vertices
    errors = off_sphere(vertices[vertices[:, 2] > 0.99])
    assert rms(errors) < 0.008 / 3


def test_a_thin_ring_keeps_its_handle():
    mesh = reconstruct(shapes.torus(2000, tube=0.05))
    assert mesh.topology == solid(genus=1)
    assert np.abs(shapes.torus_distance(mesh.vertices, 0.05)).max() < 0.05 / 2


def test_a_noisy_thin_ring_keeps_only_its_own_handle():
    points = shapes.torus(3000, tube=0.06) + np.random.default_rng(0).normal(0, 0.013, (3000, 3))
    mesh = reconstruct(points, surface="closed")
    assert mesh.topology == solid(genus=1)
    # The tube's radius is right to within the noise.
    assert np.sqrt(mesh.volume / (2 * np.pi**2)) == pytest.approx(0.06, abs=0.013)


@pytest.mark.parametrize("seed", [0, 1, 17, 19])  # the last two have a handle that lies flat
def test_the_handles_that_unsmoothed_noise_makes_are_removed(seed):
    mesh = reconstruct(shapes.sphere(noise=0.02, seed=seed), smooth=0, voxel_size=0.04)
    assert mesh.topology == solid()


@pytest.mark.parametrize(("noise", "genus"), [(0, 1), (0.8, 0)])
def test_noisy_samples_do_not_vouch_for_a_short_handle(monkeypatch, noise, genus):
    def noisier(surface, cells, cut=finish._without_false_handles):
        closest = surface.closest._replace(variances=noise**2 * surface.closest.areas)
        return cut(surface._replace(closest=closest), cells)

    monkeypatch.setattr(finish, "_without_false_handles", noisier)
    points = shapes.torus(3000, tube=0.03)
    centres = shapes.unit(points * [1, 1, 0])
    assert reconstruct(PointCloud(points, normals=points - centres)).topology == solid(genus=genus)


def test_a_real_small_hole_stays_open():
    # The hole's radius is 0.15, under two spacings.
    assert reconstruct(shapes.torus(4000, tube=0.85)).topology == solid(genus=1)


@pytest.mark.parametrize("half", [0.09, known_limit(0.06, "it is taken for one thick sheet")])
def test_a_sparse_noisy_thin_wall_gets_no_handles(half):
    # Three and two spacings thick, with noise of a fifth of a spacing.
    points = shapes.box(2500, (1, 1, half), noise=0.012)[0]
    assert reconstruct(points).topology == solid()


def test_corners_that_a_coarse_voxel_cuts_are_no_crossing_views():
    assert not reconstruct(shapes.box(20_000, seed=2)[0], voxel_size=0.4).report["warnings"]
