"""Sharp edges come back from the samples, and round ones are left alone."""

import numpy as np
import pytest
import shapes

from surfrecon import PointCloud, reconstruct
from surfrecon.extract.wedges import fit_wedges
from surfrecon.mesh.distance import deviation

TILT = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]


def samples_of(height, noise):
    """Groups of 32 samples, about one apart, of z = height(x, y)."""
    random = np.random.default_rng(0)
    x, y = random.uniform(-2.4, 2.4, (2, 100, 32))
    z, step = height(x, y), 1e-6
    slopes = [(z - height(x + step, y)) / step, (z - height(x, y + step)) / step, 1 + 0 * z]
    normals = np.stack(slopes, axis=-1) / np.linalg.norm(slopes, axis=0)[..., None]
    points = np.stack([x, y, z], axis=-1) + normals * random.normal(0, noise, (100, 32, 1))
    return points, normals, np.full(100, noise**2)


SHARP = {
    "ridge": lambda x, y: -np.abs(x),
    "valley": lambda x, y: 0.5 * np.abs(x),
    "peak": lambda x, y: -np.max([x, 0.87 * y - x / 2, -0.87 * y - x / 2], axis=0),
    "inner corner of a step": lambda x, y: np.minimum(-y, np.maximum(y / 2 + x, y / 2 - x)),
}


@pytest.mark.parametrize("name", SHARP)
def test_planes_that_meet_are_found(name):
    wedges, found = fit_wedges(*samples_of(SHARP[name], 0))
    assert found.mean() > 0.7  # The others have too few samples on a side.
    assert np.median(np.abs(wedges.offsets[found]).max(axis=1)) < 1e-6


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("curvatures", [(0, 0), (0.3, 0), (0.6, 0), (0.4, 0.4), (0.4, -0.4)])
def test_smooth_bends_are_not_taken_for_wedges(curvatures, noise):
    a, b = curvatures
    assert fit_wedges(*samples_of(lambda x, y: (a * x**2 + b * y**2) / 2, noise))[1].mean() < 0.1


@pytest.mark.parametrize(("noise", "most"), [(0, 0.02), (0.1, 0.15)])
def test_a_box_gets_its_edges_and_corners(noise, most):
    spacing = shapes.spacing(24, 8000)
    points, normals = shapes.box(8000, noise=noise * spacing)
    mesh = reconstruct(PointCloud(points @ TILT, normals=None if noise else normals @ TILT))
    assert (*mesh.topology, mesh.topology.crossings) == (True, 1, 0, 0, 0)
    corners = 2.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 1
    lines = corners[:, None] * np.column_stack([np.linspace(0, 1, 20), np.ones((20, 2))])
    edges = np.concatenate([np.roll(lines, axis, axis=2).reshape(-1, 3) for axis in range(3)])
    for places, allowed in ((edges, most), (corners, 2 * most)):
        misses = np.abs(deviation(mesh.vertices, mesh.faces, places @ TILT))
        assert np.median(misses) < allowed * spacing  # θ misses the edges by 0.2 to 0.4


def test_a_rounded_bend_that_noise_hides_is_no_wedge():
    points, normals, _ = samples_of(lambda x, y: -0.5 * np.hypot(x, 0.3), 0)
    assert fit_wedges(points, normals, np.full(100, 0.3**2))[1].mean() < 0.1
