"""One sweep of quadric edge collapses, in the memoryless form of Lindstrom and Turk (1998).

The two ends of an edge merge at the point that is closest, by least squares, to the planes of the
faces now around them. That keeps the volume, so the new faces straddle the old ones. Since nothing
is remembered of earlier faces, noise that one collapse has averaged out does not hinder the next.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon.mesh.fans import Fans, gather, lists
from surfrecon.spatial.triples import Vector, cross, dot, minus, row

Quadric = tuple[float, float, float, float, float, float]  # xx, yy, zz, xy, xz, yz

_RIM = 0.05  # a rim edge's weight against a face's: where a scan ends is known only roughly
_CENTRING = 3e-3  # the pull to the middle of the neighbours, which decides only on flat surface
_SHORTNESS = 1e-4  # a squared slope: on surface that is flatter than this, short edges go first
_SHAPE = 0.2  # the least 4√3·area / Σ side², which is 1 at best and under 0.16 with an angle of 5°
_TURN = 0.5  # the least cosine between a face's normals before and after
_BORDER = -1.0  # in place of the cost of a vertex whose faces reach out of the range being swept
_TRIES = 3  # edges of a vertex, best first


class Collapsing(NamedTuple):
    """A mesh being simplified. Arrays are by vertex."""

    fans: Fans
    points: np.ndarray
    on_rim: np.ndarray
    locked: np.ndarray
    limits: np.ndarray  # (n, 2) the error that costs 1, and the longest edge that may collapse
    costs: np.ndarray  # of the last try: 0 if none has been made, infinity if it was not allowed
    sweeps: np.ndarray  # the last one that moved it, or the one that removed it
    merges: np.ndarray  # (n, 3) the vertex that it went into, and the one or two beside the edge
    places: np.ndarray  # (n, 3) where the two met


@uncounted
def sweep(
    mesh: Collapsing,
    start: int,
    stop: int,
    number: int,
    level: float,
    by_area: bool,
    fans: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Collapse edges that cost at most `level`, and return how many faces went.

    The cost is the root mean square distance to the planes, and if `by_area`, times the fourth root
    of their area: an error counts for more on a large face, where it is felt over more surface.
    Only faces with all their vertices from `start` to `stop` are touched, so ranges can be swept
    side by side. What such a sweep with an even `number` leaves on the borders, the next takes up.
    """
    (corners, first, later), points, on_rim, locked, limits, costs, sweeps, merges, places = mesh
    ours, theirs, removed = fans[0], fans[1], 0
    for lost in range(start, stop):
        due = costs[lost] == _BORDER if number & 1 else costs[lost] <= level
        if not due or locked[lost] or sweeps[lost] >> 1 == number >> 1:
            continue
        size = gather(corners, first, later, lost, ours)
        if not _within(ours, size, start, stop):
            costs[lost] = _BORDER
            continue
        origin = row(points, lost)
        own, own_area, own_sum = _planes(points, lost, lost, ours, size, on_rim[lost])
        for face in range(size):
            other = ours[face, 1]
            edge = minus(row(points, other), origin)
            score = dot(edge, _times(own, edge)) + _SHORTNESS * own_area * dot(edge, edge)
            too_long = dot(edge, edge) > min(limits[lost, 1], limits[other, 1]) ** 2
            scores[face] = np.inf if locked[other] | too_long else score
        costs[lost] = np.inf
        for _ in range(min(_TRIES, size)):
            best = 0
            for face in range(1, size):
                best = face if scores[face] < scores[best] else best
            if scores[best] == np.inf:
                break
            kept, scores[best] = np.int64(ours[best, 1]), np.inf
            count = gather(corners, first, later, kept, theirs)
            if not _within(theirs, count, start, stop):
                costs[lost] = _BORDER
                break

            edge = minus(row(points, kept), origin)
            far, far_area, far_sum = _planes(points, kept, lost, theirs, count, on_rim[kept])
            area = own_area + far_area + 1e-300
            middle = _scaled(_plus(own_sum, _plus(far_sum, _scaled(edge, far_area))), 1 / area)
            place = _least(own, far, edge, middle, _CENTRING * area)
            offset = minus(place, edge)
            error = dot(place, _times(own, place)) + dot(offset, _times(far, offset))
            error = max(error, 0.0) / area + 1e-12 * dot(edge, edge)
            error = np.sqrt(error * np.sqrt(area) if by_area else error)
            limit = min(limits[lost, 0], limits[kept, 0])
            if not error <= level * limit:
                costs[lost] = error / limit
                break

            left, right = ours[best, 2], -1
            for face in range(size):
                right = ours[face, 1] if ours[face, 2] == kept else right
            if right >= 0 and on_rim[lost] and on_rim[kept]:
                continue  # It would pinch two rims together.
            if not _linked_once(ours, size, theirs, count, left, right, on_rim[lost]):
                continue
            place = _plus(place, origin)
            if not (count and _keeps_shape(points, lost, kept, place, ours, size)):
                continue
            if not _keeps_shape(points, kept, lost, place, theirs, count):
                continue

            _merge(corners, first, later, lost, kept, ours, size)
            for face in range(size + count):
                other = ours[face, 1] if face < size else theirs[face - size, 1]
                costs[other] = 0.0 if costs[other] == np.inf else costs[other]
            for axis in range(3):
                points[kept, axis] = places[lost, axis] = place[axis]
            merges[lost, 0], merges[lost, 1], merges[lost, 2] = kept, left, right
            limits[kept, 0], limits[kept, 1] = limit, min(limits[lost, 1], limits[kept, 1])
            on_rim[kept] |= on_rim[lost]
            costs[lost], costs[kept], sweeps[lost], sweeps[kept] = np.inf, 0.0, number, number
            removed += 1 + (right >= 0)
            break
    return removed


@inner
def _within(fan: np.ndarray, size: int, start: int, stop: int) -> bool:
    inside = True
    for face in range(size):
        a, b = fan[face, 1], fan[face, 2]
        inside &= (min(a, b) >= start) & (max(a, b) < stop)
    return inside


@uncounted
def _planes(
    points: np.ndarray, vertex: int, without: int, fan: np.ndarray, size: int, on_rim: bool
) -> tuple[Quadric, float, Vector]:
    """Σ area·n·nᵀ, Σ area and Σ area·(middle of the far edge) of the faces `without` a vertex.

    A rim edge adds the plane that stands upright on it.
    """
    origin = row(points, vertex)
    quadric, total, middle = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0), 0.0, (0.0, 0.0, 0.0)
    for face in range(size):
        b, c = fan[face, 1], fan[face, 2]
        u, v = minus(row(points, b), origin), minus(row(points, c), origin)
        normal = cross(u, v)
        area = 0.5 * np.sqrt(dot(normal, normal))
        weight = 0.25 / area if area > 0 else 0.0
        if on_rim:
            for side in range(2):
                if fan[face, 1 + side] != without and not lists(
                    fan, size, 2 - side, fan[face, 1 + side]
                ):
                    upright = cross(v if side else u, normal)
                    quadric = _with_plane(quadric, upright, 4 * _RIM * weight**2)
        counted = (b != without) & (c != without)
        quadric = _with_plane(quadric, normal, counted * weight)
        total += counted * area
        middle = _plus(middle, _scaled(_plus(u, v), 0.5 * counted * area))
    return quadric, total, middle


@inner
def _least(near: Quadric, far: Quadric, edge: Vector, middle: Vector, pull: float) -> Vector:
    """The x that minimises x·near·x + (x - edge)·far·(x - edge); of many, one near `middle`."""
    xx, yy, zz = near[0] + far[0] + pull, near[1] + far[1] + pull, near[2] + far[2] + pull
    xy, xz, yz = near[3] + far[3], near[4] + far[4], near[5] + far[5]
    adjugate = (
        yy * zz - yz * yz,
        xx * zz - xz * xz,
        xx * yy - xy * xy,
        xz * yz - xy * zz,
        xy * yz - xz * yy,
        xy * xz - xx * yz,
    )
    scale = 1 / (xx * adjugate[0] + xy * adjugate[3] + xz * adjugate[4])
    wanted = _times(far, edge)
    # The second step is pulled to the first one's result, so a crease or a rim is not worn down.
    for _ in range(2):
        middle = _scaled(_times(adjugate, _plus(wanted, _scaled(middle, pull))), scale)
    return middle


@inner
def _linked_once(
    ours: np.ndarray, size: int, theirs: np.ndarray, count: int, left: int, right: int, rim: bool
) -> bool:
    """The link condition: only the vertices beside the edge are neighbours of both its ends."""
    if size + count <= (2 if right < 0 else 6) or left == right:
        return False  # a lone triangle, or a tetrahedron
    for face in range(size):
        for side in range(1, 2 + rim):
            other = ours[face, side]
            if other != left and other != right:
                for entry in range(count):
                    if (theirs[entry, 1] == other) | (theirs[entry, 2] == other):
                        return False
    return True


@uncounted
def _keeps_shape(
    points: np.ndarray, vertex: int, partner: int, place: Vector, fan: np.ndarray, size: int
) -> bool:
    """Whether moving a vertex to a place turns none of its faces over, and makes no new sliver."""
    origin, facing = row(points, vertex), (0.0, 0.0, 0.0)
    before = after = _SHAPE**2
    turned = False
    for face in range(size):
        b, c = row(points, fan[face, 1]), row(points, fan[face, 2])
        u, v, w = minus(b, place), minus(c, place), minus(c, b)
        new, old = cross(u, v), cross(minus(b, origin), w)
        if (fan[face, 1] != partner) & (fan[face, 2] != partner):
            after = min(after, 12 * dot(new, new) / (dot(u, u) + dot(v, v) + dot(w, w)) ** 2)
            turned |= not _agree(new, old)
    if after == _SHAPE**2 and not turned:
        return True
    # A face that was a sliver has no direction to keep, so it may follow its neighbours instead.
    for face in range(size):
        u, v = minus(row(points, fan[face, 1]), origin), minus(row(points, fan[face, 2]), origin)
        old, w = cross(u, v), minus(v, u)
        before = min(before, 12 * dot(old, old) / (dot(u, u) + dot(v, v) + dot(w, w)) ** 2)
        facing = _plus(facing, old)
    for face in range(size):
        if (fan[face, 1] != partner) & (fan[face, 2] != partner):
            b, c = row(points, fan[face, 1]), row(points, fan[face, 2])
            new = cross(minus(b, place), minus(c, b))
            if not (_agree(new, cross(minus(b, origin), minus(c, b))) or _agree(new, facing)):
                return False
    return after >= before


@inner
def _merge(
    corners: np.ndarray,
    first: np.ndarray,
    later: np.ndarray,
    lost: int,
    kept: int,
    fan: np.ndarray,
    size: int,
) -> None:
    for face in range(size):
        corner = fan[face, 0]
        if fan[face, 1] == kept or fan[face, 2] == kept:
            start = np.int64(corner // np.uint32(3)) * 3
            corners[start] = corners[start + 1] = corners[start + 2] = -1
        else:
            corners[corner], later[corner], first[kept] = kept, first[kept], corner
    first[lost] = -1


@inner
def _agree(a: Vector, b: Vector) -> bool:
    return dot(a, b) * abs(dot(a, b)) > _TURN**2 * dot(a, a) * dot(b, b)


@inner
def _with_plane(q: Quadric, normal: Vector, weight: float) -> Quadric:
    (a, b, c), (x, y, z) = normal, _scaled(normal, weight)
    return q[0] + a * x, q[1] + b * y, q[2] + c * z, q[3] + a * y, q[4] + a * z, q[5] + b * z


@inner
def _times(q: Quadric, v: Vector) -> Vector:
    return dot((q[0], q[3], q[4]), v), dot((q[3], q[1], q[5]), v), dot((q[4], q[5], q[2]), v)


@inner
def _plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inner
def _scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor
