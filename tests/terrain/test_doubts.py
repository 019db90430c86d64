"""False heights, contour lines, and whether the stated errors cover the true ones."""

import contourpy
import numpy as np
import pytest
from sites import PILE, UTM, pile, slope, survey

from surfrecon import fit_terrain
from surfrecon.terrain import model, strays
from surfrecon.terrain.no_data import is_no_data

pytestmark = pytest.mark.filterwarnings("error")
_random = np.random.default_rng(5)
PLACES = _random.uniform(-9, 9, (2, 1000))
YARD = survey(pile, 2000, 0.01)


@pytest.fixture(autouse=True)
def coarsely(monkeypatch):
    monkeypatch.setattr(model, "_FEWEST_SAMPLES", 15_000)


FALSE = {
    "birds": [[1, 2, 40], [-4, 3, 25], [9.99, -9.99, 30]],
    "a flock": _random.normal([2, 2, 20], 0.2, (20, 3)),
    "one bird, scanned closely": _random.normal([2, 2, 20], 0.1, (90, 3)),
    "echoes": _random.uniform([-9, -9, -30], [9, 9, -5], (30, 3)),
    "a bird beyond the edge": [[-25, 0, 15]],
    "a point of another site": [-UTM * [1, 1, 0]],
    "rows of zeros": np.zeros((300, 3)) - UTM,
}


@pytest.mark.parametrize("rows", FALSE.values(), ids=FALSE)
def test_what_no_surface_bears_out_is_left_out_and_counted(rows):
    h = fit_terrain(np.vstack([YARD, rows]) + UTM, classify=False)
    assert h.report["outliers"] + h.report["no_data"] == len(rows)
    assert h.report["points_used"] == len(YARD)
    assert h.report["area"] < 400
    assert np.abs(h(*PLACES + UTM[:2, None]) - UTM[2] - pile(*PLACES)).max() < 0.15


def test_sparing_points_the_search_misses_no_stray(monkeypatch):
    points = YARD.copy()
    points[::50, 2] += _random.uniform(-5, 5, 40)
    found = fit_terrain(points, classify=False).report["outliers"]
    monkeypatch.setattr(strays, "_suspects", lambda block, *_: np.arange(len(block.heights)))
    assert 10 < found == fit_terrain(points, classify=False).report["outliers"]


@pytest.mark.parametrize(
    "points",
    [
        survey(lambda x, y: 30.0 * (np.maximum(abs(x), abs(y)) < 3), 2000),
        survey(lambda x, y: 10.0 * (abs(x + 0.2 * y) < 0.7), 2000),
        survey(slope, 2000, noise=0.5),
        [[0, 0, 8], *([8 * np.cos(turn), 8 * np.sin(turn), 0] for turn in np.arange(12) / 2)],
    ],
    ids=["a tower", "a wall", "noise", "the toe and the top of a pile"],
)
def test_steep_ground_is_kept(points, recwarn):
    assert fit_terrain(points, classify=False).report["outliers"] == 0


@pytest.mark.parametrize(
    "mark", [-9999, -999.25, -32768, np.float32(-9999.9), -3.4028235e38, 99999]
)
def test_a_mark_is_no_height_however_many_rows_have_it(mark):
    x, y = np.mgrid[-10:11, -10:11].reshape(2, -1)
    void = (x > -3) | (np.hypot(x + 7, y) < 2)
    h = fit_terrain(np.column_stack([x, y, np.where(void, mark, slope(x, y))]))
    assert h.report["no_data"] == void.sum()
    np.testing.assert_allclose(h([-7, 5], 0), [slope(-7, 0), np.nan], atol=1e-5)


def test_zero_is_a_mark_only_far_under_uneven_ground():
    assert is_no_data(np.array([0, 0, 200, 210, 220.0])).tolist() == [1, 1, 0, 0, 0]
    for heights in ([0, 40, 90, 200], [0, 2, 2.1, 2.2], [0, 50, 50, 50], [0, 0, 0, 50, 51]):
        assert not is_no_data(np.array(heights, float)).any()


def test_a_sea_bed_may_pass_through_a_mark():
    assert is_no_data(np.array([-998, -999, -1000, -9999.0])).tolist() == [0, 0, 0, 1]


def waves(x, y):
    return 2.9 * np.sin(x / 3) * np.cos(y / 4)


def dome(x, y):
    return np.maximum(3.7 - (x**2 + 1.5 * y**2) / 20, 0)


def contours(ground):
    steps = np.linspace(-10, 10, 81)
    lines = contourpy.contour_generator(steps, steps, ground(*np.meshgrid(steps, steps))).lines
    return np.vstack(
        [np.insert(line, 2, z, axis=1) for z in range(-3, 4) for line in lines(z + 1e-9)]
    )


def test_summits_and_hollows_pass_their_last_contour_and_the_error_is_stated():
    h = fit_terrain(contours(waves) + UTM)
    top, bottom = h(UTM[0] + np.array([1.5, -1.5]) * np.pi, UTM[1]) - UTM[2]
    assert (top, bottom) == pytest.approx((2.9, -2.9), abs=0.3)  # The last contours are at ±2.
    error = np.nanstd(h(*PLACES + UTM[:2, None]) - waves(*PLACES))
    assert error / 3 < h.report["leave_one_out"]["rms"] < 4 * error < 0.4


def test_a_lake_whose_shore_is_a_level_line_stays_flat():
    banks = survey(lambda x, y: np.hypot(x, y) - 6)
    shore = np.column_stack(
        [6 * np.cos(turns := np.arange(900) / 143), 6 * np.sin(turns), 0 * turns]
    )
    h = fit_terrain(np.vstack([banks[banks[:, 2] > 0], shore]))
    assert np.abs(h(*PLACES[:, np.hypot(*PLACES) < 5.5])).max() < 0.05


def rings(radii_and_heights):
    turns = np.arange(200) * np.pi / 100
    return np.vstack(
        [np.c_[r * np.cos(turns), r * np.sin(turns), np.full(200, z)] for r, z in radii_and_heights]
    )


def test_a_lake_among_contours_is_told_by_its_level():
    h = fit_terrain(rings([(4, 0.4), (5, 1), (6.5, 2), (8, 3), (9.5, 4)]))
    assert np.abs(h(*PLACES / 4) - 0.4).max() < 0.02


def crate():
    """Level filling, 2 deep, within walls that stand 5 above it."""
    along, heights = _random.uniform([-10, 2], [10, 7], (3000, 2)).T
    across = _random.choice([-10, 10], 3000) + _random.normal(0, 0.02, 3000)
    walls = np.where(np.arange(3000) % 2, [along, across, heights], [across, along, heights])
    return np.vstack([survey(lambda x, y: 2 + 0 * x, 2000, 0.01), walls.T])


def heap(x, y):
    return pile(x, y) - slope(x, y)


@pytest.mark.parametrize(
    ("points", "truth", "most"),
    [
        (points := survey(heap, 2000, 0.003), PILE, 0.005),
        (points[np.hypot(*points.T[:2]) > 1.7], PILE, 0.05),
        (contours(dome), np.pi / 2 * 3.7**2 * 20 / 1.5**0.5, 0.05),
        (rings([(9, 0), (5, 0), (4, 0.6), (3, 1.2), (2, 1.8), (1, 2.4)]), PILE, 0.05),
        (crate(), 800, 0.08),
    ],
    ids=["seen whole", "an unseen top", "contours", "contours around a toe", "a crate's walls"],
)
def test_three_deviations_cover_the_error_of_a_volume(points, truth, most, recwarn):
    found = fit_terrain(points, classify=False).volume(0)
    assert abs(found["net"] - truth) / 3 < found["uncertainty"] < most * truth
