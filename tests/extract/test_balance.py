"""Balancing moves vertices towards the surface, but not at folds."""

import numpy as np

from surfrecon.extract.balance import balanced
from surfrecon.extract.grids import make_grid, search_cells
from surfrecon.extract.marching import march
from surfrecon.mesh.mesh import Mesh

GRID = make_grid(np.full(3, -1.513), np.full(3, 1.5), 0.1)


def marched(function):
    return march(function, GRID, search_cells(function, GRID))


def test_a_ball_regains_most_of_the_volume_that_its_chords_cut_off():
    def ball(places):
        return np.linalg.norm(places, axis=1) - 1

    vertices, faces = marched(ball)
    before, after = (
        Mesh(corners, faces).volume - 4 * np.pi / 3
        for corners in (vertices, balanced(ball, vertices, faces, GRID))
    )
    assert abs(after) < -before / 4


def test_the_faces_of_a_knife_edge_stay():
    def disc(places):
        return (np.linalg.norm(places[:, :2], axis=1) - 1) / 8 + np.abs(places[:, 2])

    vertices, faces = marched(disc)
    moved = balanced(lambda places: disc(places) + 0.02, vertices, faces, GRID)
    a, b, c = vertices[faces].transpose(1, 0, 2)
    sides = np.cross(b - a, c - a)
    sides /= np.linalg.norm(sides, axis=1, keepdims=True)
    folded = np.einsum("fk,fck->fc", sides, Mesh(vertices, faces).normals[faces]).min(axis=1) < 0.5
    assert folded.any()
    still = np.flatnonzero((moved == vertices).all(axis=1))
    assert np.array_equal(still, np.unique(faces[folded]))
