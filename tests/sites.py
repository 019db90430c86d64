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


# The system of the site at `UTM`, and systems that distort it.
SITE = "EPSG:32633"
SYSTEMS = {
    "degrees": "EPSG:4326",
    "feet over metres": "EPSG:32633+6360",
    "Web Mercator": "EPSG:3857",
    "depth": "EPSG:32633+5715",
    "Earth-centred": "EPSG:4978",
    "sheared": "+proj=sinu +datum=WGS84",
}


def stored(points, crs, back=False):
    """Points of the site as a file in `crs` holds them, or the reverse. By pyproj alone."""
    from pyproj import CRS, Transformer

    if crs.startswith(SITE):
        factor = {"": 1, "+6360": 3937 / 1200, "+5715": -1}[crs.removeprefix(SITE)]
        return points * [1, 1, 1 / factor if back else factor]
    # The southern zone of the same number puts the site at 35° south.
    site = CRS(32733 if crs == "EPSG:4978" else SITE).to_3d()
    way = Transformer.from_crs(site, CRS(crs).to_3d(), always_xy=True)
    return np.column_stack(way.transform(*points.T, direction="INVERSE" if back else "FORWARD"))


def write_las(path, points, classes=2, crs=None):
    import laspy
    import pyproj

    header = laspy.LasHeader(version="1.4", point_format=6)
    header.offsets, header.scales = points.min(axis=0), np.ptp(points, axis=0) / 1e6
    if crs:
        header.add_crs(pyproj.CRS(crs))
    file = laspy.LasData(header)
    file.xyz, file.classification = points, np.broadcast_to(classes, len(points))
    file.write(path)
    return path
