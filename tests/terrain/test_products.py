"""Rasters, TINs and volumes against the ground that they were made from."""

from xml.etree import ElementTree

import numpy as np
import pyproj
import pytest
import shapely
from matplotlib.tri import LinearTriInterpolator, Triangulation
from sites import PILE, UTM, hills, pile, slope, survey

from surfrecon import InputError, PointCloud
from surfrecon.terrain import model, windows
from surfrecon.terrain.fit import fit_terrain

pytestmark = pytest.mark.filterwarnings("error::surfrecon.InputWarning")
STAR = shapely.Polygon(
    [(r * np.cos(a), r * np.sin(a)) for a, r in zip(np.arange(14) / 2.23, [9, 3] * 7, strict=True)],
    [[(-1, -1), (1, -1), (0, 1.5)]],
)
FEET_UP = "EPSG:26910+6360"  # metres in the plan, and US survey feet in height


def moved(geometry):
    return shapely.transform(geometry, lambda places: places + UTM[:2])


@pytest.mark.parametrize("suffix", [".tif", ".asc"])
def test_a_raster_has_h_at_round_cells_with_nodata_and_the_crs(tmp_path, monkeypatch, suffix):
    rasterio = pytest.importorskip("rasterio")
    monkeypatch.setattr(windows, "SIDE", 32)
    h = fit_terrain(PointCloud(survey(hills) + UTM, crs="EPSG:32633"), boundary=moved(STAR))
    assert h.save(tmp_path / f"a{suffix}")["cell_size"] == 0.25
    with rasterio.open(tmp_path / f"a{suffix}") as file:
        heights = file.read(1, masked=True).filled(np.nan)
        x, y = np.reshape(file.xy(*np.indices(heights.shape)), (2, *heights.shape))
        assert file.crs.to_epsg() == 32633
        assert file.bounds.left % 0.25 == file.bounds.top % 0.25 == 0
    np.testing.assert_allclose(heights, h(x, y), atol=1e-4)
    np.testing.assert_allclose(heights, h.raster()[0], atol=1e-4)
    assert np.isfinite(heights).sum() / 16 == pytest.approx(STAR.area, rel=0.01)
    assert {path.suffix for path in tmp_path.iterdir()} <= {suffix, ".prj"}


@pytest.mark.parametrize(("side", "outline"), [(256, STAR), (32, STAR), (32, None)])
def test_a_tin_fills_its_outline_exactly_and_keeps_its_tolerance(monkeypatch, side, outline):
    monkeypatch.setattr(windows, "SIDE", side)
    h = fit_terrain(survey(hills) + UTM, boundary=outline and moved(outline))
    mesh = h.mesh(0.02)
    vertices = mesh.vertices - UTM
    a, b, c = vertices[mesh.faces.T]
    areas = np.cross(b - a, c - a)[:, 2] / 2
    assert areas.min() > 0
    assert areas.sum() == pytest.approx(h.outline.area, rel=1e-7)
    assert mesh.topology[1:] == (1, 2 if outline else 1, 0)
    assert len(mesh.faces) < (1000 if outline else 2500)
    x, y = np.random.default_rng(0).uniform(-10, 10, (2, 5000))
    tin = LinearTriInterpolator(Triangulation(*vertices.T[:2], mesh.faces), vertices[:, 2])(x, y)
    errors = tin.filled(np.nan) + UTM[2] - h(x + UTM[0], y + UTM[1])
    assert np.nanmax(np.abs(errors)) < 1.2 * 0.02  # a little more between the samples


def test_landxml_has_northings_first_and_one_unit(tmp_path):
    h = fit_terrain(PointCloud(survey(slope) + UTM, crs=FEET_UP))
    h.save(path := tmp_path / "a & b.xml")
    root, mesh = ElementTree.parse(path).getroot(), h.mesh()
    points, faces = (
        np.array([item.text.split() for item in root.findall(f".//{{*}}{tag}")], float)
        for tag in "PF"
    )
    np.testing.assert_allclose(points, mesh.vertices[:, [1, 0, 2]] * [1, 1, 1200 / 3937], atol=1e-6)
    np.testing.assert_array_equal(faces, mesh.faces + 1)
    assert root.find(".//{*}P").get("id") == "1"
    assert root.find(".//{*}Metric").get("linearUnit") == "meter"
    assert root.find(".//{*}CoordinateSystem").get("epsgCode") == "26910"
    assert root.find(".//{*}Surface").get("name") == "a & b"


def test_a_slab_has_its_exact_volume_in_the_unit_of_the_plan(monkeypatch):
    monkeypatch.setattr(windows, "SIDE", 64)
    monkeypatch.setattr("surfrecon.terrain.volume.SIDE", 64)
    found = fit_terrain(PointCloud(survey(slope), crs=FEET_UP), boundary=STAR).volume(-5)
    expected = STAR.area * (5 + slope(*STAR.centroid.coords[0])) * 1200 / 3937
    assert (found["fill"], found["cut"]) == pytest.approx((expected, 0), rel=1e-5)
    assert (found["area"], found["unit"]) == (pytest.approx(STAR.area), "metre")


def test_each_pile_has_a_base_of_its_own():
    yard = np.vstack([survey(pile), survey(pile, seed=1) * [1, 1, -1] + [20, 0, 0.8]])
    toes = shapely.MultiPoint([(0, 0), (20, 0)]).buffer(6)
    found = fit_terrain(yard, boundary=toes).volume()
    assert (found["fill"], found["cut"]) == pytest.approx((PILE, PILE), rel=0.003)


def test_noise_is_no_earth_but_a_thin_wide_layer_is():
    before, after = (survey(hills, noise=0.05, seed=seed) for seed in (1, 2))
    base = fit_terrain(before)
    still = fit_terrain(after).volume(base)
    # Summing the differences by their sign would give 5 of each.
    assert still["fill"] + still["cut"] < 3 * still["uncertainty"] < 2
    after[:, 2] += 0.02 * np.sign(after[:, 0])
    tilted = fit_terrain(after).volume(base)
    # Each is 4, and no cell shows it. Squares that straddle the change of sign lose a part.
    assert 2 < tilted["fill"] < 5
    assert 2 < tilted["cut"] < 5


def test_the_uncertainty_is_honest(monkeypatch):
    monkeypatch.setattr(model, "_FEWEST_SAMPLES", 2000)
    toe, scores = shapely.Point(0, 0).buffer(7), []
    for seed in range(8):
        h = fit_terrain(survey(pile, 800, 0.05, seed), boundary=toe)
        found = h.volume(), h.volume(fit_terrain(survey(slope, 800, 0.05, seed + 100)))
        scores.append([(each["net"] - PILE) / each["uncertainty"] for each in found])
    # Eight honest scores fall outside this range once in a hundred.
    for spread in np.sqrt(np.mean(np.square(scores), axis=0)):
        assert 0.4 < spread < 1.7


def test_two_surveys_must_share_a_place_and_a_datum():
    def surveyed(crs, shift=0):
        return fit_terrain(PointCloud(survey(slope, 100) + UTM + shift, crs=crs))

    h = surveyed("EPSG:26910+5703")
    assert h.volume(surveyed(pyproj.CRS(26910).to_wkt("WKT1_ESRI")))["net"] == 0
    with pytest.raises(InputError, match=r"different coordinate systems.*no grid"):
        h.volume(surveyed("EPSG:26910+3855"))
    with pytest.raises(InputError, match="do not overlap"):
        h.volume(surveyed(None, 100))
