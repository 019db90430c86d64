"""One sweep of edge collapses over a range of vertices.

Each vertex tries its most promising edge. The edge collapses if its quadric error is low enough,
the topology stays the same, and no face turns over or becomes a sliver.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon.mesh.fans import Fans, gather
from surfrecon.mesh.quadrics import merged, pinned, planes_around, plus, promise
from surfrecon.spatial.triples import Vector, cross, dot, minus, row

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
    side by side. A sweep whose `number` is no multiple of 4 takes up what is left on the borders.
    """
    (corners, first, later), points, on_rim, locked, limits, costs, sweeps, merges, places = mesh
    ours, theirs, removed = fans[0], fans[1], 0
    for lost in range(start, stop):
        due = costs[lost] == _BORDER if number & 3 else costs[lost] <= level
        if not due or locked[lost] or sweeps[lost] >> 2 == number >> 2:
            continue
        size = gather(corners, first, later, lost, ours)
        if not _within(ours, size, start, stop):
            costs[lost] = _BORDER
            continue
        origin = row(points, lost)
        near = planes_around(points, lost, lost, ours, size, on_rim[lost])
        for face in range(size):
            other = ours[face, 1]
            edge = minus(row(points, other), origin)
            too_long = dot(edge, edge) > min(limits[lost, 1], limits[other, 1]) ** 2
            scores[face] = np.inf if locked[other] | too_long else promise(near, edge)
        costs[lost] = np.inf
        for _ in range(min(_TRIES, size)):
            best = 0
            for face in range(1, size):
                best = face if scores[face] < scores[best] else best
            if scores[best] == np.inf:
                break
            kept, scores[best] = np.int64(ours[best, 1]).item(), np.inf
            count = gather(corners, first, later, kept, theirs)
            if not _within(theirs, count, start, stop):
                costs[lost] = _BORDER
                break

            far = planes_around(points, kept, lost, theirs, count, on_rim[kept])
            place, error, area = merged(
                pinned(near, on_rim[lost] > on_rim[kept]),
                pinned(far, on_rim[kept] > on_rim[lost]),
                minus(row(points, kept), origin),
            )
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
            place = plus(place, origin)
            if not (count and _keeps_shape(points, lost, kept, place, ours, size)):
                continue
            if not _keeps_shape(points, kept, lost, place, theirs, count):
                continue

            _merge(corners, first, later, lost, kept, ours, size)
            # A neighbour that had no collapse left may have one now.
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
        facing = plus(facing, old)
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
