"""Evidence for the front of a sheet that no sensor is known to have seen.

Things stand on the front of a floor, a camera at the origin looks at the front, and a scan that
one side sees whole faces that side. That z is up comes last: phones use y, and cameras -y.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.samples.roughness import NEIGHBOURS
from surfrecon.samples.table import Table
from surfrecon.sides.ballot import CLEAR
from surfrecon.sides.pieces import piece_means, piece_shares
from surfrecon.sides.sight import best_views, facing, far_off
from surfrecon.spatial.vectors import dots, spread_rows, unit

_LAND = 0.75  # the mean |cosine| with the vertical, from which a scan is seen from the air
_BOXY = 0.75  # of a room's area is walls and floors
_IN_SIGHT = 0.6  # the share of a scan that one side must see, for it to be taken from there
_SQUARE = 0.75  # the cosine from which a guessed line of sight says which side it meets
_PARALLEL = 0.95  # the least cosine between a floor's normal and its samples'
_FLOOR = 0.15  # the least share of the area that makes a plane a floor
# What must stand on a floor to show its front, as area times height over the floor's: in any
# frame, and against a z that is square to it, as a survey's is and a hand-held scanner's never.
_STANDING = (0.003, 0.1)
_PLUMB = np.cos(np.radians(2))


class Floor(NamedTuple):
    up: np.ndarray  # (3,) unit
    on_it: np.ndarray  # a mask of the samples


class Plane(NamedTuple):
    normal: np.ndarray  # (3,) unit, on either side
    on_it: np.ndarray  # a mask of the samples
    standing: float  # what stands on the normal's side less the other's, in the unit of _STANDING


def find_floor(scan: Table) -> Floor:
    """The largest plane, if things stand on one side of it. Else z is up, and nothing is on it."""
    if plane := largest_plane(scan.points, scan.normals, scan.areas):
        up = plane.normal * np.sign(plane.standing)
        if abs(plane.standing) >= _STANDING[int(-up[2] > _PLUMB)]:
            return Floor(up, plane.on_it)
    return Floor(np.array([0.0, 0.0, 1.0]), np.zeros(len(scan.areas), bool))


def largest_plane(places: np.ndarray, directions: np.ndarray, sizes: np.ndarray) -> Plane | None:
    """The plane with most of the area, given the samples' places, normals and areas."""
    rows = spread_rows(len(sizes), 3000)
    points, normals = places[rows] - places[0], directions[rows]
    areas = sizes[rows] / sizes[rows].sum()
    depth = np.sqrt(areas @ np.square(points - areas @ points).sum(axis=1)) / 20
    tried = np.searchsorted(np.cumsum(areas), (np.arange(100) + 0.5) / 100)

    def in_planes(planes: np.ndarray, heights: np.ndarray, own: np.ndarray) -> np.ndarray:
        return (np.abs(planes @ own.T) > _PARALLEL) & (np.abs(heights) < depth)

    heights = normals[tried] @ points.T - dots(normals[tried], points[tried])[:, None]
    members = in_planes(normals[tried], heights, normals)
    weights = areas * members[(members @ areas).argmax()]
    if weights.sum() < _FLOOR:
        return None
    middle = weights @ points / weights.sum()
    variances, axes = np.linalg.eigh((points - middle).T * weights @ (points - middle))
    local = (points - middle) @ axes / np.sqrt(variances[[1, 1, 2]] / weights.sum() + 1e-300)
    # The sides of a box and the walls of a room both start at the rim, and so tell nothing. Nor
    # does a slope, which can as well lead down into a pit.
    within = (3 - np.square(local[:, 1:]).sum(axis=1)).clip(0, 1)
    standing = areas * within * (np.abs(normals @ axes[:, 0]) < CLEAR) @ local[:, 0].clip(-1, 1)
    on_it = in_planes(axes[:, 0], (places - places[0] - middle) @ axes[:, 0], directions)
    return Plane(axes[:, 0], on_it, standing / weights.sum())


def is_land(scan: Table, floor: Floor) -> bool:
    """Whether most of the scan looks up or down."""
    return bool(np.average(np.abs(scan.normals @ floor.up), weights=scan.areas) > _LAND)


def is_boxy(scan: Table) -> bool:
    """Whether most of the scan is walls and floors, in whatever frame."""
    normals = scan.normals[rows := spread_rows(len(scan.areas), 4000)]
    level = np.abs(normals[spread_rows(len(normals), 100)] @ normals.T)
    shares = np.average((level < 0.1) | (level > 0.99), axis=1, weights=scan.areas[rows])
    return bool(shares.max() > _BOXY)


def upright_odds(scan: Table, floor: Floor) -> np.ndarray:
    """(sources, pieces): the log odds that each piece's normals point to its front."""
    middles = piece_means(scan, scan.points)
    offsets, rises = scan.points - middles[scan.pieces], scan.normals @ floor.up
    sizes = np.sqrt(piece_means(scan, dots(offsets, offsets))) + 1e-300
    bulge = piece_means(scan, dots(offsets, scan.normals)) / sizes
    # A camera's frame has its origin at the camera, a few of the subject's sizes before it.
    ranges = np.linalg.norm(middles, axis=1)
    filmed = (2 * sizes < ranges) & (ranges < 15 * sizes) & (piece_means(scan, abs(rises)) < _LAND)
    means = piece_means(scan, scan.normals)
    # A shell that is nearly closed is an object, unless it could be a room.
    closed = np.interp(np.linalg.norm(means, axis=1), (0.25, 0.5), (not is_boxy(scan), 0))
    return np.array(
        [
            12 * piece_means(scan, floor.on_it * rises) + 3 * means @ floor.up,
            -6 * filmed * dots(means, unit(middles)),
            (0.5 + 3 * closed) * bulge,
        ]
    )


def seen_from_afar(scan: Table, floor: Floor, weak: np.ndarray) -> np.ndarray:
    """Hints for a scan that was taken from one side: what that side sees faces it. Else zeros.

    For land that side is the sky. For other scans it is a guess, which only decides weak seams.
    The `weak` odds of the pieces help to choose between a side and its opposite.
    """
    if is_land(scan, floor):
        cosines = facing(scan, far_off(scan, floor.up))
        return np.where(np.abs(cosines) > _SQUARE, cosines, 0)
    main = int(piece_shares(scan).argmax())
    places, shares = best_views(scan, main)
    sights = [facing(scan, place[None]) for place in places]
    # From within, any shell is seen whole. So the two are compared only if each sees most, and by
    # what they see only in what could be a room.
    odds = np.zeros(2)
    if shares.min() > _IN_SIGHT:
        denser = [_denser_near(scan, *view) for view in zip(places, sights, strict=True)]
        odds = 10 * shares * is_boxy(scan) + 3 * np.array(denser)
    side = int(weak[main] + odds[0] - odds[1] < 0)
    hints = CLEAR * (shares[side] > _IN_SIGHT) * sights[side]
    return np.where(floor.on_it, scan.normals @ floor.up, hints)


def _denser_near(scan: Table, place: np.ndarray, cosines: np.ndarray) -> float:
    """From 0 to 1, how well the density falls with the range from a place, as a sensor's does.

    A slant thins a scan too, unless it was resampled. So this must hold with and without that.
    """
    seen = np.flatnonzero(cosines)
    squares, areas = np.square(scan.points[seen] - place).sum(axis=1), scan.areas / scan.masses
    logs = np.log([squares, areas[seen], areas[seen] * np.abs(cosines[seen])])
    logs -= logs.sum(axis=1, keepdims=True) / max(len(seen), 1)
    # An even density has a variance of about this, from counting neighbours alone.
    lengths = np.sqrt(dots(logs, logs) + len(seen) / NEIGHBOURS + 1e-300)
    return max(float(np.min(logs[1:] @ logs[0] / lengths[1:]) / lengths[0]), 0.0)
