"""Views of a lumpy ball, each in a frame of its own."""

import numpy as np
from scipy.spatial.transform import Rotation
from shapes import unit


def lumpy(directions, seed=0):
    """The points of a solid with no symmetry that lie in these directions."""
    rng = np.random.default_rng(seed)
    waves, phases = rng.normal(0, 3.5, (3, 12)), rng.uniform(0, 7, 12)
    return directions * (1 + 0.05 * np.sin(directions @ waves + phases).sum(axis=1))[:, None]


def ring_of_views(count, step=60, points=6000, seed=0):
    """Caps of that solid, `step` degrees apart, and where their sensors stood."""
    rng = np.random.default_rng(seed + 1)
    aims = Rotation.from_euler("z", step * np.arange(count)[:, None], degrees=True).apply([1, 0, 0])
    directions = unit(rng.normal(size=(count * 3 * points, 3))).reshape(count, -1, 3)
    caps = [some[some @ aim > 0.4] for some, aim in zip(directions, aims, strict=True)]
    return [lumpy(cap, seed) + rng.normal(0, 0.001, cap.shape) for cap in caps], 6 * aims


def random_pose(seed, shift=0.3):
    pose, rng = np.eye(4), np.random.default_rng(seed)
    pose[:3, :3], pose[:3, 3] = (
        Rotation.from_quat(rng.normal(size=4)).as_matrix(),
        rng.normal(0, shift, 3),
    )
    return pose


def moved(points, pose):
    pose = np.asarray(pose)
    return points @ pose[:3, :3].T + pose[:3, 3]


def scattered(views):
    """The first view as it is, and each other turned at random about the first's middle."""
    middle = views[0].mean(axis=0)
    others = [
        moved(v - v.mean(axis=0), random_pose(n, 0.1)) + middle for n, v in enumerate(views[1:])
    ]
    return [views[0], *others]


def worst_error(given, poses, truth):
    return max(np.abs(moved(g, p) - t).max() for g, p, t in zip(given, poses, truth, strict=True))
