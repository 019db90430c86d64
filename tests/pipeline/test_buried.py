"""Solids that overlap, each sampled whole, give their union, and what only lies within stays."""

import numpy as np
import pytest
import shapes
from shapes import BALL, solid

from surfrecon import PointCloud, reconstruct
from surfrecon.samples import buried
from surfrecon.samples.buried import without_buried
from surfrecon.samples.stages import average_points
from surfrecon.samples.table import with_neighbours

pytestmark = pytest.mark.filterwarnings("ignore:the mesh misses", "ignore:sheets of points pass")


def ball(count, radius, centre, seed=0):
    normals = shapes.sphere(count, seed=seed)
    return np.hstack([radius * normals + centre, normals])


def box(count, half, centre, seed=0):
    points, normals = shapes.box(count, half, seed=seed)
    return np.hstack([points + centre, normals])


def cloud(parts, normals):
    rows = np.vstack(parts)
    return PointCloud(rows[:, :3], normals=rows[:, 3:] if normals else None)


def share_kept(parts, normals):
    table = with_neighbours(average_points(cloud(parts, normals), None, 1.0)[1])
    return without_buried(table).masses.sum() / table.masses.sum()


@pytest.mark.parametrize("normals", [True, False])
def test_two_balls_give_their_union(normals):
    mesh = reconstruct(cloud([ball(2500, 1, 0), ball(2500, 1, [1, 0, 0], 1)], normals))
    assert mesh.topology == solid()
    # The lens that they share has 5/16 of a ball's volume.
    assert mesh.volume == pytest.approx((2 - 5 / 16) * BALL, rel=0.01)


@pytest.mark.parametrize("normals", [True, False])
def test_boxes_that_share_their_top_and_bottom_give_their_union(normals):
    parts = [box(3000, (1, 0.5, 0.5), 0), box(3000, (0.5, 1, 0.5), [0.5, 0.5, 0], 1)]
    mesh = reconstruct(cloud(parts, normals))
    assert mesh.topology == solid()
    assert mesh.volume == pytest.approx(3, rel=0.01)


@pytest.mark.parametrize("normals", [True, False])
def test_a_large_scan_loses_just_what_is_buried(normals, monkeypatch):
    monkeypatch.setattr("surfrecon.samples.buried._TRIAL", 3000)
    parts = [ball(6000, 1, 0), ball(6000, 1, [1, 0, 0], 1)]
    assert share_kept(parts, normals) == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("normals", [True, False])
@pytest.mark.parametrize(
    "parts",
    [
        pytest.param([ball(3000, 1, 0), ball(1000, 0.55, 0.05)], id="hollow"),
        pytest.param([ball(4000, 1, 0), ball(1800, 0.65, 0), ball(400, 0.3, 0)], id="nested"),
        pytest.param([ball(2000, 1, 0), ball(2000, 1, [2.02, 0, 0])], id="side by side"),
        pytest.param([box(4000, (1, 1, 0.2), [0, 0, z]) for z in (0, 0.55)], id="slot"),
    ],
)
def test_what_is_not_buried_stays(parts, normals):
    assert share_kept(parts, normals) == 1


@pytest.mark.parametrize("normals", [True, False])
def test_a_cupboard_on_the_floor_of_a_room_stays(normals):
    room = box(8000, (2, 1.5, 1.2), 0) * [1, 1, 1, -1, -1, -1]
    assert share_kept([room, box(800, (0.5, 0.5, 0.5), [0.3, 0, -0.7])], normals) == 1


def test_a_sunk_sheet_that_mostly_lies_open_stays(monkeypatch):
    # Deep folds are out of the ball's reach, and a few places in them are sealed by chance.
    parts = [ball(4000, 1, 0), ball(300, 0.3, 0, 1)]
    monkeypatch.setattr(buried, "_sunk_sheets", lambda table: np.zeros(len(table.masses), int))
    assert share_kept(parts, normals=False) == 1
