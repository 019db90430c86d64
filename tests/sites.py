"""Simulated surveys of ground whose heights and volumes are known."""

import numpy as np

UTM = np.array([400_000.0, 6_100_000.0, 150.0])
PILE = np.pi * 5**2 * 3 / 3  # the volume of `pile`


def slope(x, y):
    return 0.04 * x - 0.03 * y


def pile(x, y):
    return slope(x, y) + np.maximum(3 - 0.6 * np.hypot(x, y), 0)


def hills(x, y):
    return np.sin(x / 2) * np.cos(y / 3)


def survey(ground, count=4000, noise=0.0, seed=0):
    """Points at random in a square of 20 around the origin."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(-10, 10, (2, count))
    return np.column_stack([x, y, ground(x, y) + random.normal(0, noise, count)])


def write_las(path, points, classes=2, crs=None):
    import laspy
    import pyproj

    header = laspy.LasHeader(version="1.4", point_format=6)
    header.offsets, header.scales = points.min(axis=0).round(), np.ptp(points, axis=0) / 1e6
    if crs:
        header.add_crs(pyproj.CRS(crs))
    file = laspy.LasData(header)
    file.xyz, file.classification = points, np.broadcast_to(classes, len(points))
    file.write(path)
    return path
