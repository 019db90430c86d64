"""The blend of splats against its formula, and on scenes with one right colour."""

import numpy as np
import pytest
from known_meshes import on_sphere, sphere
from scipy.spatial.transform import Rotation

from surfrecon import PointCloud, reconstruct
from surfrecon.cloud.cloud import merge
from surfrecon.formats.splats import shape_fields
from surfrecon.mesh.splat_colors import gather_splats, seen_colors

GREY, WHITE = (90, 120, 150), (255, 255, 255)


def layer(points, size, color, opacity=0.95):
    count = len(points)
    shapes = shape_fields(np.full((count, 3), size), np.tile([1, 0, 0, 0], (count, 1)))
    colors, weights = np.tile(np.uint8(color), (count, 1)), np.full(count, opacity)
    return PointCloud(points, colors=colors, weights=weights, fields=shapes)


def grey_ball():
    """Most of its splats are white, and are too small to see or lie beneath the grey ones."""
    points = on_sphere(7000)
    return merge(
        [
            layer(points[:2000], 0.07, GREY),
            layer(points[2000:4500], 0.001, WHITE),
            layer(0.97 * points[4500:], 0.02, WHITE),
        ]
    )


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_blend_is_that_of_the_formula(unit):
    random = np.random.default_rng(0)
    centres, sizes = random.normal(size=(300, 3)), np.exp(random.normal(-2, 1, (300, 3)))
    turns, opacities = Rotation.random(300, random), random.random(300)
    colors, places = random.integers(0, 256, (300, 3)), random.normal(size=(40, 3))
    frames = np.concatenate([Rotation.random(38, random).as_matrix(), [np.eye(3), -np.eye(3)]])
    axes, expected = turns.as_matrix() * sizes[:, None], []
    for place, frame in zip(places, frames, strict=True):
        offsets = (centres - place) @ frame.T
        spreads = frame @ axes @ axes.transpose(0, 2, 1) @ frame.T
        depth = 3 * np.sort(np.linalg.norm(offsets, axis=1))[15]
        color, clear = np.zeros(3), 1.0
        for j in np.argsort(-offsets[:, 2]):
            blurred = spreads[j, :2, :2] + np.eye(2) * 0.1**2 / 12
            pull = np.linalg.solve(blurred, offsets[j, :2])
            squared, height = pull @ offsets[j, :2], offsets[j, 2] - pull @ spreads[j, 2, :2]
            if squared < 9 and abs(height) <= depth:
                dimming = np.sqrt(np.linalg.det(spreads[j, :2, :2]) / np.linalg.det(blurred))
                alpha = opacities[j] * dimming * np.exp(-squared / 2)
                alpha *= alpha > 1 / 255
                color, clear = color + clear * alpha * colors[j], clear * (1 - alpha)
        expected.append(color / max(1 - clear, 0.01))
    shapes = shape_fields(sizes * unit, np.roll(turns.as_quat(), 1, axis=1))
    cloud = PointCloud(centres * unit, colors=colors, weights=opacities, fields=shapes)
    splats = gather_splats([cloud], np.zeros(3), 0.1 * unit)
    found = seen_colors(splats, places * unit, frames[:, 2], np.zeros((40, 3)))
    np.testing.assert_allclose(found, expected, atol=0.52)  # It stops at a cover of 0.998.


def test_lines_of_sight_in_bundles_see_what_each_sees_alone():
    random = np.random.default_rng(0)
    cloud = layer(on_sphere(3000) * random.uniform(0.97, 1.03, (3000, 1)), 0.04, GREY, 0.6)
    cloud.colors[:] = random.integers(0, 256, (3000, 3))
    splats, black = gather_splats([cloud], np.zeros(3), 0.005), np.zeros((1, 3))
    places = np.column_stack([random.uniform(-0.05, 0.05, (200, 2)), np.ones(200)])
    alone = np.vstack([seen_colors(splats, row, row, black) for row in places[:, None]])
    # Splats at nearly one height can change places in the order.
    assert np.abs(seen_colors(splats, places, places, black) - alone).mean() < 2
    assert alone.std(axis=0).min() > 10


def test_things_further_off_do_not_show_and_bare_places_keep_their_colour():
    floor = np.mgrid[-1:1:0.05, -1:1:0.05, :1].reshape(3, -1).T
    scene = [layer(floor, 0.04, GREY), layer(floor + np.array([0, 0, 1]), 0.04, WHITE)]
    scene.append(PointCloud(floor + np.array([5, 0, 0]), colors=scene[1].colors))
    splats = gather_splats([merge(scene)], np.zeros(3), 0.01)
    places, up = np.array([[0.0, 0, 0], [5, 0, 0]]), np.array([[0.0, 0, 1]] * 2)
    found = seen_colors(splats, places, up, np.full((2, 3), 7))
    np.testing.assert_allclose(found, [GREY, (7, 7, 7)])
    assert gather_splats(scene[2:], np.zeros(3), 0.01) is None


def test_vertices_hide_what_a_viewer_hides():
    points = on_sphere(4000)
    cloud = merge([layer(points[:1500], 0.07, GREY), layer(points[1500:], 0.001, WHITE)])
    assert np.abs(reconstruct(cloud).colors - np.array(GREY)).mean() < 2


def test_texture_hides_what_a_viewer_hides():
    pytest.importorskip("xatlas")
    image = sphere(2).textured(grey_ball(), 64).texture.image
    assert np.abs(image - np.array(GREY)).mean() < 2
