"""Splats that fill an object give the surface that a viewer sees, by their sizes and shapes."""

import numpy as np
import pytest
import shapes
from scipy.spatial.transform import Rotation

from surfrecon import PointCloud, reconstruct
from surfrecon.cloud.cloud import merge
from surfrecon.formats.splats import covariances, shape_fields
from surfrecon.samples.envelope import splat_envelope
from surfrecon.samples.opaque import find_opaque
from surfrecon.samples.points import sorted_points
from surfrecon.views.views import posed


@pytest.fixture(autouse=True)
def small_grids(monkeypatch):
    monkeypatch.setattr("surfrecon.samples.opaque._CELLS", 2e5)


def splats(centres, sizes):
    """Splats whose third axis points away from the origin."""
    count, (x, y, z) = len(centres), shapes.unit(centres).T
    fields = shape_fields(np.tile(sizes, (count, 1)), np.column_stack([1 + z, -y, x, 0 * z]))
    weights = np.random.default_rng(0).uniform(0.7, 1, count)
    return PointCloud(centres, weights=weights, fields=fields)


def ball():
    """Its top is many small splats, its plain underside a few wide ones, and a haze is within."""
    fine, wide = shapes.sphere(6000), shapes.sphere(900, seed=1)
    within = 0.8 * shapes.sphere(5000, seed=2) * np.cbrt(np.linspace(0.01, 1, 5000))[:, None]
    return merge(
        [
            splats(fine[fine[:, 2] > -0.1], (0.05, 0.05, 0.01)),
            splats(wide[wide[:, 2] < 0.1], (0.13, 0.13, 0.005)),
            splats(within, (0.01, 0.01, 0.01)),
        ]
    )


@pytest.mark.filterwarnings("ignore:the mesh misses", "ignore:.* has no point near it")
def test_a_side_of_few_wide_splats_is_whole():
    mesh = reconstruct(ball())
    assert mesh.topology == shapes.solid()
    # Flat splats stand 0.02 off the ball at their edges, and a cell is 0.04.
    assert shapes.off_sphere(mesh.vertices).max() < 0.06


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_the_opaque_surface_faces_outward_in_any_unit(unit):
    cloud = splats(unit * shapes.sphere(3000), np.multiply(unit, (0.07, 0.07, 0.01)))
    places, normals, step = find_opaque(cloud, 0.2 * unit)
    assert shapes.off_sphere(places / unit).max() < step / unit
    assert np.sum(shapes.unit(places) * normals, axis=1).min() > 0.9


def test_a_leaf_has_two_sides():
    fields = shape_fields(np.tile([0.05, 0.05, 0], (3000, 1)), np.tile([1, 0, 0, 0], (3000, 1)))
    centres = shapes.square(3000) + np.array([2, 0, 0])
    leaf = PointCloud(centres, weights=np.full(3000, 0.9), fields=fields)
    places, normals, step = find_opaque(merge([ball(), leaf]), 0.2)
    middle = (np.abs(places[:, :2] - [2, 0]) < 0.7).all(axis=1)
    assert (normals[middle, 2] * np.sign(places[middle, 2]) > 0.8).all()
    assert np.abs(places[middle, 2]).max() < 2.5 * step
    assert middle.sum() == pytest.approx(2 * (1.4 / step) ** 2, rel=0.25)


def test_what_only_shows_from_within_keeps_the_envelope_of_its_centres():
    room = splats(shapes.sphere(2000), (0.1, 0.1, 0.01))
    cloud = merge([room, splats(0.5 * shapes.sphere(2000), (0.05, 0.05, 0.01))])
    radii = np.linalg.norm(splat_envelope(sorted_points(cloud)[0], 0.3, cloud).points, axis=1)
    assert np.count_nonzero(radii < 0.6) > 100


def test_shapes_turn_with_their_view():
    cloud, pose = splats(shapes.sphere(20), (0.1, 0.1, 0.01)), np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec([0.3, -1, 0.5]).as_matrix()
    turned = posed(cloud, pose[None])
    across = np.einsum("ni,nij,nj->n", turned.points, covariances(turned.fields), turned.points)
    np.testing.assert_allclose(across, 0.01**2, rtol=1e-3)
