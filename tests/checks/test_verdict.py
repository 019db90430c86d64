"""The shares and the warnings, on meshes and scans whose faults are known."""

import numpy as np
import pytest
from known_meshes import SURVEY, on_sphere, sheet, sphere, together
from scipy.spatial.transform import Rotation

from surfrecon import InputError, InputWarning, Mesh, PointCloud
from surfrecon.checks.sampling import joined, sample_mesh, sample_scan
from surfrecon.checks.verdict import Check
from surfrecon.cloud.read import as_cloud

pytestmark = pytest.mark.filterwarnings("error")

BALL, POINTS = sphere(4), on_sphere(40_000)
_random = np.random.default_rng(10)
SQUARE = _random.random((20_000, 3)) * [1, 1, 0]
NOISE = _random.normal(size=(40_000, 3))


def judge(mesh, points, partial=False, **more):
    check = Check(PointCloud(points, **more))
    return check.judge(sample_mesh(mesh.vertices, mesh.faces), partial=partial)


SOUND = {
    "exact": POINTS,
    "a hundred points": POINTS[:100],
    "noise of five spacings": POINTS + 0.09 * NOISE,
    "an evenly filled slab": POINTS * _random.uniform(0.95, 1.05, (40_000, 1)),
    "a thousand times denser on top": POINTS[(POINTS[:, 2] > 0.5) | (np.arange(40_000) < 40)],
    "each point thirty times": POINTS[:1000].repeat(30, axis=0),
    "thirty frames with jitter": POINTS[:1000].repeat(30, axis=0) + 1e-5 * NOISE[:30_000],
    "marks for no data": np.vstack([POINTS[:900], np.zeros((2000, 3)), [[0, 0, -1.7e308]]]),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_right_mesh_of_a_sound_scan_draws_no_warning(name):
    found = judge(BALL, SOUND[name])
    assert max(found["missed"], found["unsupported"]) < 0.04
    assert found["warnings"] == []


def test_a_thin_wall_and_a_few_points_are_judged():
    wall = together(sheet(), Mesh(sheet().vertices + np.array([0, 0, 0.003]), sheet().faces))
    assert judge(wall, np.vstack([SQUARE, SQUARE[:, [1, 0, 2]] + [0, 0, 0.003]]))["missed"] == 0
    with pytest.warns(InputWarning, match="100% of the mesh"):
        assert judge(BALL, POINTS[:1])["missed"] == 0


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-8, 0), (1e8, 0), (1, SURVEY)])
def test_the_shares_are_those_of_the_faults(scale, shift):
    # The cap below z = -0.5 is a quarter of the sphere, of which a rim is still within reach.
    points = np.vstack([POINTS[POINTS[:, 2] > -0.5], 0.2 * POINTS[:7500] + [0, 0, 2]])
    mesh = Mesh(scale * BALL.vertices + shift, BALL.faces)
    with pytest.warns(InputWarning, match="%") as heard:
        found = judge(mesh, scale * points + shift)
    assert (found["missed"], found["unsupported"]) == pytest.approx((0.2, 0.235), abs=0.02)
    assert found["warnings"] == [str(warning.message) for warning in heard]
    assert [f"misses {found['missed']:.0%}" in line for line in found["warnings"]] == [True, False]


def test_a_loss_is_warned_of_once_it_is_more_than_a_dirty_scan_s_strays():
    far = 0.2 * POINTS + [0, 0, 2]
    assert judge(BALL, np.vstack([POINTS[:9500], far[:500]]))["warnings"] == []
    with pytest.warns(InputWarning, match="misses 9%"):
        judge(BALL, np.vstack([POINTS[:9100], far[:900]]))


def test_what_stands_on_one_side_is_missed_unless_it_is_faint_or_was_cut_off():
    points = np.vstack([SQUARE, SQUARE[:5000] + abs(NOISE[:5000]) * [0, 0, 0.2] + [0, 0, 0.05]])
    assert judge(sheet(), points, partial=True)["missed"] == pytest.approx(0.2, abs=0.02)
    assert judge(sheet(), points, weights=np.where(points[:, 2], 0.01, 1))["missed"] < 0.01


def test_a_mesh_that_was_asked_to_be_coarse_has_leeway():
    coarse = sphere(0)
    sample, check = sample_mesh(coarse.vertices, coarse.faces), Check(PointCloud(POINTS))
    assert check.judge(sample, leeway=0.25)["missed"] == 0
    with pytest.warns(InputWarning, match="%"):
        assert check.judge(sample)["missed"] > 0.5


def test_faint_points_support_nothing():
    with pytest.warns(InputWarning, match="no point near it"):
        found = judge(BALL, POINTS, weights=1.0 * (POINTS[:, 2] > 0))
    assert found["unsupported"] == pytest.approx(0.48, abs=0.02)


def test_two_layers_around_the_mesh():
    with pytest.warns(InputWarning, match="two layers.*not aligned.*too thin"):
        judge(BALL, POINTS * (1 + 0.01 * np.sign(NOISE[:, :1]) + 0.002 * NOISE[:, 1:2]))


@pytest.mark.parametrize(
    ("degrees", "pivots", "crossed"),
    [(50, (0.5, 0.5), True), (50, (0.5, 0), False), (50, (0, 0), False), (90, (0.5, 0.5), False)],
    ids=["X", "T", "crease", "wall and floor"],
)
def test_only_sheets_that_pass_through_each_other_are_unaligned(degrees, pivots, crossed, recwarn):
    def both(points):
        turn = Rotation.from_euler("y", degrees, degrees=True)
        return np.vstack([points - [pivots[0], 0, 0], turn.apply(points - [pivots[1], 0, 0])])

    found = judge(Mesh(both(sheet().vertices), together(sheet(), sheet()).faces), both(SQUARE))
    assert ["pass through" in line for line in found["warnings"]] == [True] * crossed


def test_degrees_are_named_before_the_fit_and_in_its_refusal():
    land = SQUARE / 50 + [10, 46, 0] + np.sin(5 * SQUARE[:, :1]) * [0, 0, 8]
    with pytest.warns(InputWarning, match="degrees"):
        check = Check(PointCloud(land))
    with pytest.raises(InputError, match=r"^no surface; x and y look like"), check.explaining():
        raise InputError("no surface")
    pole = POINTS / np.hypot(*POINTS[:, :2].T)[:, None] * [0.1, 0.1, 0] + POINTS * [0, 0, 10]
    Check(PointCloud(pole))


def test_the_report_repeats_what_reading_warned_of(tmp_path):
    np.savetxt(tmp_path / "a.xyz", np.column_stack([np.arange(2000), POINTS[:2000]]))
    with pytest.warns(InputWarning, match="point number") as heard:
        cloud = as_cloud([tmp_path / "a.xyz", POINTS[2000:4000]])
    found = Check(cloud).judge(sample_mesh(BALL.vertices, BALL.faces))
    assert found["warnings"] == [str(heard[0].message)]


def test_samples_are_unbiased_though_they_favour_the_sparse_and_the_fine():
    scan = sample_scan(np.vstack([POINTS[:2000], 0.01 * POINTS[2000:]]))
    is_outer = np.linalg.norm(scan.points, axis=1) > 0.5
    assert is_outer.mean() > 0.15
    assert np.average(is_outer, weights=scan.masses) == pytest.approx(0.05, abs=0.005)
    mixed = together(sheet(2), Mesh(sheet(60).vertices + 2, sheet(60).faces))
    halves = np.array_split(mixed.faces, 2)
    mesh = joined([sample_mesh(mixed.vertices, faces, 2000) for faces in halves])
    assert np.bincount(mesh.places[:, 2] > 1, mesh.areas) == pytest.approx([1, 1], abs=0.01)
