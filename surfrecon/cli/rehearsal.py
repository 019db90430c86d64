"""Run the loops that only some scans need, so that one run compiles for all later ones."""

import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

import surfrecon
from surfrecon.cli.startup import collect_seldom


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Meanwhile, have another process fill numba's cache, starting from the last stages."""
    # Without -P, a file in the user's folder could stand in for a module.
    command, nothing = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing) as helper:
        try:
            yield
        finally:
            helper.kill()


def _rehearse_meshing() -> None:
    """The stages after the fit, on a ring."""

    def ring(points: np.ndarray) -> np.ndarray:
        return np.hypot(np.hypot(points[:, 0], points[:, 1]) - 1, points[:, 2]) - 0.4

    mesh = surfrecon.extract_mesh(ring, bounds=([-2] * 3, [2] * 3), voxel_size=0.2)
    mesh.simplified(100).clipped([(-2, -2, 0), (2, 2, 2)]).thickened(0.1)


def rehearse() -> None:
    """Reconstruct small scans that between them take every turn of the pipeline."""
    rng = np.random.default_rng(0)
    around, across = rng.uniform(0, 2 * np.pi, (2, 2000))
    radii = 1 + 0.4 * np.cos(across)
    ring = np.column_stack([radii * np.cos(around), radii * np.sin(around), 0.4 * np.sin(across)])
    noisy = ring + rng.normal(0, 0.03, ring.shape)
    # A ball with a wide gap, which is a solid, a bowl or a room as the options have it.
    ball = rng.normal(size=(1500, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    ball = ball[ball[:, 2] < 0.5]
    colors = np.full(ball.shape, 128, np.uint8)
    room = surfrecon.PointCloud(ball, colors=colors, viewpoints=np.zeros(3))
    views = [surfrecon.PointCloud(ring + eye / 200, viewpoints=eye) for eye in np.eye(3)[1:] * 5]
    # What the user asked for is done by now, and nothing here may spoil it.
    with warnings.catch_warnings(action="ignore"), suppress(surfrecon.InputError):
        solid = surfrecon.reconstruct(np.vstack([noisy, noisy[:9]]), surface="closed")
        solid.simplified(200).clipped([(-2, -2, 0), (2, 2, 2)]).topology.crossings  # noqa: B018
        surfrecon.reconstruct(room, surface="open").thickened(0.1)
        surfrecon.reconstruct(ball, surface="closed")
        surfrecon.fit_surface(views)
        surfrecon.reconstruct(np.vstack([ball, noisy / 3]), viewpoint=(0, 0, 0.9))


if __name__ == "__main__":
    collect_seldom()
    _rehearse_meshing()
    rehearse()
