"""Rings and sections become one skin, however far apart they are."""

import numpy as np
import pytest
import shapes
from shapes import sheet, solid

from surfrecon import reconstruct
from surfrecon.samples.rings import find_rings
from surfrecon.samples.sections import with_lofted_sections
from surfrecon.samples.table import Table
from surfrecon.spatial.tree import build_tree

pytestmark = pytest.mark.filterwarnings("ignore:.* has no point near it")


@pytest.fixture(autouse=True)
def small_skins(monkeypatch):
    monkeypatch.setattr("surfrecon.samples.loft._POINTS", 4000)


def stacked(outlines, heights):
    """The points of (rings, places) complex outlines at these heights, in no order."""
    columns = np.broadcast_arrays(outlines.real, outlines.imag, np.reshape(heights, (-1, 1)))
    return np.random.default_rng(0).permutation(np.dstack(columns).reshape(-1, 3))


def circle(radius, count=100):
    return radius * np.exp(2j * np.pi * np.arange(count) / count)


def aerofoil(count=120):
    """A cambered section of chord 1 with a sharp trailing edge, and an area of 8/150."""
    turn = 2 * np.pi * np.arange(count) / count
    x = (1 + np.cos(turn)) / 2
    return x - 0.4 + 1j * (1 - x) * (0.1 * np.sign(np.sin(turn)) * np.sqrt(x) + 0.15 * x)


def lofted(points):
    tree, count = build_tree(points), len(points)
    return with_lofted_sections(Table(tree, np.arange(count), np.ones(count), None, None, None))


@pytest.mark.parametrize("count", [40, 120])
def test_a_ring_is_traced_into_its_sharp_corner(count):
    outline = aerofoil(count)
    for ring in (rings := find_rings(build_tree(stacked(outline, [0, 1, 2])))):
        girth = np.linalg.norm(ring - np.roll(ring, 1, axis=0), axis=1).sum()
        assert girth == pytest.approx(np.abs(outline - np.roll(outline, 1)).sum(), rel=0.01)
    assert len(rings) == 3


def test_noisy_rings_at_uneven_steps_give_an_open_tube():
    rng = np.random.default_rng(0)
    outlines = 5 * np.exp(2j * np.pi * rng.random((9, 600)))
    points = rng.normal(stacked(outlines, [0, 12, 40, 55, 80, 91, 120, 150, 170]), 0.1)
    mesh = reconstruct(points)
    assert mesh.topology == sheet(holes=2)
    assert np.abs(np.hypot(*mesh.vertices[:, :2].T) - 5).max() < 0.25
    assert (np.sum(mesh.normals[:, :2] * mesh.vertices[:, :2], axis=1) > 0).all()


def test_the_sections_of_a_twisted_wing_give_a_solid():
    heights = np.linspace(0, 2, 6)
    mesh = reconstruct(
        stacked(aerofoil() * np.exp(0.4j * heights)[:, None], heights), surface="closed"
    )
    assert mesh.topology == solid()
    # At so coarse a step, the thickened trailing edge adds about 4%.
    assert mesh.volume == pytest.approx(2 * 8 / 150, rel=0.06)


def test_a_bent_tube_is_followed_round_its_bend():
    turn, ring = np.arange(14)[:, None] * 2 * np.pi / 14, circle(0.1)
    flat = (1 + ring.real) * np.exp(1j * turn)
    skin = lofted(np.dstack([flat.real, flat.imag, ring.imag + 0 * turn]).reshape(-1, 3))
    # Straight pieces would be 0.025 off.
    assert np.abs(shapes.torus_distance(skin.points, 0.1)).max() < 0.006
    assert np.histogram(np.arctan2(*skin.points[:, :2].T), 100)[0].min() > 0
    assert not skin.rims.any()


def test_a_branch_joins_its_trunk():
    trunk = stacked(circle(6), np.arange(-5, 6) * 16)
    branch = stacked(circle(4), np.arange(1, 7) * 15)[:, ::-1]
    assert reconstruct(np.vstack([trunk, branch])).topology == sheet(holes=3)


def test_tubes_side_by_side_stay_apart_and_a_bore_faces_its_axis():
    outlines = np.r_[circle(6), circle(4), circle(5) + 15]
    skin = lofted(stacked(outlines, np.arange(6) * 15))
    flat, normals = (values[:, :2] @ [1, 1j] for values in (skin.points, skin.given))
    spokes = np.where(flat.real > 8, flat - 15, flat)
    assert set(np.abs(spokes).round(1)) == {4, 5, 6}
    assert np.array_equal((spokes * normals.conj()).real < 0, np.abs(spokes) < 4.5)


@pytest.mark.parametrize(
    "points",
    [
        pytest.param(shapes.sphere(), id="a sheet"),
        pytest.param(stacked(circle(1)[:60], np.arange(6) * 3), id="open arcs"),
        pytest.param(stacked(circle(1) + 3 * np.arange(6)[:, None], [0] * 6), id="in one plane"),
        pytest.param(
            stacked((np.arange(40)[:, None] + 1j * np.arange(4)).ravel(), np.arange(6) * 9),
            id="slats",
        ),
        pytest.param(shapes.scan_lines(), id="close slices of a ball"),
    ],
)
def test_what_is_no_tube_stays_as_it_is(points):
    assert len(lofted(points).points) == len(points)
