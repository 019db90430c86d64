"""Terrains in every kind of coordinate system, their boundaries, and the files that say so."""

import json
import warnings
from xml.etree import ElementTree

import numpy as np
import pyproj
import pytest
import shapely
from sites import PILE, SITE, SYSTEMS, UTM, pile, slope, stored, survey

from surfrecon import InputError, InputWarning, PointCloud, fit_terrain
from surfrecon.terrain import model

pytestmark = pytest.mark.filterwarnings("error::surfrecon.InputWarning")
CORNERS = UTM + np.array([[-7, -6, 0], [7, -6, 0], [7, 6, 0], [-7, 6, 0], [-7, -6, 0]])


@pytest.fixture(autouse=True)
def coarsely(monkeypatch):
    monkeypatch.setattr(model, "_FEWEST_SAMPLES", 2000)


def site(crs, ground=slope, count=200, **options):
    points = survey(ground, count) + UTM
    return fit_terrain(
        PointCloud(stored(points, crs) if crs in SYSTEMS.values() else points, crs=crs), **options
    )


def polygon(crs):
    return {"type": "Polygon", "coordinates": [stored(CORNERS, crs)[:, :2].tolist()]}


@pytest.mark.parametrize("crs", SYSTEMS.values(), ids=SYSTEMS)
def test_a_pile_is_measured_on_the_ground_and_its_mesh_faces_the_sky(crs):
    h, zone = site(crs, pile, 1500), "EPSG:32733" if crs == "EPSG:4978" else SITE
    before = fit_terrain(PointCloud(survey(slope, 300, seed=1) + UTM, crs=zone))
    for found in (h.volume(), h.volume(before)):
        assert (found["fill"], found["cut"]) == pytest.approx((PILE, 0), abs=0.01 * PILE)
        assert found["area"] == pytest.approx(400, rel=0.08)
    assert before.volume(h)["cut"] == pytest.approx(PILE, rel=0.01)
    mesh = h.mesh(0.1)
    points = stored(mesh.vertices, crs, back=True) - UTM
    np.testing.assert_allclose(points[:, 2], pile(*points.T[:2]), atol=0.25)  # at the top
    up = np.diff(stored(UTM + np.array([[0, 0, 0], [0, 0, 1]]), crs), axis=0)[0]
    assert (mesh.normals @ up > 0).all()
    assert mesh.report["crs"] == crs
    if crs in ("EPSG:4326", "EPSG:4978"):
        assert pyproj.CRS(h.crs) == pyproj.CRS(zone)
        assert h(*UTM[:2] + 8) == pytest.approx(UTM[2] + slope(8, 8), abs=1e-3)


def feature(geometry):
    return {"type": "Feature", "properties": {"name": "Höhe"}, "geometry": geometry}


def named(name, crs):
    return polygon(crs) | {"crs": {"type": "name", "properties": {"name": name}}}


@pytest.mark.parametrize(
    ("crs", "boundary"),
    [
        (SITE, polygon("EPSG:4326")),
        (SITE, named("urn:ogc:def:crs:OGC:1.3:CRS84", "EPSG:4326")),
        (SITE, named("urn:ogc:def:crs:OGC:1.3:CRS84", SITE)),  # as some programs label any file
        (SITE, named("urn:ogc:def:crs:EPSG::3857", "EPSG:3857")),
        (SITE, {"type": "FeatureCollection", "features": [feature(None), feature(polygon(SITE))]}),
        ("EPSG:3857", named(SITE, SITE)),
        ("EPSG:4326", feature(polygon("EPSG:4326"))),
        ("EPSG:32633+5715", polygon("EPSG:4326")),
    ],
)
def test_a_boundary_is_brought_to_the_scan(crs, boundary, tmp_path):
    (path := tmp_path / "toe.geojson").write_text(
        json.dumps(boundary, ensure_ascii=False), "utf-16"
    )
    expected = shapely.geometry.shape(polygon(crs if crs == "EPSG:3857" else SITE))
    for given in (boundary, path):
        outline = site(crs, boundary=given).outline
        assert outline.hausdorff_distance(expected) < 2e-3
        assert len(outline.exterior.coords) < 7


def test_a_boundary_on_another_datum_is_shifted():
    points = PointCloud(survey(slope, 200) + UTM, crs="EPSG:7855")
    outline = fit_terrain(points, boundary=named("EPSG:28355", SITE)).outline
    # Australia's datum moved north-east by about 1.5 m between 1994 and 2020.
    assert outline.centroid.coords[0] - UTM[:2] == pytest.approx([0.5, 1.45], abs=0.1)
    with pytest.raises(InputError, match="'nowhere', is not known"):
        fit_terrain(points, boundary=named("nowhere", SITE))


@pytest.mark.parametrize("suffix", [".tif", ".asc", ".xml"])
@pytest.mark.parametrize(
    ("crs", "code", "lost"),
    [
        (pyproj.CRS(25833).to_3d().to_wkt(), 25833, "ellipsoidal heights"),
        ("EPSG:25833+5715", 25833, None),
        ('PROJCS["cut off",GEOGCS[', None, "cannot be read"),
    ],
    ids=["3-D", "depth", "malformed"],
)
def test_a_file_holds_what_it_can_of_the_crs(crs, code, lost, suffix, tmp_path):
    rasterio, h = pytest.importorskip("rasterio"), site(crs)
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        h.save(path := tmp_path / f"a{suffix}")
    said = [str(each.message) for each in heard if each.category is InputWarning]
    if suffix == ".xml":
        root = ElementTree.parse(path).getroot()
        height = float(root.find(".//{*}P").text.split()[2])
        assert height == pytest.approx(-150 if crs.endswith("5715") else 150, abs=1)
        system = root.find(".//{*}CoordinateSystem")
        found, lost = None if system is None else system.get("ogcWktCode"), None if code else lost
        assert code is None or system.get("desc").startswith("Heights above")
    else:
        with rasterio.open(path) as file:
            found = file.crs and file.crs.to_wkt()
    assert (pyproj.CRS(found).to_2d().to_epsg() if found else None) == code
    assert [lost in line for line in said] == [True] if lost else not said


def test_a_replaced_raster_takes_its_side_files_with_it(tmp_path):
    pytest.importorskip("rasterio")
    placed, local = site(SITE), site(None)
    assert placed.save(tmp_path / "a.asc")["other_files"] == [str(tmp_path / "a.prj")]
    placed.save(tmp_path / "a.tif")
    stale = ["a.tif.ovr", "a.tif.aux.xml", "a.tif.MSK", "a.tfw", "a.asc.aux.xml", "a.rrd"]
    for name in [*stale, "a.aux", "b.tif.ovr"]:
        (tmp_path / name).write_text("a.tif" if name in stale else "another's")
    with pytest.raises(InputError):  # A failed run leaves the old result whole.
        local.save(tmp_path / "a.tif", preview=tmp_path / "a.jpg")
    assert (tmp_path / "a.tif.ovr").exists()
    local.save(tmp_path / "a.tif")
    assert (tmp_path / "a.prj").exists()
    local.save(tmp_path / "a.asc")
    assert {path.name for path in tmp_path.iterdir()} == {"a.tif", "a.asc", "a.aux", "b.tif.ovr"}


def test_the_prj_of_a_shapefile_is_left_alone(tmp_path):
    (tmp_path / "a.shp").touch()
    (prj := tmp_path / "a.prj").write_text(theirs := pyproj.CRS(SITE).to_wkt("WKT1_ESRI", True))
    site(SITE).save(tmp_path / "a.asc")
    with pytest.raises(InputError, match=r"belongs to .*a\.shp"):
        site("EPSG:32632").save(tmp_path / "a.asc")
    with pytest.warns(InputWarning, match=r"belongs to .*a\.shp"):
        site(None).save(tmp_path / "a.asc")
    assert prj.read_text() == theirs


@pytest.mark.parametrize("share", [0.001, 0.5, 0.99])
def test_a_geotiff_that_does_not_fit_is_named_with_the_cause(share, tmp_path):
    pytest.importorskip("rasterio")
    resource, h = pytest.importorskip("resource"), site(SITE, pile)
    h.save(path := tmp_path / "a.tif", cell_size=0.07)
    old, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(old)), limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*a\.tif"):
            h.save(path, cell_size=0.07)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], old)
