"""Cutting handles leaves a sound mesh, and touches only the loops that it is told to."""

import numpy as np
import pytest
import shapes
from shapes import sheet, solid

from surfrecon import Mesh, extract_mesh
from surfrecon.mesh.halfedges import rim_vertices
from surfrecon.mesh.handles import cut_handles
from surfrecon.mesh.repair import unsound_faces

PINHOLES = np.array([[-0.7, 0.0], [-0.7, 0.5], [-0.3, -0.7]])


def plate(points):
    """A thin plate with three pinholes, and a wide hole about (0.35, 0)."""
    x, y, z = points.T
    pins = 0.05 - np.linalg.norm(points[:, None, :2] - PINHOLES, axis=2).min(axis=1)
    outline = np.maximum(abs(x), abs(y)) - 1.3
    return np.max([outline, abs(z) - 0.06, pins, 0.4 - np.hypot(x - 0.35, y)], axis=0)


def meshed(function):
    return extract_mesh(function, bounds=[[-1.51] * 3, [1.5] * 3], voxel_size=0.04)


def cut(mesh, longest, spurious=lambda loop: True, *, block=False):
    limits = np.full(len(mesh.vertices), longest, np.int32)
    seam = rim_vertices(mesh.faces, len(limits)) & block
    vertices, faces, sources = cut_handles(mesh.vertices, mesh.faces, limits, spurious, seam)
    assert len(sources) == len(vertices)
    assert not unsound_faces(vertices, faces).any()
    return Mesh(vertices, faces)


@pytest.fixture(scope="module")
def pierced():
    mesh = meshed(plate)
    assert mesh.topology == solid(genus=4)
    return mesh


def test_pinholes_close_and_the_wide_hole_stays(pierced):
    mended = cut(pierced, 20)
    assert mended.topology == solid(genus=1)
    assert mended.volume == pytest.approx(pierced.volume, rel=0.01)  # the pinholes hold 0.4%


def test_loops_that_the_data_vouches_for_stay(pierced):
    assert np.array_equal(cut(pierced, 20, lambda loop: False).faces, pierced.faces)
    mended = cut(pierced, 20, lambda loop: pierced.vertices[loop, 1].mean() < -0.5)
    assert mended.topology == solid(genus=3)


def test_a_thin_ring_is_cut_once_and_stays_in_one_part():
    assert cut(meshed(lambda points: shapes.torus_distance(points, 0.06)), 20).topology == solid()


@pytest.mark.parametrize("gap", [0, 0.2], ids=["ring", "hook"])
def test_where_only_a_piece_is_searched_the_rest_tells_a_handle_from_a_limb(gap):
    def tube(points):
        opening = np.minimum(gap - 0.1 - np.abs(points[:, 1]), -points[:, 0])
        return np.maximum(shapes.torus_distance(points, 0.06), opening)

    mesh = meshed(tube)
    mended = cut(mesh, 20 * (mesh.vertices[:, 0] > 0.9))
    assert mended.topology == solid()
    assert (len(mended.faces) == len(mesh.faces)) == bool(gap)


def test_an_open_mesh_keeps_its_rim(pierced):
    faces = pierced.faces[(pierced.vertices[pierced.faces, 0] < 0.2).all(axis=1)]
    opened = Mesh(pierced.vertices, faces)
    assert cut(opened, 20).topology == sheet(holes=opened.topology.holes)


def test_a_pinhole_closes_in_a_block_that_holds_no_edge_of_its_wall(pierced):
    near = (np.abs(pierced.vertices[:, :2] - PINHOLES[2]) < 0.3).all(axis=1)
    block = Mesh(pierced.vertices, pierced.faces[near[pierced.faces].all(axis=1)])
    assert cut(block, 20).topology == sheet(holes=2)
    assert cut(block, 20, block=True).topology == sheet(parts=2, holes=2)


def test_a_limb_that_runs_through_a_block_stays_whole():
    ring = meshed(lambda points: shapes.torus_distance(points, 0.06))
    block = Mesh(ring.vertices, ring.faces[(ring.vertices[ring.faces, 0] > 0).all(axis=1)])
    assert np.array_equal(cut(block, 20, block=True).faces, block.faces)


@pytest.mark.parametrize("seed", range(4))
def test_a_tangle_stays_closed_and_whole(seed):
    values = np.random.default_rng(seed).normal(size=(9, 9, 9))
    tangle = extract_mesh(
        lambda points: values[*points.round().astype(int).T],
        bounds=[[0] * 3, [8] * 3],
        voxel_size=1,
    )
    mended = cut(tangle, 30)
    assert (mended.topology.closed, mended.topology.parts) == (True, tangle.topology.parts)
    assert mended.topology.genus < tangle.topology.genus
