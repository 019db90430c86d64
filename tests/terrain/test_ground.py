"""Ground classes of simulated sites, on which every point's class is known."""

import doctest

import laspy
import numpy as np
import pytest
from sites import SYSTEMS, UTM, pile, slope, stored, survey, write_las

from surfrecon import (
    InputError,
    PointCloud,
    classify_file,
    classify_ground,
    fit_terrain,
    read_points,
)
from surfrecon.terrain import classify, intake
from surfrecon.terrain.ground import cells, planes, sieve

pytestmark = pytest.mark.filterwarnings("error")


def box(x, y, middle_x, middle_y, width, depth):
    return (abs(x - middle_x) < width / 2) & (abs(y - middle_y) < depth / 2)


def site(shape, density, side=80):
    """Points, and their heights above the ground. `shape` gives the ground and those heights."""
    random = np.random.default_rng(0)
    x, y = random.uniform(-side / 2, side / 2, (2, int(density * side**2)))
    ground, above = np.broadcast_arrays(*shape(x, y, random))
    return np.column_stack([x, y, ground + above + random.normal(0, 0.02, len(x))]), above


def town(x, y, random):
    roof = box(x, y, 16, 14, 12, 8) * (7 - 0.5 * abs(y - 14))
    cars = 1.4 * box(x % 10, y, 5, -15, 4.4, 1.8)
    tree = (np.hypot(x + 15, y - 15) < 3) * random.uniform(5, 8, len(x))
    return pile(x, y), roof + cars + tree


def bridge(x, y, random):
    valley = np.clip(6 - 0.4 * abs(x), 0, 5)
    return -valley, valley * (abs(y) < 4)


SITES = {
    "a town": town,
    "a wooded hillside": lambda x, y, random: (
        0.4 * x + 3 * np.sin(y / 9),
        (random.random(len(x)) < 0.8) * random.uniform(1, 20, len(x)),
    ),
    "a wide, low hall": lambda x, y, _: (slope(x, y), 4.0 * box(x, y, 0, 0, 62, 58)),
    "a bridge": bridge,
}
BARE = {
    "piles": lambda x, y, _: (np.maximum(10 - 0.8 * np.hypot(x - 22, y), pile(x + 20, y)), 0),
    "a quarry": lambda x, y, _: (sum((3 * np.hypot(x, y) - k).clip(0, 8) for k in (30, 60, 90)), 0),
    "a bank and a ditch": lambda x, y, _: (
        (4 - 0.8 * abs(x + 0.3 * y)).clip(0, 3) - (2 - 1.2 * abs(y - 20)).clip(0, 1.5),
        0,
    ),
}


@pytest.mark.parametrize("density", [1, 25])
@pytest.mark.parametrize("shape", [*SITES.values(), *BARE.values()], ids=[*SITES, *BARE])
def test_the_ground_is_told_from_what_stands_on_it(shape, density):
    points, above = site(shape, density)
    found = classify_ground(points).classes == 2
    assert found[above == 0].mean() > 0.98
    # The ends of a bridge, where it is hardly above its banks, may go either way.
    assert found[above > 1].sum() <= (0.3 if shape is bridge else 0.02) * (above > 1).sum()


def test_low_noise_is_found_even_where_every_tenth_square_metre_has_some():
    def noisy(x, y, random):
        return slope(x, y), -random.uniform(1.5, 10, len(x)) * (random.random(len(x)) < 0.002)

    points, above = site(noisy, 50, 40)
    classes = classify_ground(points).classes
    assert (classes[above < 0] == 7).mean() > 0.97
    assert (classes[above == 0] == 2).mean() > 0.999


def test_treetops_beyond_the_edge_make_no_hill():
    points, _ = site(lambda x, y, _: (slope(x, y), 0), 10, 40)
    tops = np.random.default_rng(1).normal([[35, 0, 7]] * 60 + [[32, 9, 4]] * 60, 0.4)
    assert (classify_ground(np.vstack([points, tops])).classes[-120:] == 1).all()
    assert fit_terrain(np.vstack([points, tops])).outline.bounds[2] < 20


@pytest.mark.parametrize("crs", [*SYSTEMS.values(), "feet"], ids=[*SYSTEMS, "feet"])
def test_the_units_of_the_crs_are_allowed_for(crs):
    points, above = site(town, 2, 50)
    if crs == "feet":
        cloud = PointCloud((points + UTM) / 0.3048, crs="+proj=utm +zone=33 +datum=WGS84 +units=ft")
    else:
        cloud = PointCloud(stored(points + UTM, crs), crs=crs)
    assert ((classify_ground(cloud).classes == 2) == (above == 0)).mean() > 0.995


def test_the_largest_building_is_an_option():
    points, above = site(lambda x, y, _: (0, 6.0 * box(x, y, 0, 0, 170, 170)), 0.7, 220)
    assert (classify_ground(points).classes[above > 0] == 2).mean() > 0.9
    assert (classify_ground(points, building=200).classes[above > 0] == 2).mean() < 0.01


def test_planes_are_those_of_weighted_least_squares():
    grid = cells.gather(lambda: [survey(pile, 500, 0.1).astype(np.float32)])
    ground = grid.near(grid.occupied[::2], 0)
    found = planes.fit_planes(grid, ground, grid.occupied, 3.0)
    for row, number in list(enumerate(grid.occupied))[::9]:
        others = (around := number + grid.steps())[ground[around]][:12]
        steps = (grid.lows[others] - grid.lows[number]).astype(float)
        weights = 1 / (steps**2 @ [1, 1, 3] + 0.5) ** 2
        terms = np.column_stack([np.ones(len(steps)), steps[:, :2]])
        weighted = terms.T * weights / weights.sum()
        plane = np.linalg.solve(weighted @ terms + np.diag([0, 0.1, 0.1]), weighted @ steps[:, 2])
        np.testing.assert_allclose([column[row] for column in found[:3]], plane, atol=1e-4)


def test_terrain_is_bare_earth_unless_all_points_are_asked_for(tmp_path):
    points, above = site(town, 2, 50)
    h = fit_terrain(points)
    assert h.report["not_ground"] == pytest.approx((above > 0).sum(), abs=10)
    places = np.array([[16, 14], [5, -15], [-15, 15], [0, 0]]).T
    np.testing.assert_allclose(h(*places), pile(*places), atol=0.4)
    classified = write_las(tmp_path / "a.las", points, np.where(above > 0, 6, 2))
    assert fit_terrain(classified, all_points=True)(16, 14) > 6


def test_a_raw_tile_beside_a_classified_one_is_cleared_too(tmp_path):
    points, above = site(town, 2, 50)
    west = points[:, 0] < 0
    first = write_las(tmp_path / "a.las", points[west], np.where(above > 0, 5, 2)[west])
    h = fit_terrain([first, write_las(tmp_path / "b.las", points[~west], 0)])
    assert h(16, 14) == pytest.approx(slope(16, 14), abs=0.1)


@pytest.mark.parametrize("shape", BARE.values(), ids=BARE)
def test_a_scan_that_is_ground_already_keeps_its_points(shape, recwarn):
    assert fit_terrain(site(shape, 2)[0]).report["not_ground"] == 0


@pytest.mark.parametrize("interval", [0.5, 2])
def test_the_contour_lines_of_a_steep_hill_are_ground(interval):
    turns, levels = np.meshgrid(np.linspace(0, 2 * np.pi, 200), np.arange(0, 8, interval))
    radii = (9 - levels) / 1.5
    rings = np.stack([radii * np.cos(turns), radii * np.sin(turns), levels]).reshape(3, -1).T
    assert fit_terrain(rings).report["not_ground"] == 0


@pytest.fixture
def raw(tmp_path):
    """A LAZ file with many fields, records of its own and some classes, and the true heights."""
    (points, above), random = site(town, 2, 50), np.random.default_rng(0)
    file = laspy.read(write_las(tmp_path / "raw.laz", points + UTM, 0, "EPSG:32633"))
    file.add_extra_dim(laspy.ExtraBytesParams("echo", "f4"))
    file.echo, file.gps_time = random.random((2, len(points)))
    file.intensity, file.synthetic = random.integers(0, 2, (2, len(points)))
    file.classification = np.select([above > 4.9, above > 0], [6, 2], 0)
    file.classification[:2], file.withheld[2] = [18, 7], 1
    file.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("someone", 1, record_data=b"a note")])
    file.write(tmp_path / "raw.laz")
    return tmp_path / "raw.laz", above


def test_a_las_file_keeps_all_but_its_classes(raw, tmp_path):
    (path, above), output = raw, tmp_path / "a.las"
    report = classify_file(path, output)
    before, after = laspy.read(path), laspy.read(output)
    for name in set(before.point_format.dimension_names) - {"classification"}:
        np.testing.assert_array_equal(before[name], after[name])
    assert after.header.parse_crs().to_epsg() == 32633
    assert after.evlrs[0].record_data == b"a note"
    np.testing.assert_array_equal(after.classification[:3], before.classification[:3])
    wanted = np.select([above > 4.9, above > 0], [6, 1], 2)
    assert (after.classification != wanted)[3:].sum() < 10
    assert report["classes"]["2"] == (after.classification == 2).sum()


def test_files_are_joined_in_order_or_refused(raw, tmp_path):
    whole, parts = laspy.read(raw[0]), [tmp_path / "first.las", tmp_path / "second.las"]
    whole[:2000].write(parts[0])
    second = laspy.read(raw[0])[2000:]
    second.change_scaling(offsets=whole.header.offsets + 1000 * whole.header.scales)
    second.write(parts[1])
    classify_file(parts, tmp_path / "a.laz")
    np.testing.assert_allclose(laspy.read(tmp_path / "a.laz").xyz, whole.xyz, rtol=0, atol=1e-8)
    laspy.convert(second, point_format_id=7).write(parts[1])
    with pytest.raises(InputError, match="different fields"):
        classify_file(parts, tmp_path / "b.laz")


@pytest.mark.parametrize("suffix", [".laz", ".ply"])
def test_other_formats_keep_their_colours_and_fields(tmp_path, suffix):
    points, above = site(town, 1, 50)
    extra = np.random.default_rng(0).integers(0, 256, (len(points), 4))
    table, names = np.hstack([points + UTM, extra]), "x,y,z,red,green,blue,confidence"
    formats = ["%.4f"] * 3 + ["%d"] * 4
    np.savetxt(tmp_path / "a.csv", table, formats, ",", header=names, comments="")
    classify_file(tmp_path / "a.csv", tmp_path / f"b{suffix}")
    cloud = read_points(tmp_path / f"b{suffix}")
    np.testing.assert_allclose(cloud.points, points + UTM, rtol=0, atol=1e-4)
    np.testing.assert_array_equal(np.c_[cloud.colors, cloud.fields["confidence"]], extra)
    assert ((cloud.classes == 2) == (above == 0)).mean() > 0.99


def test_tiles_in_memory_in_files_and_on_a_cluster_give_the_same_bytes(raw, tmp_path, monkeypatch):
    def classified(**options):
        classify_file(raw[0], tmp_path / "a.las", building=15, **options)
        return (tmp_path / "a.las").read_bytes()

    whole, surface = classified(), fit_terrain(raw[0], classes=0).report["points_used"]
    monkeypatch.setattr(sieve, "_SIDE", 0)
    tiled = classified()
    assert np.sum(np.frombuffer(whole, "u1") != np.frombuffer(tiled, "u1")) < surface / 1000
    monkeypatch.setattr(intake, "BYTES_PER_POINT", 1e6)
    assert classified(memory="500MB") == tiled
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "n_workers": 2, "threads_per_worker": 1, "memory_limit": 0}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(**options, **quiet, local_directory=tmp_path / "dask") as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        assert classified(client=client) == tiled
    assert not list(tmp_path.glob("surfrecon-*"))


def test_the_docstring_example_runs():
    assert doctest.testmod(classify) == (0, 4)


def test_blunders_far_away_cost_nothing():
    points, above = site(town, 1, 50)
    blunders = [[5e6, -3e6, 0], [1e30, 0, 0], [0, 0, -9999]]
    classes = classify_ground(np.vstack([points, blunders])).classes
    assert ((classes[:-3] == 2) == (above == 0)).mean() > 0.99
    assert (classes[-3:] != 2).all()


@pytest.mark.parametrize("batter", [1, 2])
@pytest.mark.parametrize("step", [0.5, 2, 5])
def test_a_bank_that_is_given_by_its_toes_and_crests_stays(batter, step, recwarn):
    along, toe = np.arange(-40, 40, step), 2 + 3 * batter
    strings = [(-toe, 0), (-2, 3), (2, 3), (toe, 0)]
    lines = [np.column_stack([along, y + 0 * along, z + slope(along, y)]) for y, z in strings]
    spots = site(lambda x, y, _: (slope(x, y), 0), 0.5 / step**2)[0]
    h = fit_terrain(np.vstack([*lines, spots[abs(spots[:, 1]) > toe]]))
    assert h.report["not_ground"] == 0
