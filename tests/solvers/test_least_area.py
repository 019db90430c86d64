"""The cheapest region of a grid, against shapes whose answer is known."""

import numpy as np
import pytest

from surfrecon.solvers.least_area import _STEP, _descend, cheapest_region

PLACES = np.indices((40, 40, 40)).transpose(1, 2, 3, 0) - 19.5


@pytest.mark.parametrize(("gain", "kept"), [(0.8, False), (1.25, True)])
def test_a_ball_is_kept_if_its_volume_pays_for_its_area(gain, kept):
    ball = np.linalg.norm(PLACES, axis=3) < 12
    inside = cheapest_region(np.where(ball, -gain * 3 / 12, 0.5)) > 0.5
    assert inside.sum() == pytest.approx(kept * ball.sum(), abs=0.1 * ball.sum())


@pytest.mark.parametrize("axis", [(0, 0, 1), (0.48, 0.6, 0.64)])
def test_a_cap_gets_a_flat_lid_at_any_tilt(axis):
    radii, heights = np.linalg.norm(PLACES, axis=3), PLACES @ axis
    prices = np.where((radii > 13) & (radii < 16) & (heights > 0), -6.0, radii > 18)
    inside = cheapest_region(prices) > 0.5
    assert np.mean(inside != (radii < 16) & (heights > 0)) < 0.01


def test_the_loop_agrees_with_whole_arrays():
    prices = np.random.default_rng(0).normal(0, 2, (5, 6, 7)).astype(np.float32)
    inside = ahead = (prices < 0).astype(np.float32)
    fast, flows = inside.copy(), np.zeros((3, 5, 6, 7))
    _descend(prices, fast, fast.copy(), np.zeros((3, 6, 7, 8), np.float32), 10)
    for _ in range(10):
        slopes = [np.diff(ahead, axis=a, append=ahead.take([-1], a)) for a in range(3)]
        flows += _STEP * np.array(slopes)
        flows /= np.linalg.norm(flows, axis=0).clip(1)
        outflow = sum(np.diff(flows[a], axis=a, prepend=0) for a in range(3))
        before, inside = inside, (inside + _STEP * (outflow - prices)).clip(0, 1)
        ahead = 2 * inside - before
    assert fast == pytest.approx(inside, abs=1e-4)
