import numpy as np
import pytest
from known_meshes import SURVEY, assert_sound, sheet, sphere, together

from surfrecon import InputError, InputWarning, Mesh
from surfrecon.mesh.distance import deviation

RELIEFS = {
    "waves": lambda x, y: 0.05 * np.sin(25 * x) * np.cos(12 * y),
    "ridge": lambda x, y: -np.abs(x - 0.5),
    "groove": lambda x, y: np.abs(x - 0.5),
    "spike": lambda x, y: 0.4 * np.exp(-((x - 0.5) ** 2 + (y - 0.5) ** 2) / 0.004),
    "rough": lambda x, y: np.random.default_rng(0).normal(0, 0.004, len(x)),
}


def test_a_flat_sheet_with_a_hole_becomes_a_slab():
    plate = sheet(10, without=[(4, 4)])
    slab = Mesh(plate.vertices + SURVEY, plate.faces, quality=np.ones(121)).thickened(0.1)
    assert np.array_equal(slab.quality, slab.vertices[:, 2] == SURVEY[2])
    assert slab.topology == (True, 1, 0, 1)
    assert slab.volume == pytest.approx(0.099)
    assert slab.vertices[:, 2].max() == SURVEY[2]


@pytest.mark.parametrize("name", RELIEFS)
def test_relief_finer_than_the_wall_does_not_fold_it(name):
    x, y, _ = sheet(40).vertices.T
    front = Mesh(np.column_stack([x, y, RELIEFS[name](x, y)]), sheet(40).faces)
    solid = front.thickened(0.08)
    assert_sound(solid)
    assert np.array_equal(solid.vertices[: len(x)], front.vertices)
    walls = -deviation(front.vertices, front.faces, solid.vertices[len(x) :]) / 0.08
    assert walls.min() > 0.7
    assert np.median(walls) == pytest.approx(1, abs=0.03)


def test_a_wall_stops_short_of_other_surface_and_says_so():
    layers = together(sheet(8), sheet(7).transformed(origin=(0.3, 0.3, 0.03)))
    with pytest.warns(InputWarning, match="less than half as thick"):
        assert_sound(layers.thickened(0.1))


def test_faces_that_cross_are_cut_out():
    flat = sheet(9)
    upright = Mesh(flat.vertices[:, [0, 2, 1]] + (0.01, 0.52, -0.47), flat.faces)
    assert_sound(together(flat, upright).thickened(0.01))


def test_rims_that_touch_give_a_closed_solid():
    assert_sound(sheet(10, without=[(4, 4), (5, 5)]).thickened(0.1))


def test_solids_stay_as_they_are_and_a_room_gets_its_wall_outside():
    ball = sphere(2, (0, 0, 3))
    with pytest.warns(InputWarning, match="solid already"):
        assert ball.thickened(0.1) is ball
    assert together(sheet(4), ball).thickened(0.1).volume == pytest.approx(ball.volume + 0.1)
    room = Mesh(ball.vertices, ball.faces[:, ::-1]).thickened(0.1)
    assert room.volume == pytest.approx(ball.volume * (1.1**3 - 1), rel=0.03)


@pytest.mark.parametrize("thickness", [0, np.nan, 1e-9, 2])
def test_a_thickness_out_of_all_proportion_is_refused(thickness):
    with pytest.raises(InputError, match="thickness"):
        sheet(4).thickened(thickness)
