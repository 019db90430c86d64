import numpy as np
import pytest
import trimesh
from known_meshes import SURVEY, assert_sound, sheet, sphere, together, torus

from surfrecon import InputError, Mesh

INF = np.inf


def above(level):
    return [(-INF, -INF, level), (INF, INF, INF)]


def inverted(mesh):
    return Mesh(mesh.vertices, mesh.faces[:, ::-1])


def cube():
    box = trimesh.creation.box((2, 2, 2)).subdivide().subdivide()
    return Mesh(box.vertices, box.faces)


@pytest.mark.parametrize("level", [0.0, 1e-9, -1e-7, 0.123])  # Zero is a ring of its vertices.
def test_a_cap_is_flat_and_keeps_its_hole(level):
    cut = torus().clipped(above(level))
    assert_sound(cut)
    assert cut.topology == (True, 1, 0, 1)
    assert cut.vertices[:, 2].min() == level
    rest = torus().clipped([(-INF, -INF, -INF), (INF, INF, level)])
    assert cut.volume + rest.volume == pytest.approx(torus().volume, rel=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_a_box_gives_what_counting_points_gives(seed):
    random = np.random.default_rng(seed)
    low, high = random.uniform(-0.9, -0.1, 3), random.uniform(0.1, 0.9, 3)
    cut = sphere(4, SURVEY).clipped([low + SURVEY, high + SURVEY]).transformed(origin=SURVEY)
    assert_sound(cut)
    share = np.mean(np.linalg.norm(random.uniform(low, high, (100_000, 3)), axis=1) < 1)
    assert cut.volume == pytest.approx(share * np.prod(high - low), rel=0.01)


def test_boxes_whose_corners_are_vertices_of_a_rough_solid():
    random = np.random.default_rng(0)
    ball = sphere()
    rough = Mesh(ball.vertices * random.uniform(0.9, 1.1, (len(ball.vertices), 1)), ball.faces)
    for _ in range(20):
        assert_sound(rough.clipped(np.sort(random.choice(rough.vertices, 2, False), axis=0)))


def test_cuts_along_edges_and_faces():
    cut = cube().clipped([(-1, -0.5, 0), (0.5, 1, 0.3)])
    assert_sound(cut)
    assert cut.volume == pytest.approx(1.5 * 1.5 * 0.3, rel=1e-12)
    assert np.array_equal(cut.clipped([(-1, -0.5, 0), (0.5, 1, 0.3)]).faces, cut.faces)


def test_nested_solids_are_capped_by_the_even_odd_rule():
    shells = [sphere().transformed(scale=radius) for radius in (1, 0.7, 0.4)]
    nest = together(shells[0], inverted(shells[1]), shells[2])
    cut = nest.clipped(above(0))
    assert_sound(cut)
    assert (cut.topology.parts, cut.volume) == (2, pytest.approx(nest.volume / 2, rel=1e-3))


def test_sheets_and_rooms_stay_open_beside_a_solid():
    box = [(0.25, -INF, -INF), (INF, INF, INF)]
    room = inverted(sphere(centre=(0, 5, 0)))
    cut = together(sheet(), sphere(centre=(0, 0, 3)), room).clipped(box)
    assert cut.topology == (False, 3, 2, 0)
    assert sheet().clipped(box).to_trimesh().area == pytest.approx(0.75)


def test_colour_is_interpolated_and_labels_are_not():
    ball = sphere(2)
    label = np.where(ball.vertices[:, 2] > 0.1, 7, 1)
    ball = Mesh(ball.vertices, ball.faces, colors=ball.colors, fields={"label": label})
    cut = ball.clipped(above(0.1))
    assert np.abs(cut.colors - 127.5 * (1 + cut.vertices)).max() <= 1
    assert set(cut.fields["label"]) == {1, 7}


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        (above(1), "leaves nothing: the mesh lies from -1 -1 -1 to 1 1 1"),
        ([(0.9, 0.9, 0.9), (2, 2, 2)], "leaves nothing"),
        ([(0, 0, 1), (1, 1, 0)], "low < high"),
        (above(np.nan), "low < high"),
        ([1, 2], "two corners"),
    ],
)
def test_bad_boxes_are_refused(box, cause):
    with pytest.raises(InputError, match=cause):
        sphere().clipped(box)


@pytest.mark.parametrize(("top", "parts"), [(1e-4, 1), (0.05, 2), (0.3, 2)])
def test_a_tip_that_the_cut_shaves_off_goes_but_a_small_whole_part_stays(top, parts):
    size = 0.1 if top < 0.3 else 1e-3
    small = Mesh(size * sphere().vertices - [-3, 0, size - top], sphere().faces)
    cut = together(sphere(), small).clipped(above(0))
    assert (cut.topology.closed, cut.topology.parts) == (True, parts)
