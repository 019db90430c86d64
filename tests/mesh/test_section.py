"""Sections of meshes whose outlines are known."""

import json

import numpy as np
import pytest
import shapely
from trimesh import creation

from surfrecon import InputError, Mesh
from surfrecon.mesh.straighten import _fitted, straightened


def mesh_of(shape, **options):
    return Mesh(shape.vertices, shape.faces, **options)


BOX = creation.box([5, 4, 2]).subdivide().subdivide()


@pytest.mark.parametrize("height", [0.3, 0.5, 1, -1], ids=["between", "vertices", "top", "bottom"])
def test_a_box_gives_its_four_corners(height):
    (outline,) = mesh_of(BOX).section(f"z={height}").outlines
    assert (len(outline.points), outline.length, outline.area) == pytest.approx((5, 18, 20))
    np.testing.assert_allclose(np.abs(outline.points), [[2.5, 2, abs(height)]] * 5)


def test_faces_that_share_no_vertex_are_joined_and_a_plane_may_be_askew():
    loose = Mesh(BOX.triangles.reshape(-1, 3), np.arange(3 * len(BOX.faces)).reshape(-1, 3))
    (outline,) = loose.section([0, 0, 0], [1, 1, 0]).outlines
    assert (len(outline.points), outline.area) == pytest.approx((5, 8 * 2**0.5))
    np.testing.assert_allclose(outline.points @ [1, 1, 0], 0, atol=1e-12)


def test_every_repeats_both_ways_and_curves_keep_their_shape():
    ball = mesh_of(creation.icosphere(4))
    outlines = ball.section("x=0.1", every=0.4).outlines
    assert [outline.position for outline in outlines] == [-0.7, -0.3, 0.1, 0.5, 0.9]
    for outline in outlines:
        assert outline.area == pytest.approx(np.pi * (1 - outline.position**2), abs=0.006)


def test_a_model_keeps_its_smallest_steps_and_its_holes():
    outer, inner = mesh_of(creation.annulus(0.05, 30, 4, sections=24)).section("z=0").outlines
    assert (len(outer.points), len(inner.points)) == (25, 25)
    assert inner.area == pytest.approx(12 * 0.05**2 * np.sin(np.pi / 12))


@pytest.mark.parametrize("seed", range(5))
def test_rough_walls_with_rounded_corners_become_sharp_and_a_bay_stays_round(seed):
    plan = shapely.Polygon([(0, 0), (6, 0), (6, 3), (3, 3), (3.5, 5), (0, 5)])
    rounded = plan.buffer(-0.03).buffer(0.06).buffer(-0.03).exterior.segmentize(0.03)
    line = shapely.get_coordinates(rounded)
    line[1:-1] += np.random.default_rng(seed).normal(0, 0.002, line[1:-1].shape)
    found = straightened(line, 0.012)
    assert len(found) == 7
    assert shapely.hausdorff_distance(shapely.LineString(found), plan.exterior) < 0.004
    bay = plan.union(shapely.Point(2, 0).buffer(1, quad_segs=40)).exterior
    found = shapely.LineString(straightened(shapely.get_coordinates(bay), 0.012))
    assert shapely.hausdorff_distance(found, bay) < 0.004


def test_measures_are_true_where_the_crs_distorts():
    feet = mesh_of(BOX.copy().apply_scale([1, 1, 1 / 0.3048]))
    feet._history["local_frame"] = np.diag([1, 1, 0.3048]).tolist()
    assert feet.section("x=0").outlines[0].area == pytest.approx(8)
    assert len(feet.section("z=0", every=0.45).outlines) == 5


def test_an_open_profile_is_written_where_it_lies(tmp_path):
    trough = Mesh(BOX.vertices, BOX.faces[BOX.face_normals[:, 2] < 0.5])
    section = trough.section("y=0.3")
    assert section.report["outlines"] == [
        {"position": 0.3, "length": pytest.approx(9), "area": None, "segments": 3}
    ]
    section.save(tmp_path / "a.geojson")
    (feature,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
    np.testing.assert_allclose(np.abs(feature["geometry"]["coordinates"]), [[2.5, 0.3, 1]] * 4)
    section.save(tmp_path / "a.dxf")
    (entity,) = pytest.importorskip("ezdxf").readfile(tmp_path / "a.dxf").modelspace()
    assert entity.is_3d_polyline
    np.testing.assert_allclose(list(entity.points()), feature["geometry"]["coordinates"])


@pytest.mark.parametrize(
    ("plane", "options", "cause"),
    [
        (["z=7"], {}, "from -1 to 1"),
        (["up"], {}, "such as z=1.2"),
        (["z=1.2.3"], {}, "not a number"),
        ([[0, 0, 0]], {}, "needs a normal"),
        ([[0, 0, 0], [0, 0, 0]], {}, "not zero"),
        (["z=0"], {"every": 1e-9}, "10,000 is the most"),
    ],
)
def test_refusals_name_the_cause(plane, options, cause):
    with pytest.raises(InputError, match=cause):
        mesh_of(BOX).section(*plane, **options)


def test_a_stretch_is_fitted_as_polynomials_through_even_samples_are():
    angles = np.sort(np.random.default_rng(0).uniform(0, 0.6, 40))
    line = np.column_stack([np.cos(angles), np.sin(angles)]).repeat(2, axis=0)
    run = np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
    shares = np.linspace(0.08, 0.92, 64)
    even = np.column_stack([np.interp(shares * run[-1], run, column) for column in line.T])
    slope, centre = np.polyfit(shares - 0.5, even, 1)
    normal = slope[::-1] * [-1, 1] / np.linalg.norm(slope)
    arc, squares, *_ = np.polyfit(shares, (even - centre) @ normal, 2, full=True)
    furthest = np.abs((line - centre) @ normal).max()
    expected = run[-1], furthest, abs(arc[0]) / 4, np.sqrt(squares[0] / 64)
    assert _fitted(line, 0, len(line) - 1)[4:] == pytest.approx(expected)
