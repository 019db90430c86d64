"""What sensors saw through is no surface."""

import numpy as np
import pytest
import scanner
import shapes
from scanner import TABLE

from surfrecon import (
    InputError,
    InputWarning,
    PointCloud,
    extract_mesh,
    fit_surface,
    load_surface,
    reconstruct,
)
from surfrecon.views.beams import seen_through
from surfrecon.views.views import settle_views

EYES = scanner.ring(5)
VIEWS = scanner.views(TABLE, EYES, noise=0.002, pixels=100)


def beams_of(cloud):
    beams = settle_views(cloud, len(cloud), False, True).beams
    beams.record(cloud)
    return beams


def balance(beams, places):
    ones = np.ones(len(places))
    return seen_through(
        beams, places, shapes.unit(beams.sensors[0] - places), 0.01 * ones, 0 * ones
    )


def test_a_range_image_agrees_with_the_beams_themselves():
    cloud, places = VIEWS[0], shapes.haze(2000, 1.2)
    rays, beams = places - EYES[0], cloud.points - EYES[0]
    # The twin looks at every beam within three pixels.
    near = shapes.unit(rays) @ shapes.unit(beams).T > np.cos(3 * 0.8 / 100 * 1.8)
    beyond = np.linalg.norm(beams, axis=1) - np.linalg.norm(rays, axis=1)[:, None]
    clear = (near.sum(axis=1) > 80) & (np.where(near, beyond, 1).min(axis=1) > 0.03)
    reached = (near & (beyond > 0)).any(axis=1)
    through = balance(beams_of(cloud), places) > 0
    assert through[clear].mean() > 0.99
    assert clear.sum() > 100
    assert not through[~reached].any()


def test_a_panorama_sees_all_around():
    beams = beams_of(PointCloud(shapes.sphere(60_000), viewpoints=np.zeros(3)))
    places = shapes.sphere(500, seed=1)
    assert np.mean(balance(beams, 0.8 * places) > 0) > 0.7  # random beams leave pixels empty
    assert (balance(beams, places) < 0).all()
    assert not balance(beams, 1.2 * places).any()


def test_what_only_one_view_saw_and_the_others_saw_through_is_gone():
    passer_by = scanner.ball((0.15, -0.55, 0.3), 0.15)
    clouds = [
        scanner.view(scanner.union(TABLE, passer_by), EYES[0], noise=0.002, pixels=100),
        *VIEWS[1:],
    ]
    assert passer_by(reconstruct(clouds).vertices).min() > 0.05
    assert passer_by(reconstruct(clouds, keep_outliers=True, trim=0.02).vertices).min() < 0.01


@pytest.fixture(scope="module")
def fence():
    """Two boards on two rails, with a slot between them, before a wall."""
    boards = [scanner.block((0, 0.23 * side, 0), (0.005, 0.2, 0.4)) for side in (-1, 1)]
    boards += [scanner.block((0, 0, 0.35 * side), (0.005, 0.2, 0.05)) for side in (-1, 1)]
    scene = scanner.union(*boards, scanner.block((-2, 0, 0), (1, 3, 3)))
    return fit_surface(
        scanner.views(scene, [(2, y, 0.1) for y in (-0.3, 0, 0.3)], noise=0.004, pixels=160)
    )


@pytest.mark.parametrize("fill_holes", [None, 0.2, "all"])
def test_a_slot_that_was_seen_through_stays_open(fence, fill_holes):
    mesh = extract_mesh(
        fence, fill_holes=fill_holes, voxel_size=0.01, bounds=([-0.2, -1, -1], [0.2, 1, 1])
    )
    between = mesh.vertices[np.abs(mesh.vertices[:, 2]) < 0.25]
    assert np.abs(between[:, 1]).min() > 0.005


def test_the_air_behind_a_sheet_is_outside_where_it_was_seen_and_stays_so_when_saved(
    fence, tmp_path
):
    places = shapes.haze(2000, 0.7) * [0.5, 1, 1] - [0.45, 0, 0]
    air = places[balance(fence._model.beams, places) > 0]
    assert (fence._from_patches(air) < 0).mean() > 0.1
    assert fence.contains(air).mean() < 0.01
    assert fence.contains([-0.05, 0.23, 0])
    fence.save(tmp_path / "fence.npz")
    assert np.array_equal(load_surface(tmp_path / "fence.npz")(places), fence(places))
    arrays = dict(np.load(tmp_path / "fence.npz"))
    np.savez(tmp_path / "fence.npz", **arrays | {"beam_ranges": arrays["beam_ranges"][:-1]})
    with pytest.raises(InputError, match="damaged"):
        load_surface(tmp_path / "fence.npz")


def test_a_mesh_that_blocks_its_own_beams_draws_a_warning(fence):
    with pytest.warns(InputWarning) as heard:
        extract_mesh(fence, trim=0.3, voxel_size=0.03, bounds=([-0.2, -1, -1], [0.2, 1, 1]))
    assert "blocks its own sensors' beams" in str(heard[0].message)


def test_normals_that_face_away_from_an_evident_station_draw_a_warning():
    turn, tilt = np.random.default_rng(0).uniform([0, -0.1], [2 * np.pi, 0.25], (12_000, 2)).T
    rays = np.column_stack([np.cos(turn), np.sin(turn), np.tan(tilt)])
    walls = rays * np.where(rays[:, 1] > 0, 6, -9)[:, None] / rays[:, 1:2]
    walls = walls[np.abs(walls[:, 0]) < 20]
    assert reconstruct(PointCloud(walls, normals=-walls * [0, 1, 0])).report["contested"] == 0
    with pytest.warns(InputWarning, match="evidence for its side conflicts"):
        reconstruct(PointCloud(walls, normals=walls * [0, 1, 0]))


def test_a_place_is_surely_seen_only_where_all_beams_around_it_ended():
    step = np.mgrid[-1:1:200j, -1:1:200j, 0:1].reshape(3, -1).T
    step[step[:, 0] > 0, 2] = -1
    beams = beams_of(PointCloud(step, viewpoints=[0, 0, 9]))
    places = np.c_[np.linspace(-0.1, 0.1, 200), np.zeros((200, 2))]
    arrays = beams, places, np.tile([0.0, 0, 1], (200, 1)), np.full(200, 0.005), np.zeros(200)
    seen, surely = (places[seen_through(*arrays, pixels) < 0, 0].max() for pixels in (1, 4))
    assert -0.02 < surely < 0.005 < seen
