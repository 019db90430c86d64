"""Clouds that look like a sheet nowhere: a few points, curves around a shape, or no surface."""

import numpy as np

from surfrecon.errors import InputError
from surfrecon.samples.roughness import SMOOTH, chord_slopes, sheet_roughness
from surfrecon.samples.table import Table, with_neighbours
from surfrecon.samples.variational import variational_normals
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.vectors import dots, follow

MOST_SPARSE = 240  # samples for a dense solve of half a second
NO_SURFACE = (
    "the points fill a volume and lie on no surface; if they sample a solid, keep only its outer "
    "points, and if one object is in a haze, crop the scan to that object"
)


def with_variational_normals(table: Table) -> Table:
    """An even share of the rows, with normals. Refuses points that lie on no smooth surface."""
    points = table.points
    whole = fit_planes(points, np.arange(len(points), dtype=np.int32)[None])
    curves = np.median(sheet_roughness(fit_planes(points, table.neighbours))) == 1
    if whole.breadth[0] < 0.01 or (curves and whole.roughness[0] < 0.01):
        raise InputError("the points lie on a line or a flat curve, which spans no surface")
    if not curves and len(points) > 8 * MOST_SPARSE:  # so many would show a sheet
        raise InputError(NO_SURFACE)
    few = with_neighbours(table.take(_farthest_points(points)))
    given = few.given
    if given is None or not dots(given, given).all():
        given = variational_normals(few.points)
    slopes = chord_slopes(few.points, given, few.neighbours)
    # Under a hundred points, any can lie on a surface. More, in a volume, have slopes of 0.3.
    if len(slopes) > 100 and np.median(slopes) > SMOOTH:
        raise InputError(NO_SURFACE)
    places = follow(table.places, nearest(few.tree, points, 1)[0][:, 0])
    return few._replace(given=given, places=places)


def _farthest_points(points: np.ndarray) -> np.ndarray:
    """The rows of up to MOST_SPARSE points, each the farthest from those before it."""
    rows, squares = [0], np.full(len(points), np.inf)
    while len(rows) < min(MOST_SPARSE, len(points)):
        steps = points - points[rows[-1]]
        rows.append(int(np.minimum(squares, dots(steps, steps), out=squares).argmax()))
        if squares[rows[-1]] < 1e-6 * np.square(points[rows[1]] - points[0]).sum():
            return np.array(rows[:-1])  # the rest are near copies, which a solve cannot take
    return np.array(rows)
