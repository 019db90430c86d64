"""The object alone: off its support, with a flat base, and upright."""

import numpy as np
import pytest
import shapes
import trimesh
from scipy.spatial.transform import Rotation

import surfrecon
from surfrecon.cli.summary import show
from surfrecon.export.options import OutputOptions
from surfrecon.export.result import write_result

SIZE = np.array([0.6, 0.4, 0.5])
TURN, SHIFT = Rotation.from_rotvec([2.0, 0.7, -0.4]).as_matrix(), np.array([0.3, 0, 2])


def carton(size=SIZE, at=(0, 0), count=4000):
    """Points on all faces but the bottom, which lies on z = 0."""
    box = trimesh.creation.box(size).apply_translation([*at, size[2] / 2])
    points = trimesh.sample.sample_surface(box, count, seed=0)[0]
    return points[points[:, 2] > 1e-9]


def table(waves=0.0):
    x, y = np.random.default_rng(1).uniform(-1, 1, (2, 5000))
    points = np.c_[x, y, waves * np.sin(4 * x) * np.cos(3 * y)]
    return points[(abs(points[:, :2]) > SIZE[:2] / 2).any(axis=1)]


def tilted(*parts):
    points = np.vstack(parts)
    return np.random.default_rng(2).normal(points, 0.001) @ TURN.T + SHIFT


@pytest.fixture(scope="module")
def theta():
    other = carton(np.full(3, 0.15), (0.7, 0.6), 400)
    return surfrecon.fit_surface(tilted(carton(), table(0.008), other), isolate=True)


@pytest.fixture(scope="module")
def mesh(theta):
    return surfrecon.extract_mesh(theta)


def test_the_thing_is_a_solid_on_its_uneven_support(mesh, capsys):
    assert (mesh.topology.parts, mesh.topology.genus, mesh.report["warnings"]) == (1, 0, [])
    assert mesh.volume == pytest.approx(SIZE.prod(), rel=0.02)
    found = mesh.report["object"]
    assert "wall" not in mesh.report
    assert found["support"]["up"] @ TURN[:, 2] > np.cos(np.radians(1))
    assert found["on_support"] == pytest.approx(len(table()), rel=0.05)
    assert found["elsewhere"] == pytest.approx(400 * 5 / 6, rel=0.2)
    show(mesh.report, as_json=False)
    assert f"{found['on_support']:,} points of the support" in capsys.readouterr().out


@pytest.mark.parametrize(("name", "axes"), [("a.stl", [0, 1, 2]), ("a.glb", [0, 2, 1])])
def test_it_stands_square_on_a_flat_base(mesh, tmp_path, name, axes):
    options = OutputOptions(on_bed=name == "a.stl", scale=10)
    pose = np.array(write_result(mesh, None, tmp_path / name, options)["object"]["pose"])
    written = trimesh.load(tmp_path / name, force="mesh")
    assert written.extents[axes] == pytest.approx(10 * SIZE, abs=0.15)
    base = np.abs(written.triangles[..., axes[2]]).max(axis=1) < 1e-5
    assert written.area_faces[base].sum() == pytest.approx(100 * SIZE[0] * SIZE[1], rel=0.05)
    moved = mesh.vertices @ pose[:3, :3].T + pose[:3, 3]
    assert np.allclose([moved.min(axis=0), moved.max(axis=0)], written.bounds, atol=1e-5)


def test_python_stands_it_as_the_command_does(mesh, tmp_path):
    write_result(mesh, None, tmp_path / "a.ply", OutputOptions(on_bed=True, size=6))
    placed = mesh.resized(6).on_bed()
    assert placed.vertices == pytest.approx(
        trimesh.load(tmp_path / "a.ply", process=False).vertices, abs=1e-5
    )
    assert placed.untransformed().vertices == pytest.approx(mesh.vertices)
    for each, scale in ((mesh, 1), (placed, 10), (mesh.transformed(scale=2), 2)):
        each.save(tmp_path / "a.glb")
        extents = trimesh.load(tmp_path / "a.glb", force="mesh").extents
        assert extents / scale == pytest.approx(SIZE[[0, 2, 1]], abs=0.015)
    by_hand = mesh.turned("z").on_bed().vertices
    assert np.ptp(by_hand, axis=0) == pytest.approx(np.ptp(mesh.vertices, axis=0))


@pytest.mark.parametrize("first", [True, False])
def test_the_base_is_still_flat_with_few_faces(mesh, first):
    few = mesh.simplified(300).on_bed() if first else mesh.on_bed().simplified(300)
    base = np.abs(few.vertices[few.faces, 2]).max(axis=1) < 1e-12
    area = few.to_trimesh().area_faces[base].sum()
    assert area == pytest.approx(SIZE[0] * SIZE[1], rel=0.05)


@pytest.mark.filterwarnings("ignore:.* has no point near it")
def test_a_thing_that_touches_a_wall_is_found():
    y, z = np.random.default_rng(3).uniform((-1, 0), (1, 1.5), (5000, 2)).T
    wall = np.c_[0 * y - 0.3, y, z][(np.abs(y) > 0.2) | (z > 0.25)]
    scan = np.vstack([carton(SIZE * [1, 1, 0.5]), table()])
    mesh = surfrecon.reconstruct(tilted(scan[scan[:, 0] > -0.2999], wall), isolate=True)
    assert mesh.report["object"]["support"]["up"] @ TURN[:, 2] > 0.999
    assert mesh.volume == pytest.approx(SIZE.prod() / 2, rel=0.05)


def test_a_saved_surface_keeps_its_support(theta, mesh, tmp_path):
    theta.save(tmp_path / "a.surface")
    again = surfrecon.extract_mesh(surfrecon.load_surface(tmp_path / "a.surface"))
    assert again.volume == pytest.approx(mesh.volume)


def test_a_larger_wall_is_neither_the_support_nor_the_thing():
    y, z = np.random.default_rng(3).uniform((-1.5, 0), (1.5, 2), (7000, 2)).T
    scan = tilted(carton(), table(), np.c_[0 * y - 1, y, z])
    found = surfrecon.fit_surface(scan, isolate=True).report["object"]
    assert found["support"]["up"] @ TURN[:, 2] > 0.999
    assert found["elsewhere"] == pytest.approx(7000, rel=0.05)


@pytest.mark.filterwarnings("ignore:.* has no point near it")
def test_a_seat_gets_a_wall_and_no_balloon():
    u, v = np.random.default_rng(4).uniform(-0.2, 0.2, (2, 1200))
    seat, back = np.c_[u, v, 0 * u + 0.4], np.c_[0 * u - 0.2, v, u + 0.6]
    legs = [carton([0.03, 0.03, 0.4], (x, y), 200) for x in (-0.18, 0.18) for y in (-0.18, 0.18)]
    theta = surfrecon.fit_surface(tilted(seat, back, *legs, table()), isolate=True)
    mesh, beside = surfrecon.extract_mesh(theta), np.array([0.06, 0, 0.06])
    assert (mesh.topology.closed, mesh.topology.parts) == (True, 1)
    middles = np.array([(0, 0, 0.4), (-0.2, 0, 0.6)])
    assert not theta.contains(tilted(middles + beside, middles - beside)).any()
    heights = (mesh.vertices - SHIFT) @ TURN[:, 2]
    assert [heights.min(), heights.max()] == pytest.approx([0, 0.8], abs=0.02)


@pytest.mark.filterwarnings("ignore:.* has no point near it")
@pytest.mark.parametrize("depth", [0.05, None])
def test_a_cup_is_hollow_and_has_a_bottom_even_if_that_was_not_seen(depth):
    turn, z = np.random.default_rng(5).uniform(0, (2 * np.pi, 0.4), (7000, 2)).T
    radii = np.where((np.arange(7000) % 2) & (z > 0.05), 0.14, 0.19)
    wall, disc = np.c_[radii * np.cos(turn), radii * np.sin(turn), z], 0.19 * shapes.square(1200)
    radii = np.linalg.norm(disc, axis=1)
    rim, bottom = disc[(radii > 0.14) & (radii < 0.19)] + [0, 0, 0.4], disc[radii < 0.14]
    parts = [wall, rim, table()] + ([] if depth is None else [np.add(bottom, (0, 0, depth))])
    theta = surfrecon.fit_surface(tilted(*parts), isolate=True)
    axis = tilted(np.outer([0.01, 0.1, 0.25, 0.38], [0, 0, 1]))
    assert theta.contains(axis).tolist() == [True, False, False, False]
    volume = np.pi * (0.19**2 * 0.4 - 0.14**2 * 0.35)
    assert surfrecon.extract_mesh(theta).volume == pytest.approx(
        volume, rel=0.1 if depth is None else 0.03
    )


@pytest.mark.filterwarnings("ignore:.* has no point near it")
def test_a_cup_whose_wall_is_one_sheet_of_points_gets_no_lid():
    turn, z = np.random.default_rng(5).uniform(0, (2 * np.pi, 0.4), (4000, 2)).T
    disc = 0.19 * shapes.square(1000) + np.array([0, 0, 0.03])
    parts = np.c_[0.19 * np.cos(turn), 0.19 * np.sin(turn), z], disc[np.hypot(*disc.T[:2]) < 0.19]
    theta = surfrecon.fit_surface(tilted(*parts, table()), isolate=True)
    axis = tilted(np.outer([0.02, 0.1, 0.25, 0.38], [0, 0, 1]))
    assert theta.contains(axis).tolist() == [True, False, False, False]


def test_a_noisy_carton_keeps_its_edges():
    points = np.random.default_rng(6).normal(np.vstack([carton(count=20_000), table()]), 0.008)
    mesh = surfrecon.reconstruct(points, isolate=True)
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx(SIZE, abs=0.025)
    assert mesh.volume == pytest.approx(SIZE.prod(), rel=0.02)


def test_a_leg_that_left_only_a_line_of_points_is_kept():
    u, v = np.random.default_rng(4).uniform(-0.2, 0.2, (2, 4000))
    legs = [carton([0.03, 0.03, 0.4], (x, y), 600) for x, y in [(-0.18, 0.18), (0.18, 0.18)]]
    faint = np.random.default_rng(5).normal(np.linspace((0, -0.18, 0), (0, -0.18, 0.4), 40), 0.004)
    theta = surfrecon.fit_surface(
        tilted(np.c_[u, v, 0 * u + 0.4], *legs, faint, table()), isolate=True
    )
    line = np.linspace((0, -0.18, 0.01), (0, -0.18, 0.39), 20)
    assert theta.contains(tilted(line)).all()
    assert not theta.contains(tilted(np.add(line[:-3], (0.04, 0, 0)))).any()


def test_without_a_support_the_main_part_is_kept(tmp_path, capsys):
    other = carton(np.full(3, 0.1), (1, 0), 200)
    np.save(tmp_path / "a.npy", tilted(carton(), other))
    facts = surfrecon.reconstruct_file(tmp_path / "a.npy", tmp_path / "a.ply", isolate=True)
    assert facts["object"] == {"support": None, "on_support": 0, "elsewhere": len(other)}
    assert facts["parts"] == 1
    show(facts, as_json=False)
    assert "no support was found" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("parts", "suggested"),
    [
        ((carton(), table()), True),
        ((carton(), table(), carton(SIZE, (0.1, 0.75))), False),
        ((carton(),), False),
    ],
)
def test_it_is_suggested_for_one_thing_on_a_plane(parts, suggested, capsys):
    show(surfrecon.fit_surface(tilted(*parts)[::2]).report, as_json=False)
    assert ("--object" in capsys.readouterr().out) == suggested


def test_a_run_in_tiles_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", carton())
    with pytest.raises(surfrecon.InputError, match="needs tiles; crop"):
        surfrecon.reconstruct_file(
            tmp_path / "a.npy", tmp_path / "a.ply", isolate=True, client=object()
        )
