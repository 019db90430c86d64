"""Run the loops that only some scans need, so that one run compiles for all later ones."""

import numpy as np

from surfrecon.extract.nodes import grown, new_nodes
from surfrecon.pipeline import reconstruct


def rehearse() -> None:
    """Reconstruct a tiny ring with heavy noise, repeated points and a handle."""
    rng = np.random.default_rng(0)
    around, across = rng.uniform(0, 2 * np.pi, (2, 1500))
    radii = 1 + 0.4 * np.cos(across)
    points = np.column_stack([radii * np.cos(around), radii * np.sin(around), 0.4 * np.sin(across)])
    points = np.vstack([points, points[:9]])
    _ = reconstruct(points, noise=0.08, surface="closed", voxel_size=0.1).volume
    grown(new_nodes(1))
