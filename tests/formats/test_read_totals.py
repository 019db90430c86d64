"""Tables in which a spreadsheet has summed up the points."""

import numpy as np
import pytest

from surfrecon import read_points

pytestmark = pytest.mark.filterwarnings("error")

POINTS = np.random.default_rng(0).uniform([0, -5, 100], [60, 5, 103], (30, 3)).round(3)
SUMS = POINTS.sum(axis=0)


def row(label, values):
    return ",".join([*([] if label is None else [label]), *(f"{v:.3f}" for v in values)])


def read(folder, lines):
    (folder / "a.csv").write_text("\n".join(lines))
    return read_points(folder / "a.csv").points


@pytest.mark.parametrize("name", ["peg", "17"])
@pytest.mark.parametrize("at", [0, 30])
@pytest.mark.parametrize(
    "summary",
    [
        [row("Total", SUMS)],
        [row("", SUMS)],
        [row("Razem", SUMS.round())],
        ["Total:,,,3045.2"],
        [row("Sum", SUMS), "", row("Average", SUMS / 30), row("Std. dev.", POINTS.std(axis=0))],
        [row("Min", POINTS.min(axis=0)), row("Max", POINTS.max(axis=0))],
    ],
)
def test_a_summary_is_no_point(tmp_path, name, at, summary):
    rows = [row(name, point) for point in POINTS]
    lines = ["name,x,y,z", *rows[:at], *summary, *rows[at:]]
    np.testing.assert_array_equal(read(tmp_path, lines), POINTS)


def test_subtotals_and_bare_sums(tmp_path):
    rows = [row("peg", point) for point in POINTS]
    lines = [*rows[:9], row("peg Total", POINTS[:9].sum(0)), *rows[9:], row("Grand Total", SUMS)]
    np.testing.assert_array_equal(read(tmp_path, lines), POINTS)
    np.testing.assert_array_equal(read(tmp_path, [row(None, p) for p in [*POINTS, SUMS]]), POINTS)


def test_points_that_only_resemble_a_summary_stay(tmp_path):
    codes = ["total station", "MAX", "SUM"] * 10
    assert len(read(tmp_path, list(map(row, codes, POINTS)))) == 30
    around_zero = [*np.eye(3), *-np.eye(3), np.zeros(3)]
    assert len(read(tmp_path, [row(None, point) for point in around_zero])) == 7
