"""Where there is terrain: the hull of the points or a boundary, less the gaps that stay void."""

import warnings

import numpy as np
import shapely

from surfrecon._support.parallel import map_blocks
from surfrecon.errors import InputError, InputWarning
from surfrecon.terrain.search import OCTANTS, Ground

_OVERREACH = 3.0  # in spacings: how far a boundary is followed past the last points
_NARROWEST_VOID = 4.0  # in spacings: random points leave narrower gaps all over


def polygons_of(geometry: shapely.Geometry) -> np.ndarray:
    """The polygons in any geometry, without its lines and points."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return parts[shapely.area(parts) > 0]


def within(hull: shapely.Geometry, boundary: shapely.Geometry, spacing: float) -> shapely.Geometry:
    """The part of the boundary that the points cover. Warns if that is not all of it."""
    if not boundary.intersection(hull).area:
        angles = np.abs(boundary.bounds).max() <= 180 < np.abs(hull.bounds).max()
        raise InputError(
            f"the boundary, {extent(boundary)}, misses the points, {extent(hull)}"
            + "; it seems to be in longitude and latitude, and the scan has no CRS that places it"
            * bool(angles)
        )
    covered = boundary.intersection(hull.buffer(_OVERREACH * spacing, quad_segs=2))
    if (lost := 1 - covered.area / boundary.area) > 1e-3:
        message = f"{lost:.1%} of the boundary's area lies beyond the points, and is left out"
        warnings.warn(message, InputWarning, stacklevel=2)
    return covered


def wide_gaps(ground: Ground, size: float, spacing: float) -> shapely.Geometry:
    """The union of the points' Delaunay triangles that have a side longer than `size`.

    The circle through such a triangle is empty, so each of its corners has an octant with no point
    within 0.7 `size`. Only those points are triangulated.
    """
    from scipy.spatial import Delaunay

    size = max(size, _NARROWEST_VOID * spacing)

    def lonely(start: int, stop: int) -> np.ndarray:
        places = ground.take(np.arange(start, stop))[0]
        return places[(ground.search(places, OCTANTS, 1, 0.7 * size)[0] < 0).any(axis=1)]

    rims = np.concatenate(map_blocks(lonely, ground.count, 1 << 15, "Finding gaps"))
    corners = rims[Delaunay(rims - rims[0]).simplices]
    corners = corners[np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2).max(axis=1) > size]
    a, b = ((corners[:, k] - corners[:, 0]) @ [1, 1j] for k in (1, 2))
    if not (proper := np.abs((a.conj() * b).imag) > 1e-9 * np.abs(a * b)).any():
        return shapely.Polygon()
    corners, a, b = corners[proper], a[proper], b[proper]
    # Triangles that span the points between the rims are told by a circle that is not empty.
    steps = a * b * (a - b).conj() / (a.conj() * b - a * b.conj())
    centres = corners[:, 0] + np.column_stack([steps.real, steps.imag])
    empty = ground.reach(centres, 1) > np.abs(steps) * (1 - 1e-6)
    return shapely.union_all(shapely.polygons(corners[empty]))


def extent(geometry: shapely.Geometry) -> str:
    """Where a geometry lies, for a message."""
    return "from ({:.9g}, {:.9g}) to ({:.9g}, {:.9g})".format(*geometry.bounds)
