"""The graded octree, and marching through leaves of many sizes."""

import numpy as np
import pytest

from surfrecon import Mesh
from surfrecon._support.parallel import running
from surfrecon.extract.marching import march
from surfrecon.extract.octree import REACH, Grid, Sites, even_octree, find_leaves, make_octree
from surfrecon.extract.polygons import STEPS
from surfrecon.mesh.halfedges import link
from surfrecon.spatial.graph import components

GRID = Grid(np.zeros(3), 1.0, np.array([[0.0] * 3, [64.0] * 3]))


def random_sites(random, count):
    levels = random.integers(0, 3, count).astype(float)
    return Sites(random.uniform(20, 44, (count, 3)), random.uniform(0, 1, count), levels)


def is_split(sites, level, cell):
    """The definition, site by site."""
    apart = np.abs(sites.places - ((cell >> level) + 0.5) * 2**level).max(axis=1)
    return ((sites.levels < level) & (apart < REACH * 2**level + sites.radii)).any()


def test_leaves_are_those_of_the_definition_and_their_neighbours_are_like_them():
    random = np.random.default_rng(0)
    octree = make_octree(sites := random_sites(random, 40))
    cells = np.column_stack([random.integers(0, 6, 200), random.integers(8, 56, (200, 3))])
    leaves = find_leaves(octree, cells)
    assert len(set(leaves[:, 0])) >= 3
    for cell, (level, *low, split) in zip(cells[:, 1:], leaves.tolist(), strict=True):
        assert level == next(n for n in range(9, -1, -1) if not is_split(sites, n, cell))
        assert low == (cell >> level << level).tolist()
        around = low + ((STEPS - 1) << level)
        assert all(is_split(sites, level + 2, other) for other in around)
        for n in np.flatnonzero((STEPS == 1).any(axis=1)):
            assert split >> int(n) & 1 == is_split(sites, level, around[n])


@pytest.mark.parametrize("frequency", [0.3, 30], ids=["waves", "noise"])
@pytest.mark.parametrize("seed", range(3))
def test_any_function_gives_a_closed_outward_mesh_without_crossings(seed, frequency):
    random = np.random.default_rng(seed)
    waves = frequency * random.normal(size=(3, 20))

    def function(points):
        return np.maximum(np.sin(points @ waves).sum(1), 3 * (np.abs(points - 32).max(1) - 20.3))

    seeds = np.column_stack([np.zeros(3000), random.uniform(12, 52, (3000, 3))]).astype(np.int32)
    contour = march(function, GRID, make_octree(random_sites(random, 6)), seeds)
    mesh = Mesh(contour.vertices, contour.faces)
    assert len(set(contour.cells[:, 0])) >= 3
    assert mesh.topology.closed
    assert mesh.topology.crossings == 0
    assert mesh.volume > 0
    assert len(np.unique(mesh.vertices, axis=0)) == len(mesh.vertices)
    # Around each vertex the faces form a single fan.
    twins = link(contour.faces, len(contour.vertices)).twins
    fans = components(len(twins), np.arange(len(twins)), twins - twins % 3 + (twins + 1) % 3)
    assert fans.max() + 1 == len(contour.vertices)


def test_the_mesh_does_not_depend_on_the_threads():
    random = np.random.default_rng(0)
    waves, octree = random.normal(size=(3, 5)), make_octree(random_sites(random, 200))
    seeds = np.column_stack([np.zeros(3000), random.uniform(12, 52, (3000, 3))]).astype(np.int32)
    contours = []
    for threads in (1, 4):
        with running(threads):
            contours.append(march(lambda p: np.sin(p @ waves).sum(1), GRID, octree, seeds))
    assert len(contours[0].cells) > 10_000  # many blocks
    for one, other in zip(*contours, strict=True):
        np.testing.assert_array_equal(one, other)


def test_a_plane_stays_flat_through_cells_of_every_size():
    normal = np.array([0.36, 0.48, 0.8])
    octree = make_octree(Sites(np.full((1, 3), 32.0), np.zeros(1), np.zeros(1)))
    contour = march(lambda p: (p - 32.4) @ normal, GRID, octree, np.array([[0, 32, 32, 32]]))
    assert Mesh(contour.vertices, contour.faces).topology == (False, 1, 1, 0)
    # A vertex keeps a thousandth of its cell's side from each of the cell's faces or nodes.
    assert np.abs((contour.vertices - 32.4) @ normal).max() < 2e-3 * 2 ** contour.cells[:, 0].max()
    assert len(contour.cells) < 64**2 / 8


def test_a_seed_beside_the_surface_finds_it():
    def ball(points):
        return np.linalg.norm(points - 32, axis=1) - 4.5

    def faces(step, widen):
        seeds = np.array([[0, 36 + step, 32, 32]])
        return len(march(ball, GRID, even_octree(), seeds, widen=widen).faces)

    assert faces(1, False) == faces(2, True) == 0
    assert faces(1, True) == faces(0, False) > 0
