"""h(x, y): its search against a slow twin, its accuracy, its gaps and its refusals."""

from functools import partial

import numpy as np
import pytest
import shapely
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import Delaunay
from sites import UTM, hills, slope, survey, write_las

from surfrecon import InputError, InputWarning, PointCloud
from surfrecon._support.parallel import running
from surfrecon.terrain.fit import fit_terrain
from surfrecon.terrain.kriging import Kriging
from surfrecon.terrain.search import Ground, make_block

pytestmark = pytest.mark.filterwarnings("error")
PLACES = np.random.default_rng(9).uniform(-9, 9, (2, 2000))


def ground_of(*parts):
    return Ground([partial(lambda block: block, make_block(part)) for part in parts])


@pytest.mark.parametrize("sectors", [1, 8])
def test_the_search_across_blocks_finds_what_a_full_scan_finds(sectors):
    points = survey(slope, 600)
    points = points[np.hypot(*points.T[:2]) > 5]
    ground = ground_of(points[points[:, 0] < 1], points[points[:, 0] >= 1])
    places = 1.5 * PLACES.T[:50]
    numbers, distances = ground.search(places, sectors, 3)
    for place, found, far in zip(places, numbers, distances, strict=True):
        steps = (points[:, :2] - place) @ [1, 1j]
        sector = np.floor(np.angle(steps) / (2 * np.pi) * sectors) % sectors
        expected = np.concatenate([np.sort(abs(steps[sector == s]))[:3] for s in range(sectors)])
        taken = np.linalg.norm(ground.take(found[found >= 0])[0] - place, axis=1)
        np.testing.assert_allclose(np.sort(taken), np.sort(expected))
        np.testing.assert_allclose(far[found >= 0], taken)


def test_a_search_leaves_out_the_points_within_a_distance():
    points = survey(slope, 600)
    beyond = np.linspace(0, 30, 50)[:, None]
    distances = ground_of(points).search(PLACES.T[:50], 1, 3, beyond=beyond)[1]
    every = np.linalg.norm(PLACES.T[:50, None] - points[:, :2], axis=2)
    np.testing.assert_allclose(distances, np.sort(np.where(every > beyond, every, np.inf))[:, :3])


def test_blocks_and_threads_change_no_height_even_on_a_grid_with_a_lake():
    x, y = np.mgrid[-10:10:0.25, -10:10:0.25].reshape(2, -1)
    points = np.column_stack([x, y, hills(x, y)])[np.hypot(x, y) > 4]
    places = np.random.default_rng(0).uniform(-10, 10, (40_000, 2))
    with running(1):
        whole = Kriging(ground_of(points)).heights(places)
    with running(3):
        parts = ground_of(points[points[:, 1] >= 1], points[points[:, 1] < 1])
        np.testing.assert_array_equal(Kriging(parts).heights(places), whole)


@pytest.mark.parametrize(("scale", "shift"), [(1, UTM), (1e-6, 0), (1e6, 0)])
def test_beats_a_tin_in_any_units(scale, shift):
    points, truth = survey(hills, noise=0.01), hills(*PLACES)
    tin = LinearNDInterpolator(points[:, :2], points[:, 2])(*PLACES)
    h, places = fit_terrain(points * scale + shift), np.c_[PLACES.T, truth] * scale + shift
    errors = h(*places.T[:2]) - places[:, 2]
    assert np.abs(errors).mean() / scale < 0.85 * np.abs(tin - truth).mean()
    assert 0.5 < (errors / h.std(*places.T[:2])).std() < 1.3


def test_noise_is_found_and_smoothed_away():
    h = fit_terrain(survey(slope, noise=0.05))
    assert (h(*PLACES) - slope(*PLACES)).std() < 0.4 * 0.05
    assert h.report["noise"] == pytest.approx(0.05, rel=0.15)
    assert h.report["leave_one_out"]["rms"] == pytest.approx(0.05, rel=0.15)


def test_a_lake_stays_flat_and_is_less_certain():
    points = survey(lambda x, y: np.maximum(np.hypot(x, y) - 6, 0), 10_000)
    h = fit_terrain(points[points[:, 2] > 0])
    assert np.abs(h(*PLACES[:, np.hypot(*PLACES) < 5])).max() < 0.1
    assert h.std(0, 0) > 5 * h.std(8, 0)


def test_a_bank_does_not_ring():
    heights = fit_terrain(survey(lambda x, y: 0.5 * (x + 0.3 * y > 0)))(*PLACES)
    assert -1e-9 < heights.min() < heights.max() < 0.5 + 1e-9


def test_voids_are_the_long_triangles_of_the_full_triangulation():
    points = survey(slope)
    points = points[(np.hypot(*(points[:, :2] - 4).T) > 3) & (np.hypot(*(points[:, :2] + 4).T) > 1)]
    corners = points[Delaunay(points[:, :2]).simplices, :2]
    short = np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2).max(axis=1) <= 3.5
    h = fit_terrain(points, fill_holes=3.5)
    assert h.outline.area == pytest.approx(shapely.area(shapely.polygons(corners[short])).sum())
    np.testing.assert_allclose(h([4, -4], [4, -4]), [np.nan, slope(-4, -4)], atol=1e-6)


def test_three_points_give_their_plane_and_repeats_are_averaged():
    h = fit_terrain([[0, 0, 0.99], [0, 0, 1.01], [10, 0, 2], [0, 10, 3]])
    np.testing.assert_allclose(h([0, 2, 10], [0, 3, 0]), [1, 1.8, 2], atol=1e-6)
    assert np.isnan(h(np.nan, 0))


def test_the_ground_classes_are_chosen_once_for_the_survey(tmp_path):
    points, trees = survey(slope), np.arange(4000) % 5 == 0
    points[trees, 2] += np.random.default_rng(1).uniform(2, 9, trees.sum())
    h = fit_terrain(PointCloud(points, classes=np.where(trees, 5, 2)))
    np.testing.assert_allclose(h(*PLACES), slope(*PLACES), atol=1e-6)
    assert (h.report["classes_used"], h.report["points_used"]) == ([2], 3200)
    files = [write_las(tmp_path / "a.las", points, np.where(trees, 5, 2))]
    files.append(write_las(tmp_path / "b.las", survey(slope, 500, seed=1), 0))
    assert fit_terrain(files).report["points_used"] == 3700  # It was never classified.
    roofs = [write_las(tmp_path / f"{c}.las", survey(slope, 90) + 5, c) for c in (1, 6)]
    keys = write_las(tmp_path / "keys.las", survey(slope, 50, seed=2), 8)
    report = fit_terrain([*roofs, *files, keys]).report
    assert (report["classes_used"], report["points_used"]) == ([2, 8], 3750)
    assert fit_terrain(roofs[1]).report["points_used"] == 90
    with pytest.warns(InputWarning, match="not bare earth"):
        fit_terrain(points, all_points=True)


@pytest.mark.parametrize("shift", [0, 0.01])
def test_an_overhang_points_to_reconstruct(shift):
    points = survey(slope)
    with pytest.warns(InputWarning, match="overhangs, use `surfrecon reconstruct`"):
        fit_terrain(np.vstack([points, points[points[:, 0] > 5] + [shift, 0, 3]]), classify=False)


def test_dense_noisy_points_draw_no_warning():
    assert fit_terrain(survey(slope, 100_000, noise=0.06)).report["noise"] > 0.05


def test_a_far_site_and_a_boundary_past_the_points_are_named():
    with pytest.warns(InputWarning, match="small part of their hull"):
        fit_terrain(np.vstack([survey(slope) + UTM, survey(slope, 20)]))
    with pytest.warns(InputWarning, match=r"4\d.\d% of the boundary"):
        fit_terrain(survey(slope), boundary=shapely.box(0, 0, 20, 5))


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        (survey(hills) * [1e-5, 1e-5, 1] + [8.5, 47.3, 400], {}, "in degrees"),
        (PointCloud(survey(slope) + 120, crs="EPSG:4326"), {}, "no latitude"),
        (survey(slope) * [1, 1, 0] - [0, 0, 9999], {}, "no data"),
        (survey(hills) * [1, 0, 1], {}, "on one line"),
        ([[1, 2, 3]], {}, "on one line"),
        (survey(slope) + UTM, {"boundary": shapely.box(8, 47, 9, 48)}, "longitude and latitude"),
        (survey(slope), {"boundary": shapely.box(20, 0, 30, 5)}, "misses the points"),
        (survey(slope), {"boundary": shapely.LineString([(0, 0), (1, 1)])}, "no polygon"),
        (survey(slope), {"boundary": shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)])}, "Self-"),
        (survey(slope), {"boundary": [1, 2]}, "must be a GeoJSON"),
        (survey(slope), {"classes": 2}, "no classes"),
        (survey(slope), {"crop": [[50, 0, 0], [60, 1, 1]]}, "no points are left"),
        (survey(slope), {"fill_holes": -1}, "fill_holes"),
    ],
)
def test_refusals_name_the_cause(points, options, cause):
    with pytest.raises(InputError, match=cause):
        fit_terrain(points, **options)
