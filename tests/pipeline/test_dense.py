"""Large clouds are merged where they are flat. A small threshold stands in for a large cloud."""

import numpy as np
import pytest
import shapes
from shapes import off_sphere, rms, solid

from surfrecon import PointCloud, reconstruct
from surfrecon.cloud import distinct
from surfrecon.cloud.clean import clean

COUNT = 24_000
SPACING = shapes.spacing(4 * np.pi, COUNT)


@pytest.fixture(autouse=True)
def _plenty(monkeypatch):
    monkeypatch.setattr(distinct, "_PLENTY", 2000)


@pytest.mark.parametrize("noise", [0.05, 0.27])
def test_groups_average_the_noise_and_keep_the_radius(noise):
    points = shapes.sphere(COUNT, noise=noise * SPACING)
    assert len(clean(PointCloud(points)).normals) < COUNT / 4
    mesh = reconstruct(points, voxel_size=0.03)
    assert mesh.topology == solid()
    assert rms(off_sphere(mesh.vertices)) < noise * SPACING / 2


def test_a_thick_sheet_is_left_to_the_wider_averaging():
    found = clean(PointCloud(shapes.sphere(COUNT, noise=0.8 * SPACING)))
    assert len(found.normals) == found.report["points_used"]


def test_a_tile_makes_the_groups_of_its_scan():
    points = shapes.sphere(COUNT)
    half = PointCloud(points[points[:, 0] > 0])
    whole = len(clean(PointCloud(points)).normals)
    assert len(clean(half, share=0.5).normals) == pytest.approx(whole / 2, rel=0.05)


def test_the_edges_of_a_merged_box_still_get_the_pilot_fit():
    found = clean(PointCloud(shapes.box(COUNT, (1, 1, 1))[0]))
    from_edge = 1 - np.sort(np.abs(found.hoods.tree.points), axis=1)[:, 1]
    assert found.doubtful[from_edge < 0.02].mean() > 0.9
    assert not found.doubtful[from_edge > 0.3].any()
