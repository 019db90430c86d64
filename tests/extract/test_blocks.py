"""The mesh of a known field: its cells, its trimming, its parts, and its seams."""

import itertools
from functools import partial

import numpy as np
import pytest
import shapes
from scipy.spatial import KDTree

from surfrecon import InputError
from surfrecon._support.jobs import InMemory
from surfrecon.extract.cells import choose_cells, for_many_blocks
from surfrecon.extract.options import checked_meshing
from surfrecon.extract.surface import mesh_blocks
from surfrecon.samples.samples import sorted_samples
from surfrecon.spatial.boxes import EVERYWHERE
from surfrecon.surface.blend import Closest


class Known:
    """A `Field` from a formula and points on its zero set. Counts the values that it is asked."""

    beams = None

    def __init__(self, function, points, solid=False):
        self.function, self.points, self.asked = function, points, 0
        self.tree, self.solid = KDTree(points), np.full(len(points), solid)
        self.areas = np.pi * self.tree.query(points, 11)[0][:, -1] ** 2 / 10
        steps = [function(points + 1e-6 * step) - function(points) for step in np.eye(3)]
        self.normals = shapes.unit(np.column_stack(steps))

    def values(self, points):
        self.asked += len(points)
        return self.function(points)

    def closest(self, points):
        gaps, rows = self.tree.query(points)
        arrays = self.points, self.normals, self.areas, 1e-4 * self.areas, self.solid
        return Closest(gaps, *(values[rows] for values in arrays)), None

    def samples(self, box):
        yield sorted_samples(
            self.points, self.normals, self.areas, 1e-4 * self.areas, self.solid, None
        )


@pytest.fixture(autouse=True)
def cells_of_a_large_scan(monkeypatch):
    monkeypatch.setattr("surfrecon.extract.cells.cell_ratio", lambda *_: 0.9)


def ball(points):
    return np.linalg.norm(points, axis=1) - 1


def flat(points):
    return points[:, 2].copy()


def mesh_of(field, cuts=None, **options):
    """The mesh in one block, or in boxes between `cuts`, which are the same along each axis."""
    cells, boxes = choose_cells(field, checked_meshing(**options)), [EVERYWHERE]
    if cuts is not None:
        cells = for_many_blocks(field, cells)[0]
        steps = cells.grid.places(np.array([-np.inf, *cuts, np.inf])[:, None]).T
        sides = itertools.product(*map(itertools.pairwise, steps))
        boxes = [np.transpose(box) for box in sides]
    return mesh_blocks(lambda: field, cells, boxes, InMemory()).whole({"size": cells.grid.size})


def pitted_ball(solid):
    """A large hole, gaps that are filled and gaps that are not, and a patch of dense points."""
    points = shapes.holed_sphere(5000, 0.7)
    for number, centre in enumerate(shapes.sphere(30, seed=1)):
        points = points[np.linalg.norm(points - centre, axis=1) > (0.1, 0.24)[number % 2]]
    dense = shapes.sphere(60_000, seed=2)
    return Known(ball, np.vstack([points, dense[dense[:, 0] > 0.97]]), solid)


def pond():
    points = shapes.square(2000)
    return Known(flat, points[np.linalg.norm(points, axis=1) > 0.5])


def test_cells_follow_the_spacing_of_the_samples():
    dense = shapes.sphere(1_000_000, seed=1)
    points = np.vstack([shapes.sphere(1000), dense[dense[:, 2] > 0.996]])
    mesh = mesh_of(field := Known(ball, points, solid=True))
    assert mesh.topology == shapes.solid()
    assert mesh.report["size"] < shapes.spacing(4 * np.pi, 1_000_000)
    assert field.asked < 20 * len(points)  # cells of that size everywhere would ask millions


def test_a_voxel_size_alone_gives_an_even_mesh():
    mesh = mesh_of(pitted_ball(True), voxel_size=0.04)
    lengths = np.linalg.norm(np.subtract(*mesh.vertices[mesh.faces[:, :2].T]), axis=1)
    assert np.quantile(lengths, 0.99) < 0.04 * np.sqrt(3)
    assert np.median(lengths) == pytest.approx(0.04, rel=0.2)


def test_a_voxel_a_fifth_of_the_object_gives_its_shape():
    mesh = mesh_of(Known(ball, shapes.sphere(20_000), solid=True), voxel_size=0.4)
    assert mesh.topology == shapes.solid()
    assert mesh.volume == pytest.approx(shapes.BALL, rel=0.03)


@pytest.mark.parametrize(
    ("options", "holes"),
    [
        ({"fill_holes": "all"}, 1),
        ({"fill_holes": 1e40}, 1),
        ({"trim": 1e4}, 1),
        ({"trim": 0.2}, 2),
    ],
)
def test_a_long_reach_costs_little(options, holes):
    mesh_of(plain := pond())
    assert mesh_of(field := pond(), **options).topology == shapes.sheet(holes=holes)
    assert field.asked < 2 * plain.asked


def test_bounds_around_everything_change_nothing():
    for field in pitted_ball(True), pond():
        mesh = mesh_of(field, bounds=[[-9, -9, -9], [9, 9, 9]])
        np.testing.assert_array_equal(mesh.vertices, mesh_of(field).vertices)


def test_bounds_cut_sharply():
    octant = mesh_of(Known(ball, shapes.sphere(4000), True), bounds=[[0, 0, 0], [2, 2, 2]])
    assert octant.topology == shapes.solid()
    assert octant.volume == pytest.approx(shapes.BALL / 8, rel=0.005)
    half = mesh_of(pond(), bounds=[[-0.8, 0, -0.01], [0.8, 0.8, 0.01]], fill_holes="all")
    assert half.topology == shapes.sheet()
    assert shapes.area(half) == pytest.approx(1.6 * 0.8, rel=0.01)


@pytest.mark.parametrize(("count", "parts"), [(40, 2), (12, 1)])
def test_a_part_is_judged_by_the_samples_on_it(count, parts):
    def pair(points):
        return np.minimum(ball(points), 0.1 * ball((points - [1.5, 0, 0]) / 0.1))

    points = np.vstack([shapes.sphere(1000), 0.1 * shapes.sphere(count) + [1.5, 0, 0]])
    for cuts in None, [0, 1.5]:
        assert mesh_of(Known(pair, points, True), cuts).topology == shapes.solid(parts=parts)


@pytest.mark.parametrize(("solid", "parts"), [(True, 1), (False, 2)])
def test_a_thin_flake_beside_a_solid_goes_but_a_sheet_stays(solid, parts):
    def pair(points):
        x, y, z = (points - [2, 0, 0]).T
        flake = np.maximum(np.abs(z + 0.015) - 0.015, np.hypot(x, y) - 0.45)
        return np.minimum(ball(points), flake if solid else np.maximum(z, 1.2 - points[:, 0]))

    field = Known(pair, np.vstack([shapes.sphere(1000), 0.3 * shapes.square(50) + [2, 0, 0]]), True)
    field.solid[1000:] = solid
    mesh = mesh_of(field, voxel_size=0.025)
    assert (mesh.topology.parts, mesh.topology.closed) == (parts, solid)


def test_a_pinhole_that_no_sample_bears_out_is_closed():
    def pierced(points):
        slab = np.maximum(np.abs(points[:, 2]) - 0.06, np.abs(points[:, :2]).max(axis=1) - 1)
        return np.maximum(slab, 0.03 - np.hypot(points[:, 0], points[:, 1]))

    points = shapes.square(2000)
    points[:, 2] = np.resize([0.06, -0.06], 2000)
    field = Known(pierced, points[np.hypot(points[:, 0], points[:, 1]) > 0.04], True)
    assert mesh_of(field).topology == shapes.solid()


@pytest.mark.parametrize(
    ("solid", "options"),
    [(True, {}), (False, {}), (False, {"trim": 0.01}), (False, {"fill_holes": 0.7})],
)
def test_blocks_make_the_mesh_that_one_block_makes(solid, options):
    # The boxes of the large hole's cap hold no sample.
    build = partial(mesh_of, pitted_ball(solid), **options)
    one, many = build(), build([0.1, 0.75])
    assert many.topology == one.topology
    assert many.topology.closed == solid
    assert many.topology.crossings == 0
    assert shapes.area(many) == pytest.approx(shapes.area(one), rel=0.005)


def test_a_lake_is_level_though_seams_run_through_it():
    def pit(points):
        return points[:, 2] - np.minimum(np.hypot(points[:, 0], points[:, 1]) ** 2 - 0.25, 0.1)

    points = shapes.square(8000)
    points = points[np.linalg.norm(points, axis=1) > 0.5]
    points[:, 2] -= pit(points)
    for cuts in None, [0.05]:
        mesh = mesh_of(Known(pit, points), cuts, fill_holes="all")
        assert mesh.topology == shapes.sheet()
        assert mesh.vertices[:, 2].min() > -0.03  # θ goes down to -0.25


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"voxel_size": 1e40}, "larger than the scan"),
        ({"voxel_size": 1e-40}, "cells along one side"),
        ({"trim": 1e40}, "too far"),
        ({"tolerance": 1e-40}, "too fine"),
        ({"fill_holes": "most"}, '"all"'),
        ({"bounds": [[5, 5, 5], [1e40] * 3]}, "no surface is left"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_lengths_out_of_all_proportion_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        mesh_of(pond(), **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        {"tolerance": 1e40},
        {"bounds": [[-1e40] * 3, [1e40] * 3]},
        {"voxel_size": np.float32(0.05), "trim": np.int64(0), "keep_largest": np.True_},
    ],
)
def test_unusual_values_that_make_sense_work(options):
    assert mesh_of(pond(), **options).topology == shapes.sheet(holes=2)


def test_a_part_that_few_samples_have_seen_goes_even_if_a_seam_runs_through_it():
    centre, small = np.array([1.6, 0, 0]), shapes.sphere(120, seed=1)
    points = np.vstack([shapes.sphere(4000), centre + 0.2 * small[small[:, 2] > 0.4]])
    field = Known(lambda x: np.minimum(ball(x), 0.2 * ball((x - centre) / 0.2)), points, True)
    assert mesh_of(field).topology.parts == 1
    assert mesh_of(field, cuts=[0.0]).topology.parts == 1
