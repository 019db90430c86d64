"""The blend of overlapping patches."""

import numpy as np
import pytest

from surfrecon.kernels import Polyharmonic
from surfrecon.solvers.patches import find_overlaps, make_patches, weighted_sums
from surfrecon.spatial.tree import build_tree

RANDOM = np.random.default_rng(0)
COUNT = 200
PATCHES = make_patches(
    build_tree(RANDOM.uniform(0, 1, (COUNT, 3))),
    0.9,
    RANDOM.uniform(0.05, 0.3, COUNT),
    RANDOM.uniform(-1, 1, (COUNT, 3, 16)).astype(np.float32),
    RANDOM.normal(size=(COUNT, 20)),
    np.full(16, -1),
    np.ones((COUNT, 16), np.float32),
    np.ones(COUNT),
    RANDOM.uniform(-0.5, 0.5, (COUNT, 3)).astype(np.float32),
)
QUERIES = build_tree(RANDOM.uniform(-0.3, 1.3, (2000, 3))).points
# The same function, which only the general path can evaluate.
KERNELS = [Polyharmonic(), 8 * Polyharmonic(scale=2)]


def test_overlaps_are_those_of_all_pairs():
    gaps = np.linalg.norm(QUERIES[:, None] - PATCHES.tree.points, axis=2)
    found = find_overlaps(PATCHES, QUERIES)
    pairs = np.argwhere(gaps < 0.9 * PATCHES.radii).tolist()
    assert sorted(np.column_stack([found.queries, found.patches]).tolist()) == pairs


@pytest.mark.parametrize("steady", [False, True])
def test_the_loop_for_the_default_kernel_agrees_with_the_general_path(steady):
    fast, slow = (weighted_sums(PATCHES, kernel, QUERIES, True, steady) for kernel in KERNELS)
    np.testing.assert_allclose(fast[..., 0], slow[..., 0], atol=1e-12)
    np.testing.assert_allclose(fast, slow, atol=1e-3)  # the error of its forward differences


def test_gradients_are_the_slopes_of_the_sums():
    gradients = weighted_sums(PATCHES, KERNELS[0], QUERIES, gradients=True)[..., 1:]
    for axis, move in enumerate(1e-6 * np.eye(3)):
        ahead, behind = (weighted_sums(PATCHES, KERNELS[0], QUERIES + m) for m in (move, -move))
        np.testing.assert_allclose(gradients[..., axis], (ahead - behind)[..., 0] / 2e-6, atol=1e-5)
