"""Points that lie on no surface, found by comparing each with its neighbours only.

A global distance threshold would delete the thin end of an uneven scan.
"""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.graph import number_sets, union
from surfrecon.spatial.neighbours import Neighbourhoods
from surfrecon.spatial.planes import Planes
from surfrecon.spatial.tree import gap

_LONELY = 2.0  # reach over the densest neighbours': four times the area, beyond chance
_LIFTED = 3.0  # height over the neighbours' planes, over theirs
_COPLANAR = 0.2  # the slope below which a lonely point continues its neighbours' surface
_BALL = 0.38  # the mean slope of a piece with no surface: ½ for random directions
_SPARSE = 2.5  # a piece's reach over the cloud's
ROUGH = 0.45  # between a noisy sheet and a ball of points


def find_outliers(hoods: Neighbourhoods, planes: Planes) -> np.ndarray:
    """A mask of the outliers, in tree order."""
    points, rows, reach = hoods.tree.points, hoods.rows, hoods.reach
    lifts, slopes, densest = np.empty((3, len(points)))

    def measure(start: int, stop: int) -> None:
        _measure(points, planes.normals, rows, reach, lifts, slopes, densest, start, stop)

    map_blocks(measure, len(points), 16384)
    lonely = reach > _LONELY * densest
    lifted = (lifts > _LIFTED * hoods.average(lifts)) & (lifts > _COPLANAR * reach)

    # Lonely points part the surface from any haze around it, which then forms pieces of its own.
    parent = np.arange(len(points), dtype=np.int32)
    _link(points, rows, reach, lonely, parent)
    pieces = number_sets(parent)
    sizes = np.bincount(pieces)
    sparse = np.bincount(pieces, np.log(reach / np.median(reach))) > np.log(_SPARSE) * sizes
    rough = np.bincount(pieces, planes.roughness) > ROUGH * sizes
    # A small solid is rough too, but its points lie nearer to their neighbours' planes.
    ball = (np.bincount(pieces, slopes) > _BALL * sizes) & (sizes < sizes.max() / 10)
    stray = ((sparse | ball) & rough | (sizes < rows.shape[1] // 2))[pieces] & ~lonely
    off = lifted | stray | lonely & (slopes > _COPLANAR)
    # What has lost its neighbours would be an outlier itself on a second look.
    return off | (hoods.average(off) > np.where(lonely, 0.25, 0.5))


@uncounted
def _measure(
    points: np.ndarray,
    normals: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    lifts: np.ndarray,
    slopes: np.ndarray,
    densest: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        lift = distance = 0.0
        lowest = reach[i]
        for k in range(1, rows.shape[1]):
            j, height = rows[i, k], 0.0
            for axis in range(3):
                height += (points[i, axis] - points[j, axis]) * normals[j, axis]
            lift += abs(height)
            distance += np.sqrt(gap(points, j, points[i, 0], points[i, 1], points[i, 2]))
            lowest = min(lowest, reach[j])
        lifts[i], slopes[i], densest[i] = lift / (rows.shape[1] - 1), lift / distance, lowest


@uncounted
def _link(
    points: np.ndarray, rows: np.ndarray, reach: np.ndarray, lonely: np.ndarray, parent: np.ndarray
) -> None:
    """Join points that are in each other's neighbourhoods."""
    for i in range(len(rows)):
        for k in range(1, rows.shape[1]):
            j = rows[i, k]
            if j > i or parent[j] == parent[i] or lonely[i] or lonely[j]:
                continue
            if gap(points, j, points[i, 0], points[i, 1], points[i, 2]) <= reach[j] ** 2:
                union(parent, i, j)
