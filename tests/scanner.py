"""A simulated depth camera, which looks at any shape that has a distance function."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation
from shapes import unit

from surfrecon import PointCloud


def ball(centre, radius):
    return lambda points: np.linalg.norm(points - centre, axis=-1) - radius


def block(centre, half):
    return lambda points: (np.abs(points - centre) - half).max(axis=-1)


def union(*solids):
    return lambda points: np.min([solid(points) for solid in solids], axis=0)


FLOOR = block((0, 0, -1), (1.6, 1.6, 1))
TOYS = union(ball((0.4, 0.2, 0.3), 0.35), block((-0.45, -0.1, 0.25), (0.2, 0.35, 0.25)))
TABLE = union(FLOOR, TOYS)
LUMPS = union(
    block((0, 0, 0), (0.5, 0.4, 0.3)), ball((0.5, 0.2, 0.1), 0.4), ball((-0.1, 0.5, 0.4), 0.3)
)


def ring(count, radius=2.0, heights=(1.8,)):
    """Places for cameras, around the z axis."""
    turns = 2 * np.pi * np.arange(count) / count
    return np.c_[radius * np.cos(turns), radius * np.sin(turns), np.resize(heights, count)]


def view(solid, eye, *, pixels=80, field=0.8, noise=0.0, step=0.0, blur=0.0, seed=0):
    """What a camera at `eye` sees as it looks at the origin. Depths come in steps of `step`.

    A `blur` in pixels leaves flying pixels at the edges.
    """
    ahead = unit(-np.asarray(eye, float))
    right = unit(np.cross(ahead, [0.01, 0.02, 1]))
    pose, focus = np.eye(4), pixels / field
    pose[:3] = np.column_stack([right, np.cross(ahead, right), ahead, eye])
    rays = np.dstack([*np.mgrid[:pixels, :pixels][::-1], np.ones((pixels, pixels))])
    intrinsics = np.array([[focus, 0, pixels / 2], [0, focus, pixels / 2], [0, 0, 1]])
    rays = rays @ (pose[:3, :3] @ np.linalg.inv(intrinsics)).T
    depth, lengths = np.zeros((pixels, pixels)), np.linalg.norm(rays, axis=2)
    for _ in range(60):
        gaps = solid(eye + depth[..., None] * rays)
        depth = np.minimum(depth + gaps / lengths, 100)
    seen = gaps < 1e-4
    depth = gaussian_filter(depth * seen, blur) / gaussian_filter(1.0 * seen, blur).clip(1e-9)
    depth += np.random.default_rng(seed).normal(0, noise, depth.shape)
    depth = np.round(depth / step) * step if step else depth
    return PointCloud.from_depth(depth * seen, intrinsics, pose=pose)


def views(solid, eyes, **options):
    return [view(solid, eye, seed=seed, **options) for seed, eye in enumerate(eyes)]


def moved(points, pose):
    pose = np.asarray(pose)
    return points @ pose[:3, :3].T + pose[:3, 3]


def nudged(clouds, size, seed=0):
    """The views with errors of about `size` in their poses, in radians and in length."""
    random, found = np.random.default_rng(seed), []
    for cloud in clouds:
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_rotvec(random.normal(0, size, 3)).as_matrix()
        pose[:3, 3] = random.normal(0, size, 3)
        sensor = moved(cloud.viewpoints[0], pose)
        found.append(PointCloud(moved(cloud.points, pose), viewpoints=sensor))
    return found
