"""Scans in coordinate systems that distort them, and in several systems at once."""

import warnings

import numpy as np
import pyproj
import pytest
import shapes
from sites import SITE, SYSTEMS, UTM, slope, stored, survey, write_las

import surfrecon
from surfrecon import InputWarning, PointCloud, read_points, reconstruct
from surfrecon.cloud.read import as_cloud
from surfrecon.formats.meshes import read_mesh
from surfrecon.tiles import budget, stream

pytestmark = [
    pytest.mark.filterwarnings("error"),
    # pyproj first tries one-row arrays as numbers, which older versions of NumPy warn of.
    pytest.mark.filterwarnings("ignore:Conversion of an array:DeprecationWarning:pyproj"),
]
each_system = pytest.mark.parametrize("crs", SYSTEMS.values(), ids=SYSTEMS)
BALL = shapes.sphere(600)


def radii(vertices, crs):
    return np.linalg.norm(stored(vertices, crs, back=True) - UTM, axis=1)


@each_system
def test_a_ball_is_fitted_round_and_given_back_as_it_was_stored(crs, tmp_path):
    cloud = PointCloud(stored(BALL + UTM, crs), crs=crs)
    surfrecon.fit_surface(cloud).save(tmp_path / "ball")
    theta = surfrecon.load_surface(tmp_path / "ball")
    np.testing.assert_allclose(theta(stored(1.05 * BALL + UTM, crs)), 0.05, atol=0.005)
    step = stored(1.001 * BALL + UTM, crs) - cloud.points
    np.testing.assert_allclose((theta.gradient(cloud.points) * step).sum(axis=1), 1e-3, rtol=0.05)
    mesh = surfrecon.extract_mesh(theta)
    assert (mesh.report["crs"], mesh.report["warnings"]) == (crs, [])
    assert mesh.volume == pytest.approx(4 / 3 * np.pi, rel=0.02)
    for form in (mesh, mesh.simplified(500)):
        np.testing.assert_allclose(radii(form.vertices, crs), 1, atol=0.03)

    # A print has no place on the Earth, so it has the true shape. Its file knows the way back.
    (small := mesh.turned("z", "y").resized(2).on_bed("y")).save(tmp_path / "ball.ply")
    if crs != SYSTEMS["sheared"]:
        assert small.volume == pytest.approx(mesh.volume, rel=0.03)
        assert np.ptp(small.vertices, axis=0).min() > 1.98
    assert small.report["crs"] is None
    assert b"comment crs" not in (tmp_path / "ball.ply").read_bytes()
    assert small.untransformed().report["crs"] == crs
    found = read_mesh(tmp_path / "ball.ply")
    back = surfrecon.Mesh(found.vertices, found.faces, report=found.frame).untransformed()
    np.testing.assert_allclose(radii(back.vertices, crs), 1, atol=0.03)


@pytest.mark.parametrize("name", ["depth", "Earth-centred", "degrees"])
def test_land_faces_the_sky_or_its_viewpoint(name):
    crs, land = SYSTEMS[name], survey(slope, 500) + UTM
    cloud = PointCloud(stored(land, crs), crs=crs)
    above, below = stored(UTM + np.array([[0, 0, 1], [0, 0, -30]]), crs)
    up = above - stored(UTM[None], crs)[0]
    assert np.median(reconstruct(cloud).normals @ up) > 0
    assert np.median(surfrecon.clean_cloud(cloud).normals @ up) > 0.8
    assert np.median(reconstruct(cloud, viewpoint=below).normals @ up) < 0


@pytest.mark.parametrize("name", ["feet over metres", "Earth-centred"])
def test_bounds_are_in_the_scans_coordinates(name):
    warnings.filterwarnings("ignore", ".*no point near it")  # the cap
    cloud = PointCloud(stored(BALL + UTM, SYSTEMS[name]), crs=SYSTEMS[name])
    centre = stored(UTM[None], SYSTEMS[name])[0]
    half = reconstruct(cloud, bounds=[centre - 9, centre + np.array([9, 9, 0])])
    assert half.vertices[:, 2].max() == pytest.approx(centre[2], abs=0.1)  # under a cell
    assert half.volume == pytest.approx(2 / 3 * np.pi, rel=0.03)


@pytest.mark.parametrize(("crs", "streamed"), [("EPSG:4326", False), ("EPSG:32633+5715", True)])
def test_tiles_are_in_the_local_frame_too(crs, streamed, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "BYTES_PER_FINISHED_FACE", 1e9 * streamed)
    scan = write_las(tmp_path / "a.las", stored(shapes.sphere(11_000) + UTM, crs), crs=crs)
    options = {"memory": budget.whole_bytes(budget.FEWEST_POINTS), "voxel_size": 0.1}
    report = surfrecon.reconstruct_file(
        scan, tmp_path / "a.ply", save_surface=tmp_path / "ball", **options
    )
    assert report["tiles"] > 1
    assert pyproj.CRS(report["crs"]) == pyproj.CRS(crs)
    assert report["volume"] == pytest.approx(4 / 3 * np.pi, rel=0.02)
    np.testing.assert_allclose(radii(read_mesh(tmp_path / "a.ply").vertices, crs), 1, atol=0.01)
    theta = surfrecon.load_surface(tmp_path / "ball")
    np.testing.assert_allclose(theta(stored(BALL + UTM, crs)), 0, atol=0.005)


@each_system
def test_scans_are_merged_in_the_system_of_the_first(crs, tmp_path):
    # Heights in feet and depths are above datums of their own, which the first does not dispute.
    first = "EPSG:32733" if crs == "EPSG:4978" else SITE
    paths = [
        write_las(tmp_path / "a.las", BALL + UTM, crs=first),
        write_las(tmp_path / "b.las", stored(BALL + UTM, crs), crs=crs),
    ]
    cloud = read_points(paths, crop=[UTM - 2, UTM + 2])
    np.testing.assert_allclose(cloud.points - UTM, np.vstack([BALL, BALL]), atol=1e-4)

    other = PointCloud(BALL + UTM, normals=BALL, viewpoints=UTM, crs=first)
    merged = as_cloud([PointCloud(stored(BALL + UTM, crs), crs=crs), other])
    np.testing.assert_allclose(radii(merged.points, crs), 1, atol=1e-6)
    np.testing.assert_allclose(radii(merged.viewpoints[-1:], crs), 0, atol=1e-6)
    again = as_cloud([other, merged.select(slice(len(BALL), None))])
    np.testing.assert_allclose(again.normals[len(BALL) :], BALL, atol=0.01)
    if crs != SYSTEMS["degrees"]:  # The sensor is at the centre, so it lies behind every point.
        outward = (merged.points - merged.viewpoints) * merged.normals
        assert (outward[len(BALL) :].sum(axis=1) > 0.5).all()


def test_two_spellings_of_one_system_are_no_mismatch():
    system = pyproj.CRS(25833)
    spellings = [system.to_wkt("WKT1_ESRI"), "+proj=utm +zone=33 +ellps=GRS80", "EPSG:3045"]
    spellings += ["EPSG:25833", system.to_3d().to_wkt(), "+proj=utm +zone=33 +towgs84=0,0,0"]
    merged = as_cloud([PointCloud(BALL + UTM, crs=crs) for crs in spellings])
    np.testing.assert_array_equal(merged.points, np.tile(BALL + UTM, (6, 1)))


@pytest.mark.parametrize(
    ("crs", "cause"),
    [("EPSG:32633+5703", "no grid"), ('LOCAL_CS["site",UNIT["m",1]]', "no way"), ("?", "be read")],
)
def test_what_cannot_be_transformed_is_warned_of(crs, cause):
    with pytest.warns(InputWarning, match=f"scan 2.*{cause}"):
        merged = as_cloud([PointCloud(BALL + UTM, crs=c) for c in ("EPSG:32633+7837", crs)])
    np.testing.assert_array_equal(merged.points[len(BALL) :], BALL + UTM)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32633+5715"])
def test_a_mesh_is_compared_with_its_scan_in_true_lengths(crs, tmp_path):
    scan = write_las(tmp_path / "a.las", stored(BALL + UTM, crs), crs=crs)
    files = {"output": tmp_path / "a.ply", "preview": tmp_path / "a.png"}
    report = surfrecon.reconstruct_file(scan, fields="class", **files)
    found = surfrecon.compare(files["output"], PointCloud(stored(1.01 * BALL + UTM, crs), crs=crs))
    assert report["deviation"]["median"] < 0.003
    assert found["deviation"]["median"] == pytest.approx(0.01, abs=0.003)
