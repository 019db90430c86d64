"""The second averaging of the points, along a pilot fit."""

import numpy as np
import pytest
import shapes

from surfrecon import clean_cloud, fit_surface
from surfrecon.kernels import Polyharmonic
from surfrecon.samples.samples import sorted_samples
from surfrecon.samples.table import Table
from surfrecon.solvers.patches import find_overlaps, local_values
from surfrecon.spatial.tree import build_tree
from surfrecon.surface import blocks
from surfrecon.surface.levels import fit_pilot
from surfrecon.surface.reweight import find_footing, reweighted

KERNEL, COUNT = Polyharmonic(), 2000
AREA = 4 * np.pi / COUNT


def ball_samples(extra=()):
    points = np.vstack([shapes.sphere(COUNT), *extra])
    ones = np.ones(len(points))
    return sorted_samples(points, shapes.unit(points), AREA * ones, 1e-6 * ones, ones > 0, None)


@pytest.fixture(scope="module")
def pilot():
    return fit_pilot(ball_samples(), KERNEL)


def again(pilot, positions, owners=0, noise=None, samples=None):
    count = len(positions)
    points = Table(build_tree(positions, sort=False), np.arange(count), np.ones(count), *[None] * 3)
    owners = np.broadcast_to(owners, count)
    return reweighted(samples or ball_samples(), pilot, KERNEL, points, owners, noise)


def heights(points):
    return np.linalg.norm(points, axis=1) - 1


def test_the_footing_is_a_step_of_newtons_method(pilot):
    points = shapes.sphere(300, noise=0.01, seed=1)
    found = find_overlaps(pilot, points)

    def theta(step):
        """With the patches' weights held, as the footing holds them."""
        places = found.places + step / pilot.radii[found.patches, None]
        return found.mean(local_values(pilot, KERNEL, found._replace(places=places)), 300)[0]

    slopes = np.transpose([theta(step) - theta(-step) for step in 1e-5 * np.eye(3)]) / 2e-5
    footing = find_footing(pilot, KERNEL, points)
    assert footing.heights == pytest.approx(theta(0) / np.linalg.norm(slopes, axis=1), rel=1e-3)
    # In the widest gaps between the samples, the pilot's patches extrapolate.
    assert np.quantile(np.abs(footing.heights - heights(points)), 0.99) < 2e-3
    assert footing.normals == pytest.approx(shapes.unit(slopes), abs=1e-3)


def test_a_point_beyond_the_pilot_has_no_footing(pilot):
    footing = find_footing(pilot, KERNEL, np.array([[3.0, 0, 0]]))
    assert not footing.heights.any()
    assert not footing.normals.any()


def test_means_do_not_sag_beneath_a_curved_surface(pilot):
    means, _ = again(pilot, shapes.sphere(60_000, seed=1))
    # The plain mean of a cell's points lies a twelfth of its area too deep.
    assert abs(heights(means.tree.points).mean()) < AREA / 12 / 10


def test_long_tails_hardly_pull_on_a_mean(pilot):
    points = shapes.sphere(60_000, noise=0.002, seed=1)
    points[::20] *= 1.05
    means, _ = again(pilot, points)
    assert abs(heights(means.tree.points).mean()) < 0.05 / 20 / 10


def test_the_variances_follow_the_noise_place_by_place(pilot):
    points = shapes.sphere(60_000, seed=1)
    noise = np.where(points[:, 2] > 0, 0.01, 0.002)
    means, _ = again(pilot, points * np.random.default_rng(0).normal(1, noise)[:, None])
    scores = heights(means.tree.points) / np.sqrt(means.variances)
    for side in (1, -1):
        # One step of reweighting stays a quarter of the way back at the pilot, which is true here.
        assert scores[side * means.tree.points[:, 2] > 0.65].std() == pytest.approx(0.75, abs=0.1)


def test_a_known_noise_sets_the_variances(pilot):
    means, _ = again(pilot, shapes.sphere(60_000, noise=0.001, seed=1), noise=0.01)
    assert np.median(means.variances) == pytest.approx(0.01**2 / 30, rel=0.3)


def test_a_stray_gets_its_say_back_only_if_it_lies_on_the_pilot(pilot):
    strays = np.array([[1.001, 0, 0], [0, 1.03, 0], [0, 0, 3.0]])
    points = np.vstack([strays, shapes.sphere(20_000, noise=0.002, seed=1)])
    _, normals = again(pilot, points, owners=np.repeat([-1, 0], [3, 20_000]))
    assert normals[:3] == pytest.approx(np.diag([1, 0, 0]), abs=0.02)


@pytest.mark.parametrize(("owns", "stays"), [(True, False), (False, True)])
def test_a_sample_goes_when_its_points_go_to_others(pilot, owns, stays):
    lifted = np.array([[1.1, 0, 0]])
    samples = ball_samples([lifted])
    row = samples.tree.points[:, 0].argmax()
    assert row != 0
    points = np.vstack([lifted, shapes.sphere(20_000, noise=0.002, seed=1)])
    owners = np.repeat([row * owns, 0], [1, 20_000])
    means, _ = again(pilot, points, owners, samples=samples)
    assert (means.tree.points[:, 0].max() > 1.05) == stays


def test_reweighting_lowers_the_error_of_a_scan_with_long_tails(monkeypatch):
    rng, truth = np.random.default_rng(0), shapes.sphere(3000, seed=9)
    points = shapes.sphere(30_000) + 0.01 * rng.standard_t(3, (30_000, 3))
    ours = np.abs(fit_surface(points)(truth)).mean()
    monkeypatch.setattr(blocks, "reweighted", lambda s, _, __, p, *___: (s, p.points))
    assert ours < 0.9 * np.abs(fit_surface(points)(truth)).mean()


def test_the_summary_counts_the_points_that_cleaning_keeps():
    points = np.vstack([shapes.sphere(6000, noise=0.005), shapes.haze(300)])
    assert fit_surface(points).report["points_used"] == len(clean_cloud(points)) < len(points)
