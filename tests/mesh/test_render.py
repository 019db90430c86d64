import numpy as np
import pytest
from known_meshes import SURVEY, sheet, sphere, torus

from surfrecon.mesh.render import View

DOWN = {"direction": (0, 0, -1), "up": (0, 1, 0)}


def covered(picture):
    return (picture < 255).any(axis=-1)


def test_each_pixel_sees_what_a_ray_through_its_last_covered_sample_hits_first():
    random = np.random.default_rng(0)
    vertices, faces = random.uniform(-1.3, 1.3, (30, 3)), np.arange(30).reshape(-1, 3)
    asked = []

    def note(places):
        asked.append(places)
        return np.zeros_like(places)

    View(vertices, faces, **DOWN, size=8, center=(0, 0, 0), extent=2).picture(note)
    hits = {}
    for sample in np.ndindex(16, 16):
        (y, x), heights = np.add(sample, 0.5) / 8 - 1, []
        for corners in vertices[faces]:
            weights = np.linalg.solve([*corners.T[:2], np.ones(3)], [x, y, 1])
            if weights.min() >= 0:
                heights.append(weights @ corners[:, 2])
        if heights:
            hits[sample[0] // 2, sample[1] // 2] = [x, y, max(heights)]
    assert np.allclose(asked[0], [hits[pixel] for pixel in sorted(hits)], atol=1e-6)


@pytest.mark.parametrize("centre", [(0, 0, 0), SURVEY])
def test_a_sphere_is_a_disc_with_right_to_the_right_and_up_on_top(centre):
    ball = sphere(centre=centre)
    picture = View(ball.vertices, ball.faces, **DOWN, size=(120, 80)).picture(ball.colors)
    assert (picture.shape, picture.dtype) == ((80, 120, 3), np.uint8)
    assert covered(picture).sum() == pytest.approx(np.pi * (40 / 1.05) ** 2, rel=0.03)
    red, green, blue = picture.transpose(2, 0, 1) / 1.0
    assert (red / blue)[40, 85] > 2 * (red / blue)[40, 35]
    assert (green / blue)[15, 60] > 2 * (green / blue)[65, 60]


def test_back_faces_are_pink_and_a_sheet_has_no_cracks():
    flat = sheet()
    view = {"size": 20, "center": (0.5, 0.5, 0), "extent": 0.5}
    front = View(flat.vertices, flat.faces, direction=(0, 0, -1), **view).picture().reshape(-1, 3)
    back = View(flat.vertices, flat.faces, direction=(0, 0, 1), **view).picture().reshape(-1, 3)
    assert len(np.unique(front, axis=0)) == len(np.unique(back, axis=0)) == 1
    assert front[0, 0] / front[0, 1] < 1.1
    assert back[0, 0] / back[0, 1] > 2


def test_a_view_of_nothing_is_white():
    ring = torus()
    assert not covered(View(ring.vertices, ring.faces, **DOWN, size=9, extent=0.5).picture()).any()
    assert not covered(View(ring.vertices, ring.faces[:0], **DOWN, size=9).picture()).any()
