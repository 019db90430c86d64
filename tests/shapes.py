"""Seeded synthetic scans of shapes whose distance functions are known."""

import numpy as np

BALL = 4 * np.pi / 3


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def sphere(count=1500, *, noise=0.0, seed=0):
    """Random points on the unit sphere. `noise` is their standard deviation along the normal."""
    rng = np.random.default_rng(seed)
    return unit(rng.normal(size=(count, 3))) * (1 + noise * rng.normal(size=(count, 1)))


def off_sphere(points):
    """The unsigned distance to the unit sphere."""
    return np.abs(np.linalg.norm(points, axis=-1) - 1)


def dome(count=1500):
    """The upper half of the unit sphere."""
    points = sphere(count)
    points[:, 2] = np.abs(points[:, 2])
    return points


def holed_sphere(count=2000, height=0.85):
    """The unit sphere without its cap above `height`."""
    points = sphere(count)
    return points[points[:, 2] < height]


def torus(count=2500, tube=0.35, *, seed=0):
    """Points, even by area, on a ring of radius 1 about the z axis."""
    rng = np.random.default_rng(seed)
    u, v, chance = rng.random((3, 4 * count)) * [[2 * np.pi], [2 * np.pi], [1 + tube]]
    radius = 1 + tube * np.cos(v)
    points = np.column_stack([radius * np.cos(u), radius * np.sin(u), tube * np.sin(v)])
    return points[chance < radius][:count]


def torus_distance(points, tube=0.35):
    """Negative inside."""
    return np.hypot(np.hypot(points[:, 0], points[:, 1]) - 1, points[:, 2]) - tube


def box(count=3000, half=(1, 1, 1), *, noise=0.0, seed=0):
    """Points, even by area, on a box of half-sides `half`, and their outward normals."""
    rng, half = np.random.default_rng(seed), np.array(half, float)
    axes = rng.choice(3, count, p=(1 / half) / (1 / half).sum())
    normals = np.eye(3)[axes] * rng.choice([-1, 1], (count, 1))
    points = np.where(normals, normals, rng.uniform(-1, 1, (count, 3))) * half
    return points + noise * rng.normal(size=(count, 1)) * normals, normals


def square(count=1500, *, noise=0.0, seed=0):
    """Random points on the square from -1 to 1 in the plane z = 0."""
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.uniform(-1, 1, (count, 2)), noise * rng.normal(size=count)])


def hills(points):
    """The height of the land that `terrain` samples."""
    return 0.15 * np.sin(3 * points[:, 0]) * np.cos(2 * points[:, 1])


def terrain(count=2000, *, seed=0):
    points = square(count, seed=seed)
    points[:, 2] = hills(points)
    return points


def scan_lines(lines=24, ratio=8):
    """Circles of latitude on the unit sphere, `ratio` times denser along than across."""
    rng, circles = np.random.default_rng(0), []
    for polar in (np.arange(lines) + 0.5) * np.pi / lines:
        count = round(2 * lines * ratio * np.sin(polar))
        turn = 2 * np.pi * (np.arange(count) + rng.random()) / count
        radius, height = np.sin(polar), np.full(count, np.cos(polar))
        circles.append(np.column_stack([radius * np.cos(turn), radius * np.sin(turn), height]))
    return np.vstack(circles)


def haze(count, reach=1.5, *, seed=1):
    """Points that fill a cube, and lie on no surface."""
    return np.random.default_rng(seed).uniform(-reach, reach, (count, 3))


def spacing(area, count):
    """The side of the square that each of `count` points has to itself."""
    return np.sqrt(area / count)


def area(mesh):
    a, b, c = mesh.vertices[mesh.faces.T]
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def solid(parts=1, genus=0):
    """The `Mesh.topology` of a closed surface."""
    return (True, parts, 0, genus)


def sheet(parts=1, holes=1):
    """The `Mesh.topology` of an open surface. Each outer rim counts as a hole."""
    return (False, parts, holes, 0)


def matched(error, seed):
    """The hills as photogrammetry gives them: in patches, and in clumps that share their error.

    One clump in twenty is a false match, and errs ten times as much.
    """
    points = terrain(6000, seed=seed)
    texture = 0.55 + 0.45 * np.sin(9 * points[:, 0]) * np.sin(9 * points[:, 1])
    points = points[np.random.default_rng(seed).random(len(points)) < texture]
    rng = np.random.default_rng(seed)
    errors = rng.normal(0, error, len(points)) * np.where(rng.random(len(points)) < 0.05, 10, 1)
    points = (points + errors[:, None] * [0, 0, 1]).repeat(8, axis=0)
    return points + rng.normal(0, error, points.shape)
