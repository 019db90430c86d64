"""Block Lanczos against the dense solver."""

import numpy as np
import pytest
from scipy import linalg

from surfrecon.kernels import Gaussian
from surfrecon.solvers.eigen import _by_lanczos, leading_eigenpairs

POINTS = np.random.default_rng(0).normal(size=(700, 3))
SMOOTH = Gaussian(scale=2)(POINTS)
MATRICES = {
    "smooth": SMOOTH,
    "equal eigenvalues": linalg.block_diag(*[SMOOTH[:175, :175]] * 4),
    "large negative eigenvalues": SMOOTH - 3 * np.outer(POINTS[:, 0], POINTS[:, 0]),
    "rank 3": POINTS @ POINTS.T,
    "zero": np.zeros_like(SMOOTH),
    "slow to converge": np.diag(np.linspace(0, 1, 700)),
}


@pytest.mark.parametrize("name", MATRICES)
def test_the_leading_pairs_are_those_of_the_dense_solver(name):
    A = MATRICES[name]
    values, vectors = leading_eigenpairs(A, 5)
    np.testing.assert_allclose(values, linalg.eigvalsh(A)[:-6:-1], atol=1e-9)
    np.testing.assert_allclose(A @ vectors, vectors * values, atol=1e-8)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(5), atol=1e-10)


def test_a_smooth_kernel_needs_no_dense_solve():
    assert _by_lanczos(SMOOTH, 5)
