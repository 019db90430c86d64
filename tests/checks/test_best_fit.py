import numpy as np
import pytest
import trimesh
from loose_views import moved, random_pose
from scipy.spatial.transform import Rotation

from surfrecon import InputError, InputWarning, Mesh, compare, read_points
from surfrecon.mesh.distance import gauge

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*no point near it")

# Only its pin tells this plate from itself turned over or around.
PIN = trimesh.creation.box([6, 6, 4]).apply_translation([30, 12, 4])
SOLID = trimesh.util.concatenate([trimesh.creation.box([100, 60, 4]), PIN])
PLATE, RNG = Mesh(SOLID.vertices, SOLID.faces), np.random.default_rng(0)
EXACT, FACES = trimesh.sample.sample_surface(SOLID, 12_000, seed=0)
SEEN = np.abs(EXACT - [30, 12, 2]).max(axis=1) > 3.001
EXACT, FACES = np.array(EXACT[SEEN | (EXACT[:, 2] > 2.1)]), FACES[SEEN | (EXACT[:, 2] > 2.1)]
POINTS = EXACT + RNG.normal(0, 0.03, EXACT.shape)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_dent_does_not_pull_the_fit(seed):
    dent = (np.linalg.norm(EXACT[:, :2] - [-25, 0], axis=1) < 15) & (EXACT[:, 2] > 0)
    points = POINTS - np.outer(dent, [0, 0, 0.5])
    found = compare(
        PLATE, given := moved(points, random_pose(seed, 200)), align=True, tolerance=0.2
    )
    assert np.abs(moved(given, found["pose"]) - points).max() < 0.01
    assert np.median(found["deviations"][dent]) == pytest.approx(-0.5, abs=0.01)
    assert found["within"] == pytest.approx(1 - dent.mean(), abs=1e-3)


def test_a_table_is_left_out_and_the_points_are_written_in_order(tmp_path):
    part = POINTS[SOLID.face_normals[FACES, 2] > -0.5]
    points = np.vstack([part, RNG.uniform((-90, -70, -5), (90, 70, -5), (8000, 3))])
    given, path = moved(points, random_pose(3, 200)), tmp_path / "a.ply"
    found = compare(PLATE, given, align=True, max_distance=1, output=path)
    assert (found["beyond"], found["deviation"]["rms"]) == (8000, pytest.approx(0.03, abs=0.002))
    written = read_points(path)
    assert np.abs(written.points - points).max() < 0.03
    assert np.array_equal(written.fields["deviation"], found["deviations"], equal_nan=True)
    assert np.array_equal(np.isnan(found["deviations"]), np.arange(len(points)) >= len(part))


def test_points_are_written_in_the_frame_of_the_mesh_with_the_band_in_one_colour(tmp_path):
    mesh = PLATE.transformed(origin=(9, 0, 0), scale=2)
    found = compare(mesh, POINTS, tolerance=0.05, output=tmp_path / "a.ply")
    written, within = read_points(tmp_path / "a.ply"), np.abs(found["deviations"]) <= 0.05
    assert np.allclose(written.points, 2 * (POINTS - [9, 0, 0]))
    assert np.array_equal((written.colors == written.colors[within][0]).all(axis=1), within)


def test_a_scan_that_is_a_little_off_is_warned_of_and_a_swollen_part_is_not():
    with pytest.warns(InputWarning, match=r"rigid move.*--align"):
        compare(PLATE, Rotation.from_euler("x", 1, degrees=True).apply(POINTS))
    assert compare(PLATE, POINTS + 0.2 * SOLID.face_normals[FACES])["warnings"] == []


def test_bad_lengths():
    for keywords in ({"tolerance": 0}, {"max_distance": np.nan}, {"tolerance": "1"}):
        with pytest.raises(InputError, match="positive length"):
            compare(PLATE, POINTS, **keywords)
    with pytest.raises(InputError, match=r"no point lies within 1 .*--align"):
        compare(PLATE, POINTS + 500, max_distance=1)


def test_the_gauge_names_the_nearest_face():
    assert np.array_equal(gauge(PLATE.vertices, PLATE.faces)(EXACT, None)[1], FACES)
