"""Where views pile up, the points within their disagreement count as one."""

import numpy as np
import pytest
import shapes
from shapes import off_sphere

from surfrecon import PointCloud, reconstruct
from surfrecon.samples import stages
from surfrecon.samples.points import sorted_points


def test_a_dense_view_keeps_its_points_beside_a_coarse_one_that_disagrees():
    cloud = PointCloud(shapes.square(30_000), views=np.arange(30_000) % 50 // 49)
    assert len(sorted_points(cloud, disagreement=0.05, most=16)[0].masses) > 27_000


def test_dense_points_go_into_cells_and_sparse_ones_stay():
    points = np.vstack(
        [shapes.square(20_000, noise=0.01), shapes.square(500) + np.array([3, 0, 0])]
    )
    table = sorted_points(
        PointCloud(points, views=np.arange(len(points)) % 3), disagreement=0.02, most=16
    )[0]
    assert table.masses.sum() == len(points) > 4 * len(table.masses)
    assert np.mean(table.masses[table.points[:, 0] > 1.5] == 1) > 0.9
    sums = [np.bincount(table.places, column) for column in points.T]
    np.testing.assert_allclose(np.transpose(sums) / table.masses[:, None], table.points, atol=1e-12)
    assert np.quantile(np.linalg.norm(table.points[table.places] - points, axis=1), 0.99) < 0.06


def test_piled_views_give_the_same_surface_and_score_from_fewer_points(monkeypatch):
    views = [
        (1 + 0.006 * (seed - 2)) * shapes.sphere(12_000, noise=0.01, seed=seed) for seed in range(5)
    ]
    monkeypatch.setattr(stages, "_FEW", 10**9)
    whole = reconstruct(views, align=False)
    monkeypatch.setattr(stages, "_FEW", 5000)
    thinned = reconstruct(views, align=False)
    assert thinned.topology == whole.topology
    assert not np.array_equal(thinned.faces, whole.faces)
    assert off_sphere(thinned.vertices).mean() < 1.3 * off_sphere(whole.vertices).mean()
    assert thinned.report["points_used"] > 0.99 * 60_000
    for key in ("held_out_error", "noise", "spacing"):
        assert thinned.report[key] == pytest.approx(whole.report[key], rel=0.3)
