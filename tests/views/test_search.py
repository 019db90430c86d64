import numpy as np
import pytest
from loose_views import lumpy, moved, random_pose, ring_of_views, scattered, worst_error
from shapes import unit

import surfrecon
from surfrecon import InputError, InputWarning, PointCloud
from surfrecon.cloud.read import as_cloud
from surfrecon.views import search, voting
from surfrecon.views.sketch import sketch_view
from surfrecon.views.views import settle_views

pytestmark = pytest.mark.filterwarnings("error")

VIEWS, SENSORS = ring_of_views(6)
STRANGER = ring_of_views(1, seed=5)[0][0]
RNG = np.random.default_rng(0)


@pytest.fixture
def matched(monkeypatch):
    """Grows by one for each pair of views that is matched."""
    calls, real = [], search.likely_poses
    monkeypatch.setattr(search, "likely_poses", lambda *args: calls.append(0) or real(*args))
    return calls


def settled(views, viewpoints=None, align=True):
    cloud = as_cloud(views, viewpoints=viewpoints)
    return settle_views(cloud, len(cloud), align, True)


@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (1e-3, 0), (1e3, 5e6)])
def test_views_are_placed_in_any_order_and_unit(scale, origin):
    truth = [VIEWS[n] * scale + origin for n in (0, 2, 3, 1)]
    found = surfrecon.align(given := scattered(truth))
    assert worst_error(given, found.poses, truth) < 0.005 * scale
    assert np.abs(found.cloud.points - np.vstack(truth)).max() < 0.005 * scale
    assert all(0.3 < view["overlap"] < 1 for view in found.report["views"])
    assert all(view["residual"] < 0.005 * scale for view in found.report["views"])


def test_a_sequence_costs_a_match_for_each_view(matched):
    truth = ring_of_views(12, step=30, points=3000)[0]
    found = surfrecon.align(given := scattered(truth))
    assert worst_error(given, found.poses, truth) < 0.005
    assert len(matched) <= 12


def test_threads_do_not_change_the_poses():
    one, two = (surfrecon.align(scattered(VIEWS[:3]), threads=n).poses for n in (1, 2))
    assert np.array_equal(one, two)


def test_a_stranger_and_a_speck_are_left_out():
    given = [STRANGER, *scattered(VIEWS[:2]), VIEWS[2][:5]]
    with pytest.warns(InputWarning, match="left out") as heard:
        found = surfrecon.align(given)
    assert [str(warning.message) for warning in heard] == found.report["warnings"]
    assert found.report["warnings"] == [
        "view 1 is left out: it fits on no other view",
        "view 4 is left out: it has too few points to be matched",
    ]
    assert [pose is None for pose in found.poses] == [True, False, False, True]
    assert np.abs(found.cloud.points - np.vstack(VIEWS[:2])).max() < 0.005


def test_views_with_no_surface_are_refused():
    line = np.outer(np.linspace(0, 1, 500), [1, 2, 3])
    for views in ([line, line + 1], [np.zeros((50, 3)), np.ones((50, 3))]):
        with pytest.raises(InputError, match="no two views"):
            surfrecon.align(views)


def test_views_that_fit_in_several_ways_are_refused():
    directions = unit(RNG.normal(size=(2, 6000, 3)).reshape(-1, 3))
    domes = np.split(directions[directions[:, 2] > 0][:5000], 2)
    cubes = np.split(directions / np.abs(directions).max(axis=1, keepdims=True), 2)
    for views in (domes, cubes):
        with pytest.raises(InputError, match="equally well in several ways"):
            surfrecon.align(scattered(views))
    with pytest.raises(InputError, match="only one view"):
        surfrecon.align([VIEWS[0]])


def test_views_that_could_slide_stay_where_they_are_given():
    tiles = [RNG.uniform((x, 0, 0), (x + 1.3, 1, 0.001), (4000, 3)) for x in (0, 1)]
    assert np.allclose(surfrecon.align(tiles).poses, np.eye(4), atol=1e-3)


def test_all_that_the_points_carry_moves_with_them():
    pose, cloud = random_pose(1), VIEWS[1]
    second = PointCloud(
        moved(cloud, pose),
        normals=unit(cloud) @ pose[:3, :3].T,
        viewpoints=moved(SENSORS[1], pose),
        colors=np.full(cloud.shape, 7),
        fields={"intensity": np.arange(len(cloud))},
    )
    found = surfrecon.align([VIEWS[0], second]).cloud
    found = found.select(found.views == 1)
    assert np.allclose(found.normals, unit(cloud), atol=0.005)
    assert np.allclose(found.viewpoints, SENSORS[1], atol=0.02)
    assert (found.colors == 7).all()
    assert np.array_equal(found.fields["intensity"], np.arange(len(cloud)))


def test_reconstruct_searches_by_itself_and_does_not_fit_a_stranger():
    given = scattered([*VIEWS[:3], STRANGER])
    with pytest.warns(InputWarning):
        mesh = surfrecon.reconstruct(given)
    assert mesh.report["searched"]
    assert mesh.report["poses"][3] is None
    assert mesh.report["warnings"][0] == "view 4 is left out: it fits on no other view"
    assert np.quantile(np.abs(mesh.vertices - lumpy(unit(mesh.vertices))), 0.99) < 0.01


def test_views_in_their_sensors_frames_are_searched():
    shifted = [view - sensor for view, sensor in zip(VIEWS[:2], SENSORS, strict=False)]
    turn = np.array([[0.5, 0.75**0.5, 0], [-(0.75**0.5), 0.5, 0], [0, 0, 1]])
    given = [shifted[0], shifted[1] @ turn.T]
    poses = settled(given, viewpoints=(0, 0, 0)).poses
    assert worst_error(given, poses, [view - SENSORS[0] for view in VIEWS[:2]]) < 0.005


def test_views_in_one_frame_are_never_searched(monkeypatch):
    monkeypatch.delattr(search, "search_poses")
    floor, wall = (
        RNG.uniform((-2, -2, 0), (2, 2, 0), (8000, 3)),
        RNG.uniform((0, -2, 0), (0, 2, 3), (8000, 3)),
    )
    for views in (VIEWS, [VIEWS[0], VIEWS[1] + 5], [floor, wall]):
        assert np.allclose(settled(views).poses, np.eye(4), atol=0.002)
    assert (settled(scattered(VIEWS[:3]), align=False).poses == np.eye(4)).all()


def test_a_separate_thing_stays_while_a_loose_view_is_placed():
    truth = [*VIEWS[:2], STRANGER + 5, VIEWS[2]]
    given = [*truth[:3], scattered([VIEWS[0], VIEWS[2]])[1]]
    assert worst_error(given, settled(given).poses, truth) < 0.01


def test_a_sensor_is_guessed_from_the_density_of_its_points():
    rays, sensor = unit(RNG.normal(size=(20_000, 3))), np.array([1.0, 0.5, -0.3])
    ranges = ((np.sign(rays) * [3, 2, 1] - sensor) / rays).min(axis=1, keepdims=True)
    sketch = sketch_view(sensor + rays * ranges + 50, np.full(3, np.nan), 2.0)
    stands = [moved(sight.beams.sensors[0], sketch.frame) - 50 for sight in sketch.sights]
    assert np.linalg.norm(stands - sensor, axis=1).min() < 0.15


def test_votes_agree_with_a_plain_count():
    points, normals = RNG.uniform(0, 8, (60, 3)), unit(RNG.normal(size=(60, 3)))
    pose, signs = random_pose(2), RNG.choice([-1, 1], (60, 1))
    moving = voting.pair_table(points, normals, 1.0)
    fixed = voting.pair_table(moved(points, pose), signs * normals @ pose[:3, :3].T, 1.0)
    poses, votes = voting.voted_poses(moving, fixed, np.arange(60))
    lengths = np.linalg.norm(points[:, None] - points, axis=2)
    # Every pair of a voter finds itself, whichever way the normals point, and few find another.
    assert np.abs(votes - (lengths > 1.5).sum(axis=1)).max() <= 2
    assert np.abs(poses[:, :3, :3] - pose[:3, :3]).max() < 0.2
