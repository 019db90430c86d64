"""Thick open sheets whose close points share their errors."""

import numpy as np
import pytest
import shapes
from shapes import rms

from surfrecon import PointCloud, clean_cloud, reconstruct
from surfrecon.cloud.coarsen import coarsened
from surfrecon.cloud.survey import survey_cloud
from surfrecon.spatial.vectors import dots

ERROR = 0.012


@pytest.fixture(scope="module")
def meshes():
    return [reconstruct(shapes.matched(ERROR, seed)) for seed in range(4)]


def errors(mesh):
    return mesh.vertices[:, 2] - shapes.hills(mesh.vertices)


def surveyed(cloud):
    findings = survey_cloud(cloud, None, False, None, 1.0)
    samples = findings.survey.samples
    return findings, samples._replace(normals=samples.normals * np.sign(samples.normals[:, 2:]))


def merge(findings, samples, hint=0.0):
    size = len(samples.areas)
    return coarsened(samples, np.arange(size), findings, np.full(size, hint))


def test_false_matches_grow_no_tendrils(meshes):
    for mesh in meshes:
        assert mesh.topology == shapes.sheet()
        assert np.abs(errors(mesh)).max() < 3 * ERROR


def test_shared_errors_are_averaged_away(meshes):
    # As the mean of seven clumps would be.
    assert np.mean([rms(errors(mesh)) for mesh in meshes]) < ERROR / np.sqrt(7)


def test_merged_samples_are_the_means_of_their_members_by_precision():
    findings, samples = surveyed(PointCloud(shapes.matched(ERROR, 0)))
    result = merge(findings, samples)
    assert len(result.samples.areas) < 0.75 * len(samples.areas)
    for row in range(0, len(result.samples.areas), 50):
        members = result.rows == row
        weights = 1 / samples.variances[members]
        mean = np.average(samples.tree.points[members], weights=weights, axis=0)
        assert result.samples.tree.points[row] == pytest.approx(mean)
        assert result.samples.variances[row] == pytest.approx(1 / weights.sum())


def test_the_samples_of_a_solid_or_of_a_clean_sheet_stay_as_they_are():
    findings, samples = surveyed(PointCloud(shapes.matched(ERROR, 0)))
    samples = samples._replace(solid=~samples.solid)
    assert merge(findings, samples).samples is samples
    findings, samples = surveyed(PointCloud(shapes.terrain()))
    assert merge(findings, samples).samples is samples


@pytest.mark.parametrize(("hint", "mended"), [(0.0, True), (3.0, False)])
def test_a_small_patch_that_faces_the_wrong_way_is_turned_unless_hints_hold_it(hint, mended):
    findings, samples = surveyed(PointCloud(shapes.matched(ERROR, 0)))
    wrong = np.hypot(*samples.tree.points[:, :2].T) < 0.25
    samples = samples._replace(normals=np.where(wrong[:, None], -1, 1) * samples.normals)
    result = merge(findings, samples, hint).samples
    inner = np.hypot(*result.tree.points[:, :2].T) < 0.18
    assert (np.mean(result.normals[inner, 2] > 0) > 0.9) == mended


def test_the_sides_of_a_wall_with_given_normals_are_not_merged():
    front, back = shapes.matched(ERROR, 0), shapes.matched(ERROR, 1) - [0, 0, 3 * ERROR]
    normals = np.repeat([[0.0, 0, 1], [0, 0, -1]], [len(front), len(back)], axis=0)
    findings = survey_cloud(
        PointCloud(np.vstack([front, back]), normals=normals), None, False, None, 1.0
    )
    samples = findings.survey.samples
    result = merge(findings, samples)
    assert result.merged.mean() > 0.5
    assert (dots(samples.normals, result.samples.normals[result.rows]) > 0).mean() > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_a_small_round_piece_beside_a_thick_sheet_is_no_stray(seed):
    cap = 0.08 * shapes.sphere(800, noise=0.25, seed=seed + 9)
    cap = cap[cap[:, 2] > -0.024] + [1.5, 0, 0]
    kept = clean_cloud(np.vstack([shapes.square(40_000, noise=0.02, seed=seed), cap])).points
    assert np.count_nonzero(kept[:, 0] > 1.3) > 0.9 * len(cap)


def test_the_tails_of_the_noise_do_not_widen_a_thick_sheet():
    noise = 0.04
    points = shapes.square(60_000) + np.random.default_rng(0).normal(0, noise, (60_000, 3))
    # The points reach four deviations past the edge, and the mesh under two.
    assert shapes.area(reconstruct(points)) < (2 + 2 * 2 * noise) ** 2
