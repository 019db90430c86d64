"""The score of a fit is a distance, of points that the fit did not see."""

import numpy as np
import pytest
import shapes
from shapes import rms

from surfrecon import InputError, fit_surface
from surfrecon.kernels import Gaussian, Polyharmonic
from surfrecon.surface import blocks
from surfrecon.surface.held_out import choose_withheld, distances_to_zero, mean_square_error


def score(points, **options):
    return fit_surface(points, **options).report["held_out_error"]


@pytest.fixture(scope="module")
def theta():
    return fit_surface(shapes.sphere(3000, noise=0.003))


@pytest.mark.parametrize(("count", "noise"), [(4000, 0.003), (20_000, 0.02)])
def test_it_agrees_with_points_that_were_never_given(count, noise):
    theta, fresh = (
        fit_surface(shapes.sphere(count, noise=noise)),
        shapes.sphere(3000, noise=noise, seed=1),
    )
    # The rms of 432 normal values has a standard error of 3.4%.
    assert theta.report["held_out_error"] == pytest.approx(rms(theta.distance(fresh)), rel=0.11)


def test_a_fit_through_every_noisy_point_scores_worse(theta):
    assert score(shapes.sphere(3000, noise=0.003), noise=0) > 1.1 * theta.report["held_out_error"]


def test_a_kernel_that_cannot_bend_scores_worse(theta):
    poor = score(shapes.sphere(3000, noise=0.003), kernel=Gaussian(scale=0.01))
    assert poor > 1.5 * theta.report["held_out_error"]


@pytest.mark.parametrize(("factor", "expected"), [(1, 0.02), (1e-6, 0.02), (0, 0.05)])
def test_a_flatter_theta_gains_nothing(theta, factor, expected):
    (patches,) = theta._model.levels[0]
    patches, places = patches._replace(weights=factor * patches.weights), shapes.sphere(200, seed=1)
    found = distances_to_zero(patches, Polyharmonic(), 1.02 * places, np.full(200, 0.05))
    assert found.mean() == pytest.approx(expected, abs=0.001)


def test_it_is_in_the_units_of_the_scan(theta):
    moved = 1000 * shapes.sphere(3000, noise=0.003) + 5e6
    assert score(moved) == pytest.approx(1000 * theta.report["held_out_error"], rel=0.05)


def test_dense_parts_count_by_their_points_and_keep_most_of_their_samples():
    owners = np.r_[np.arange(3000).repeat(9), np.arange(3000, 6000)]
    rows = np.arange(len(owners))
    chosen, weights = choose_withheld(rows, rows, owners)
    assert np.average(chosen < 27_000, weights=weights) == pytest.approx(0.9, abs=0.01)
    assert np.diff(owners[chosen]).min() >= 4


@pytest.mark.parametrize(("count", "method"), [(60, "patches"), (300, "exact")])
def test_a_dense_solve_is_scored_too(count, method):
    assert 0 < score(shapes.sphere(count), method=method) < shapes.spacing(4 * np.pi, count) / 10


def test_a_refit_that_fails_gives_no_score(theta):
    def fail(samples):
        raise InputError("not definite")

    rows = np.arange(len(theta._samples.areas))
    withheld = choose_withheld(theta._samples.tree.points, rows, rows)
    assert mean_square_error(withheld, theta._samples, fail, theta.kernel, True) is None


def test_scoring_leaves_theta_as_it_is(theta, monkeypatch):
    monkeypatch.setattr(blocks, "mean_square_error", lambda *_: None)
    unscored, places = fit_surface(shapes.sphere(3000, noise=0.003)), shapes.haze(500)
    assert unscored.report["held_out_error"] is None
    assert np.array_equal(unscored(places), theta(places))
