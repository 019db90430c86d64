"""The Gram operator's pieces against the whole matrix."""

import numpy as np
import pytest

from surfrecon._support.parallel import running
from surfrecon.kernels import Gaussian, Matern, Polynomial, Wendland
from surfrecon.solvers import gram as module

rng = np.random.default_rng(5)
X, Y, W = rng.normal(size=(41, 3)), rng.normal(size=(300, 3)), rng.normal(size=(300, 2))


@pytest.mark.parametrize("kernel", [Gaussian() * Matern() + Wendland(), Polynomial().normalized()])
def test_pieces_match_the_matrix(kernel, monkeypatch):
    monkeypatch.setattr(module, "BLOCK_ENTRIES", 2000)
    monkeypatch.setattr(module, "_CACHED_ENTRIES", 2000)
    gram, row = module.gram_of(kernel, Y), np.empty(300)
    gram.row(299, row)
    np.testing.assert_allclose(row, kernel(Y)[299], atol=1e-14)
    np.testing.assert_allclose(gram.dense(), kernel(Y), atol=1e-14)
    np.testing.assert_allclose(gram.product(X, W), kernel(X, Y) @ W)
    assert gram.product(X[:0], W).shape == (0, 2)


def test_threads_do_not_change_the_bytes():
    wide, results = np.random.default_rng(6).normal(size=(600, 60)), []
    for threads in (1, 2):
        with running(threads):
            results.append(Gaussian(8.0)(wide).tobytes())
    assert results[0] == results[1]
