"""Run the loops that only some scans need, so that one run compiles for all later ones."""

import numpy as np

from surfrecon.extract.marching import Grid, march
from surfrecon.pipeline import reconstruct


def rehearse() -> None:
    """Reconstruct a tiny ring with heavy noise, repeated points and a handle."""
    rng = np.random.default_rng(0)
    around, across = rng.uniform(0, 2 * np.pi, (2, 1500))
    radii = 1 + 0.4 * np.cos(across)
    points = np.column_stack([radii * np.cos(around), radii * np.sin(around), 0.4 * np.sin(across)])
    points = np.vstack([points, points[:9]])
    _ = reconstruct(points, noise=0.08, surface="closed", voxel_size=0.1).volume
    # A surface that outgrows its table of nodes.
    grid = Grid(np.zeros(3), 1.0, np.full(3, 140), capped=False)
    march(lambda places: places[:, 2] - 1.5, grid, np.ones((1, 3), np.int32))
