"""Elimination without pivoting, against a dense solve of each query's own system."""

import numpy as np
import pytest

from surfrecon.kernels import Gaussian, Linear, Matern, Polyharmonic
from surfrecon.solvers.local import shared_noise
from surfrecon.solvers.tail import monomials
from surfrecon.solvers.variances import posterior_variances


@pytest.mark.parametrize(
    ("kernel", "order"),
    [
        (Polyharmonic(), 2),
        (Polyharmonic(power=1), 1),
        (Polyharmonic(power=5), 3),
        (1e-9 * Gaussian(scale=[0.3, 1, 2]), 0),
        (Matern() + Linear(), 2),
    ],
)
@pytest.mark.parametrize("bases", [None, np.r_[np.full(18, -1), :6]], ids=["plain", "steps"])
def test_variances_match_a_dense_solve(kernel, order, bases):
    random = np.random.default_rng(0)
    sites, queries = random.uniform(-1, 1, (5, 3, 24)), random.normal(size=(200, 3))
    size = np.abs(kernel(sites[0].T)).max()
    noise, patches = size * 10 ** random.uniform(-7, -1, (5, 24)), random.geometric(0.6, 200) % 5
    noise[:, 10], queries[:20] = np.inf, sites[patches[:20], :, 0]
    expected = []
    for patch, query in zip(patches, queries[:, None], strict=True):
        tail, gram = monomials(sites[patch].T, order), kernel(sites[patch].T) / size
        gram += shared_noise(noise[patch], bases) / size
        system = np.block([[gram, tail], [tail.T, np.zeros((tail.shape[1],) * 2)]])
        side = np.append(kernel(sites[patch].T, query) / size, monomials(query, order))
        expected.append(kernel.diag(query)[0] / size - side @ np.linalg.solve(system, side))
    found = posterior_variances(kernel, sites, noise, patches, queries, order=order, bases=bases)
    np.testing.assert_allclose(found / size, expected, rtol=1e-6, atol=1e-10)
