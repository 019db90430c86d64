import numpy as np
import pytest
from known_meshes import on_sphere, sphere

from surfrecon import InputError, InputWarning, Mesh
from surfrecon.checks.compare import compare

pytestmark = pytest.mark.filterwarnings("error")

BALL, POINTS = sphere(4), on_sphere(8000)


def test_both_ways():
    with pytest.warns(InputWarning, match="no point near it"):
        found = compare(BALL, 1.01 * POINTS[POINTS[:, 2] > 0])
    assert found["deviation"]["bias"] == pytest.approx(0.01, abs=0.001)
    # The far pole is √2 from the equator, and 5% of a sphere lies below z = -0.9.
    assert found["gap"]["max"] == pytest.approx(np.sqrt(2), abs=0.03)
    assert found["gap"]["p95"] == pytest.approx(2 * np.sin(np.arcsin(0.9) / 2), abs=0.03)
    assert (found["missed"], found["unsupported"]) == pytest.approx((0, 0.47), abs=0.02)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_covered_mesh_is_supported_whatever_drew_its_points(seed):
    heights, turns = np.random.default_rng(seed).random((2, 60_000))
    z, angles = 2 * heights - 1, 2 * np.pi * turns
    points = np.column_stack([*np.sqrt(1 - z * z) * [np.cos(angles), np.sin(angles)], z])
    for ordered in (points, points[np.argsort(z)]):
        assert compare(BALL, ordered)["unsupported"] < 0.005


def test_a_recorded_move_is_undone_and_another_is_named(tmp_path):
    moved = BALL.transformed(origin=(9, 0, 0), scale=2)
    moved.save(tmp_path / "a.ply")
    for mesh in (moved, tmp_path / "a.ply"):
        assert compare(mesh, POINTS)["deviation"]["max"] < 0.002
    with pytest.warns(InputWarning, match="far from the mesh"):
        assert compare(Mesh(moved.vertices, moved.faces), POINTS)["missed"] == 1


def test_bad_arguments():
    with pytest.raises(InputError, match="Mesh or its file first"):
        compare(POINTS, BALL)
    with pytest.raises(InputError, match="no area"):
        compare(Mesh(POINTS, [[0, 0, 1]]), POINTS)
