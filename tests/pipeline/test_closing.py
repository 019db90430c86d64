"""A closed surface keeps out of the beams, and elsewhere has the least area."""

import numpy as np
import pytest
import scanner
import shapes

import surfrecon
from surfrecon import PointCloud
from surfrecon.cli.summary import show

pytestmark = pytest.mark.filterwarnings("ignore:.* has no point near it")
BOWL = shapes.sphere(6000)[shapes.sphere(6000)[:, 2] < -0.2]


@pytest.fixture(scope="module")
def bowl():
    return surfrecon.fit_surface(PointCloud(BOWL, viewpoints=[0, 0, 3]), surface="closed")


def test_a_bowl_that_was_seen_from_within_gets_a_wall_and_no_lid(bowl, capsys):
    mesh, wall = surfrecon.extract_mesh(bowl), bowl.report["wall"]
    assert (mesh.topology.closed, mesh.topology.parts, mesh.topology.genus) == (True, 1, 0)
    assert not bowl.contains(np.vstack([0.9 * BOWL, 1.3 * BOWL, [0, 0, 3]])).any()
    assert mesh.volume == pytest.approx(2 * np.pi * 0.8 * wall, rel=0.4)
    radii, low = np.linalg.norm(mesh.vertices, axis=1), mesh.vertices[:, 2] < -0.4
    front = low & (radii < 1 + wall / 3)
    assert radii[front] == pytest.approx(1, abs=0.01)
    assert mesh.quality[front].mean() > 0.9 > 0.01 > mesh.quality[low & ~front].mean()
    show(mesh.report, as_json=False)
    assert f"about {wall:.2g} thick" in capsys.readouterr().out


def test_a_saved_surface_knows_what_was_guessed(bowl, tmp_path):
    bowl.save(tmp_path / "a.surface")
    first, again = map(
        surfrecon.extract_mesh, (bowl, surfrecon.load_surface(tmp_path / "a.surface"))
    )
    assert np.array_equal(first.quality, again.quality)
    assert again.report["unsupported"] == pytest.approx(first.report["unsupported"], abs=0.1)


def test_with_no_sensor_the_same_points_get_a_flat_lid():
    mesh = surfrecon.reconstruct(BOWL, surface="closed")
    assert mesh.volume == pytest.approx(np.pi * 0.8**2 * (3 - 0.8) / 3, rel=0.03)
    assert "wall" not in mesh.report


def test_a_flat_sheet_becomes_a_slab_and_no_balloon():
    mesh = surfrecon.reconstruct(shapes.square(2000), surface="closed")
    assert (mesh.topology.closed, mesh.topology.genus) == (True, 0)
    assert np.ptp(mesh.vertices[:, 2]) < 3 * shapes.spacing(4, 2000)


def test_a_scene_is_closed_behind_what_its_sensors_saw():
    eyes = scanner.ring(5)
    clouds = scanner.views(scanner.TABLE, eyes, noise=0.002, pixels=70)
    theta = surfrecon.fit_surface(clouds, surface="closed")
    mesh = surfrecon.extract_mesh(theta)
    assert mesh.topology.closed
    assert theta.contains([(0.4, 0.2, 0.3), (-0.45, -0.1, 0.25)]).all()
    for cloud in clouds:
        shares = np.random.default_rng(0).uniform(0, 0.95, (len(cloud), 1))
        beams = cloud.viewpoints + shares * (cloud.points - cloud.viewpoints)
        assert theta.contains(beams).mean() < 0.003


def barrel():
    """A ball without its poles, which is a solid with two gaps, or a garment."""
    points = shapes.sphere(8000)
    return points[np.abs(points[:, 2]) < 0.93]


def test_the_summary_tells_of_the_openings_that_were_closed(capsys):
    report = surfrecon.reconstruct(barrel()).report
    assert (report["closed"], report["openings"]) == (True, 2)
    assert report["unsupported"] == pytest.approx(0.06, abs=0.02)
    show(report, as_json=False)
    assert "2 openings" in (text := capsys.readouterr().out)
    assert "--surface open" in text
    assert "openings" not in surfrecon.reconstruct(shapes.sphere(2000)).report


def test_an_opening_that_beams_passed_through_gets_no_lid():
    def garment(points):
        radii = np.linalg.norm(points, axis=-1)
        return np.maximum(np.abs(radii - 0.5) - 0.002, np.abs(points[..., 2]) - 0.465)

    clouds = scanner.views(garment, scanner.ring(6, heights=(0.1, -0.1)), pixels=70)
    assert surfrecon.fit_surface(clouds).closed
    # From above, beams pass down the middle, and end on a floor that is no part of this scan.
    above = scanner.view(
        scanner.union(garment, scanner.block((0, 0, -3), (0.5, 0.5, 1))), (0, 0, 2)
    )
    theta = surfrecon.fit_surface([*clouds, above])
    mesh = surfrecon.extract_mesh(theta)
    near = mesh.vertices[mesh.vertices[:, 2] > -1]
    assert np.hypot(near[:, 0], near[:, 1]).min() > 0.1
    assert not theta.contains([0, 0, 0])
