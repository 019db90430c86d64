"""Contours, and the files that hold lines."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from sites import SITE, UTM, hills, stored, survey

from surfrecon import InputError, InputWarning, PointCloud, fit_terrain
from surfrecon.terrain import model, windows


@pytest.fixture(autouse=True)
def coarsely(monkeypatch):
    monkeypatch.setattr(model, "_FEWEST_SAMPLES", 3000)


def cone(x, y):
    return np.maximum(4.5 - 0.5 * np.hypot(x, y), 0.2)


@pytest.fixture(scope="module")
def hill():
    return fit_terrain(PointCloud(survey(cone, 2000, 0.01) + UTM, crs=SITE))


@pytest.mark.parametrize("side", [512, 16])
def test_each_level_of_a_cone_is_one_circle_however_many_windows_it_crosses(
    hill, side, monkeypatch
):
    monkeypatch.setattr(windows, "SIDE", side)
    lines = hill.contours(1)
    assert [line.properties["elevation"] for line in lines] == [151, 152, 153, 154]
    for line in lines:
        x, y, z = (line.points - UTM).T
        assert line.closed
        assert shapely.LinearRing(line.points).is_ccw
        np.testing.assert_allclose(np.hypot(x, y), 9 - 2 * z, atol=0.1)


def test_lines_never_cross_and_end_at_the_boundary_and_at_voids():
    points = survey(hills, 3000, 0.03)
    fence = shapely.Point(0, 0).buffer(9)
    h = fit_terrain(points[np.hypot(*points.T[:2]) > 3], boundary=fence, fill_holes=2)
    lines = [shapely.LineString(line.points[:, :2]) for line in h.contours(0.1)]
    assert shapely.MultiLineString(lines).is_simple
    ends = shapely.get_parts(shapely.boundary(lines))
    assert shapely.distance(ends, h.outline.boundary).max() < 1e-9
    assert (shapely.distance(ends, shapely.Point(0, 0)) < 4).sum() > 10
    assert shapely.covers(h.outline.buffer(1e-9), lines).all()


def test_a_plain_exactly_at_a_level_has_no_scribbles():
    h = fit_terrain(survey(lambda x, y: cone(x, y) + 0.8, 2000))
    assert [line.properties["elevation"] for line in h.contours(1)].count(1) <= 5


def test_geojson_is_in_longitude_and_latitude(hill, tmp_path):
    report = hill.save(tmp_path / "a.geojson")
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert (report["interval"], report["contours"]) == (0.2, len(features))
    feature = next(f for f in features if f["properties"]["elevation"] == 152)
    places = np.pad(feature["geometry"]["coordinates"], ((0, 0), (0, 1)))
    x, y, _ = (stored(places, "EPSG:4326", back=True) - UTM).T
    np.testing.assert_allclose(np.hypot(x, y), 5, atol=0.1)


def test_dxf_and_svg_hold_the_same_lines(hill, tmp_path):
    lines = hill.contours(1)
    hill.save(tmp_path / "a.svg", interval=1)
    shapes = list(ElementTree.parse(tmp_path / "a.svg").getroot())
    drawn = [[pair.split(",") for pair in shape.get("points").split()] for shape in shapes]
    lengths = [shapely.LineString(line.points).length for line in lines]
    assert [shapely.LinearRing(np.array(ring, float)).length for ring in drawn] == pytest.approx(
        lengths, rel=1e-4
    )
    hill.save(tmp_path / "a.dxf", interval=1)
    drawing = pytest.importorskip("ezdxf").readfile(tmp_path / "a.dxf")
    assert not drawing.audit().has_errors
    for entity, line in zip(drawing.modelspace(), lines, strict=True):
        assert entity.is_closed
        np.testing.assert_allclose(
            list(entity.points_in_wcs()), line.points[:-1], rtol=0, atol=1e-6
        )


def test_too_many_levels_are_refused_and_none_are_named(hill, tmp_path):
    with pytest.raises(InputError, match=r"0\.2 would suit"):
        hill.contours(1e-6)
    with pytest.warns(InputWarning, match="no contours"):
        assert hill.save(tmp_path / "a.svg", interval=100)["contours"] == 0
