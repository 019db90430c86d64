"""What `fit_local` adds to the batched solve."""

import numpy as np

from surfrecon.kernels import Polyharmonic
from surfrecon.solvers.local import fit_local
from surfrecon.solvers.predict import predict_batch


def mean_slopes(unshrunk):
    """Zeros in a thick slab, and eight steps across it that ask for a slope of 1."""
    sites = np.random.default_rng(0).uniform(-1, 1, (5, 3, 32)) * [[0.6], [0.6], [0.1]]
    sites[:, :, 24:] = sites[:, :, :8] + [[0], [0], [0.02]]
    sites, bases = sites.astype(np.float32), np.r_[np.full(24, -1), :8]
    targets, noise = (
        np.tile(np.where(bases < 0, a, b), (5, 1)) for a, b in [(0, 0.02), (1e-3, 4e-4)]
    )
    options = {"order": 2, "known_noise": True, "unshrunk": unshrunk, "bases": bases}
    fits = fit_local(Polyharmonic(), sites, targets, noise, np.array([1e3, 1e5]), **options)
    queries, systems = sites.mT.reshape(-1, 3).astype(float), np.arange(5).repeat(32)
    values = predict_batch(Polyharmonic(), sites, fits.weights, systems, queries, order=2)
    values = values.reshape(5, 32)
    return (values[:, 24:] - values[:, :8]).mean(axis=1) / 0.02


def test_an_unshrunk_fit_meets_its_slopes_on_average():
    assert mean_slopes(False).max() < 0.5
    np.testing.assert_allclose(mean_slopes(True), 1, rtol=1e-3)
