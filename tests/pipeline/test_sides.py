"""Which way bare points face, and which of their pieces are solid."""

import numpy as np
import pytest
import shapes
from shapes import BALL, solid

from surfrecon import PointCloud, clean_cloud, fit_surface, reconstruct
from surfrecon.samples.stages import Sampling, average_points, choose_samples
from surfrecon.sides.local import orient_pieces
from surfrecon.sides.stations import _Density, find_stations

ROOM = np.array([4, 3, 1.4])
SHIFT = np.array([50, -20, 7])
FRAMES = {"level": np.eye(3), "tilted": np.array([[2, -1, 2], [2, 2, -1], [-1, 2, 2]]) / 3}


def inward(cloud):
    return np.mean(np.sum(cloud.normals * (cloud.points - SHIFT), axis=1) < 0)


@pytest.mark.parametrize("stations", [[(1, -0.5, 0)], [(2.5, 1, 0), (-2.5, -1, 0.2)]], ids=len)
def test_the_density_shows_that_a_scanner_stood_within(stations):
    rng, scans = np.random.default_rng(0), []
    for station in stations:
        turn, tilt = rng.uniform([0, -1], [2 * np.pi, 1.5], (8000, 2)).T
        rays = np.column_stack([np.cos(turn), np.sin(turn), np.tan(tilt)])
        scans.append(
            station + rays * ((np.sign(rays) * ROOM - station) / rays).min(axis=1)[:, None]
        )
    assert inward(clean_cloud(np.vstack(scans) + SHIFT)) > 0.99


def test_a_search_that_drifts_into_the_scanners_own_base_keeps_its_start(monkeypatch):
    turn, tilt = np.random.default_rng(0).uniform([0, -1], [2 * np.pi, 1.5], (8000, 2)).T
    rays = np.column_stack([np.cos(turn), np.sin(turn), np.tan(tilt)])
    walls, base = rays * (ROOM / np.abs(rays)).min(axis=1)[:, None], shapes.sphere(200)
    normals = np.vstack([-np.trunc(1.0001 * walls / ROOM), base])
    cloud = PointCloud(np.vstack([walls, 0.08 * base - [0, 0, 0.2]]), normals=normals)
    table = choose_samples(average_points(cloud, None, 1.0)[1], Sampling(keep_outliers=True))

    def sink(density, places, number, random):
        return places[number] - [0, 0, 0.1 * np.ptp(density.points[:, 2]) / (2 * ROOM[2])]

    monkeypatch.setattr("surfrecon.sides.stations._Density.refined", sink)
    (station,) = find_stations(orient_pieces(table, None, False)[0], sided=True)
    assert station == pytest.approx([0, 0, 0], abs=1e-3)


def test_the_light_of_stations_and_its_misfit_are_as_their_formulas_say():
    random = np.random.default_rng(0)
    points, normals, places = shapes.haze(50, 1), shapes.sphere(50), random.normal(size=(3, 3))
    logs, weights = random.normal(size=50), random.dirichlet(np.ones(50))
    density = _Density(0.2, *(np.float32(part) for part in (points, normals, ROOM, logs, weights)))
    beams = places[:, None] - points
    rays = shapes.unit(beams.reshape(-1, 3)).reshape(beams.shape)
    cosines, level = np.sum(rays * normals, axis=2), np.hypot(rays[..., 0], rays[..., 1])
    light = np.maximum(cosines, 0.2 * abs(cosines) + 0.01) / np.sum(beams**2, 2) / level.clip(0.1)
    assert density.light(places) == pytest.approx(light, rel=1e-3)
    errors, robust = logs - np.log(light[0]), weights
    for _ in range(4):
        losses = 1 + ((errors - np.average(errors, weights=robust)) / 0.4) ** 2
        robust = weights / losses
    assert density.misfit(np.float32(light))[0] == pytest.approx(weights @ np.log(losses), 1e-4)


def test_the_walls_of_a_street_face_a_sweep_that_never_saw_the_ground():
    turn, tilt = np.random.default_rng(0).uniform([0, -0.1], [2 * np.pi, 0.25], (12_000, 2)).T
    rays = np.column_stack([np.cos(turn), np.sin(turn), np.tan(tilt)])
    points = rays * np.where(rays[:, 1] > 0, 6, -9)[:, None] / rays[:, 1:2]
    assert inward(clean_cloud(points[np.abs(points[:, 0]) < 30] + SHIFT)) > 0.99


@pytest.mark.parametrize("seed", range(4))
def test_a_field_does_not_face_the_mirror_images_of_its_stations(seed):
    rng, stations = np.random.default_rng(seed), np.array([[0, 0, 1.5], [2, 1, 1.7]])
    turn, tilt = rng.uniform([0, -1], [2 * np.pi, -0.1], (12_000, 2)).T
    rays, starts = (
        np.column_stack([np.cos(turn), np.sin(turn), np.tan(tilt)]),
        stations[[0, 1] * 6000],
    )
    points = starts - rays * starts[:, 2:] / rays[:, 2:] + rng.normal(0, 0.002, rays.shape)
    assert np.mean(clean_cloud(points + SHIFT).normals[:, 2] > 0) > 0.99


@pytest.mark.parametrize("frame", FRAMES)
def test_furniture_makes_an_even_shell_a_room(frame):
    def faces_in(*parts):
        return inward(clean_cloud(np.vstack(parts) @ FRAMES[frame] + SHIFT))

    assert faces_in(shapes.box(6000, ROOM)[0]) < 0.01
    table = shapes.square(160) - [0, 0, 0.6]
    rooms = (shapes.box(6000, ROOM, seed=seed)[0] for seed in range(10))
    assert sum(faces_in(walls, table) > 0.98 for walls in rooms) >= 7


@pytest.mark.parametrize("frame", FRAMES)
def test_inward_normals_make_a_shell_of_walls_and_floors_a_room(frame):
    points, normals = (part @ FRAMES[frame] for part in shapes.box(3000, ROOM))
    assert inward(clean_cloud(PointCloud(points + SHIFT, normals=-normals))) > 0.99


def test_a_dense_spot_on_a_ball_is_no_station():
    spot = shapes.sphere(600_000, seed=1)
    assert fit_surface(np.vstack([shapes.sphere(), spot[spot[:, 2] > 0.98]])).closed


@pytest.mark.parametrize("seed", range(2))
def test_an_object_whose_density_falls_along_it_is_no_room(seed):
    points = shapes.sphere(60_000, seed=seed) * [0.3, 0.3, 1]
    kept = np.random.default_rng(77).random(len(points)) < np.exp(-2 * (points[:, 2] + 1))
    assert reconstruct(points[kept]).volume == pytest.approx(0.3**2 * BALL, rel=0.01)


def test_a_roof_faces_the_sky_whatever_its_neighbours_say():
    # Two sheets joined by a fold: by their votes alone, one would face the ground.
    x, y, _ = shapes.square(6000).T
    turn = np.pi * (5 * x).clip(0, 1)
    along = np.where(x < 0, x, np.sin(turn) / 5 / np.pi - 4 * (x - 0.2).clip(0))
    cloud = clean_cloud(np.column_stack([along, y, (1 - np.cos(turn)) / 5 / np.pi]))
    assert (cloud.normals[cloud.points[:, 0] < -1.3, 2] > 0).all()


def test_the_parts_of_a_scan_from_one_side_all_face_that_side():
    # Two upright plates, joined by a narrow neck with half a twist in it.
    along, up, _ = (shapes.square(12_000) * [3, 1, 0]).T
    turn = np.pi * (along / 2 + 0.5).clip(0, 1)
    points = np.column_stack([up * np.sin(turn), along, up * np.cos(turn)])
    cloud = clean_cloud(points[(np.abs(along) > 1) | (np.abs(up) < 0.15)] + SHIFT)
    assert abs(cloud.normals[np.abs(cloud.points[:, 1] - SHIFT[1]) > 1.2, 0].mean()) > 0.99


@pytest.mark.parametrize(("noise", "kept"), [(0.0, True), (0.06, False)])
def test_a_sparse_piece_is_dropped_if_it_is_crumpled(noise, kept):
    points = np.vstack([shapes.square(8000) / 4, shapes.square(150, noise=noise) - [0, -4, 0]])
    assert np.mean(clean_cloud(points).points[:, 1] > 2) == pytest.approx(kept * 150 / 8150, 0.1)


def test_a_cavity_needs_no_normals():
    mesh = reconstruct(np.vstack([shapes.sphere(), shapes.sphere(600, seed=1) / 2]))
    assert mesh.topology == solid(parts=2)
    assert mesh.volume == pytest.approx(BALL * 7 / 8, rel=0.01)


@pytest.mark.parametrize("seed", [0, 2, 8])
def test_small_solids_side_by_side_are_all_kept(seed):
    centres = 3.0 * np.indices((4, 3, 3)).reshape(3, -1).T
    mesh = reconstruct(shapes.sphere(36 * 60, seed=seed) + centres.repeat(60, axis=0))
    assert mesh.topology == solid(parts=36)
    assert mesh.volume == pytest.approx(36 * BALL, rel=0.03)


def test_a_sheet_beside_a_solid_stays_a_sheet():
    theta = fit_surface(np.vstack([shapes.holed_sphere(), shapes.square(300) / 2 + [3, 0, 0]]))
    assert (theta.closed, theta.report["surface"]) == (False, "open")
    mesh = reconstruct(np.vstack([shapes.holed_sphere(), shapes.square(300) / 2 + [3, 0, 0]]))
    assert mesh.topology == shapes.sheet(parts=2)


def test_a_long_tube_stays_open():
    turn, along, _ = shapes.square(4000).T
    mesh = reconstruct(np.column_stack([5 * along, np.cos(np.pi * turn), np.sin(np.pi * turn)]))
    assert mesh.topology == shapes.sheet(holes=2)


def test_a_viewpoint_turns_only_what_it_sees():
    cloud = clean_cloud(shapes.holed_sphere(3000, height=0.5), viewpoint=[0, 0, -5])
    assert (np.sum(cloud.normals * cloud.points, axis=1) > 0).all()


def test_a_subject_faces_the_camera_at_the_origin():
    assert (clean_cloud(np.add(-shapes.dome(), [0, 0, 4])).normals[:, 2] < 0.3).all()
