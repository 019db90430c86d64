"""Laplacian smoothing."""

import numpy as np

from surfrecon.mesh.smoothing import relax


def test_each_step_moves_a_vertex_towards_the_mean_over_its_faces():
    random = np.random.default_rng(0)
    faces, start = random.integers(0, 50, (80, 3)), random.normal(size=(60, 2))
    rates, values = random.uniform(-0.5, 1, 60).clip(0), start
    for _ in range(3):
        means = values.copy()
        for vertex in np.unique(faces):
            means[vertex] = values[faces[np.nonzero(faces == vertex)[0]]].mean(axis=(0, 1))
        values = values + rates[:, None] * (means - values)
    np.testing.assert_allclose(relax(start, faces, 3, rates), values)
