import numpy as np
import pytest
from known_meshes import on_sphere, sheet, sphere
from matplotlib.image import imread

from surfrecon.checks.chart import color_scale
from surfrecon.checks.preview import save_preview
from surfrecon.mesh.distance import deviation


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr("surfrecon.checks.preview._PLACES", 3000)


def shares(path, mesh, points, rows=slice(1050, 1400)):
    """The shares of a row of views, by default the deviation's, that are red, blue and grey."""
    save_preview(path, mesh, points, deviation(mesh.vertices, mesh.faces, points))
    red, green, blue = imread(path)[rows, :, :3].transpose(2, 0, 1)
    grey = (red == green) & (green == blue) & (red < 0.6)
    return np.mean(red > 2 * blue), np.mean(blue > 2 * red), grey.mean()


def test_points_outside_are_red_and_unmeasured_surface_is_grey(tmp_path):
    points = 1.05 * on_sphere(4000)
    red, blue, grey = shares(tmp_path / "a.png", sphere(), points[points[:, 1] > 0])
    assert min(red, grey) > 0.1
    assert blue == 0


def test_lost_points_are_red_and_invented_surface_is_blue(tmp_path):
    points, faults = on_sphere(4000), slice(550, 900)
    assert shares(tmp_path / "a.png", sphere(), points, faults) == (0, 0, 0)
    points = np.vstack([points[points[:, 1] > 0], 0.2 * points[:1000] + [1.3, 0, 0]])
    red, blue, _ = shares(tmp_path / "a.png", sphere(), points, faults)
    assert red > 0.003
    assert blue > 0.05


def test_points_below_a_sheet_are_blue(tmp_path):
    red, blue, grey = shares(tmp_path / "a.png", sheet(), sheet().vertices - [0, 0, 0.01])
    assert blue > 0.5
    assert red == grey == 0


def test_an_exact_fit_is_neutral(tmp_path):
    assert shares(tmp_path / "a.png", sheet(), sheet().vertices) == (0, 0, 0)


def test_the_scale_is_green_just_within_a_tolerance_and_grey_for_no_value():
    deviations = np.array([-9, -1.01, -0.99, 0, 0.99, 1.01, 9, np.nan])
    colors = color_scale(sheet().vertices, deviations, 1.0)(deviations)
    assert colors[:-1].argmax(axis=1).tolist() == [2, 2, 1, 1, 1, 0, 0]
    assert np.ptp(colors[-1]) == 0
