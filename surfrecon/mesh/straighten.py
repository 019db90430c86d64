"""A polyline with its straight stretches as single segments, which meet in sharp corners.

Douglas and Peucker's simplification finds the stretches. Its own segments would join the points
that stray furthest, and would turn a circle into a polygon. So each stretch gets a line by least
squares instead, and what is curved or short keeps its shape.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from surfrecon._support.compiled import inner, uncounted

_SHORTEST = 8.0  # in tolerances, of a straight stretch
_CORNER = 4.0  # in tolerances: how far a sharp corner may lie from the rounded one that it replaces
_FINE = 0.1  # of the tolerance, for curves
_FLAT = 1 / 100  # of its length: a stretch that bows less is a wall that is not quite true
_SAMPLES = np.linspace(0.08, 0.92, 64)  # along a stretch, without its ends, which may be rounded
_BOW = (_SAMPLES - 0.5) ** 2 - np.mean((_SAMPLES - 0.5) ** 2)


class _Stretch(NamedTuple):
    first: int
    last: int
    centre: np.ndarray
    direction: np.ndarray
    length: float
    furthest: float  # of its points from its line
    bow: float  # the height of the arc that fits them best
    waves: float  # their deviation from that arc

    @property
    def is_arc(self) -> bool:
        return self.bow > max(_FLAT * self.length, 6 * self.waves)

    def foot(self, point: np.ndarray) -> np.ndarray:
        return self.centre + (point - self.centre) @ self.direction * self.direction


def waviness(lines: list[np.ndarray], tolerance: float) -> float:
    """The deviation of the stretches from lines or arcs, that three quarters of them stay under."""
    some = sorted(lines, key=len)[:: -(len(lines) // 20 + 1)]
    found = [each for line in some for each in _stretches(_from_corner(line), tolerance)]
    waves, lengths = np.array([(each.waves, each.length) for each in found] or [(0, 1)]).T
    return float(np.quantile(waves, 0.75, weights=lengths, method="inverted_cdf"))


def straightened(line: np.ndarray, tolerance: float) -> np.ndarray:
    """An (n, 2) polyline, straightened. A closed one, whose last point is its first, stays so."""
    line, closed = _from_corner(line), bool((line[0] == line[-1]).all())
    walls = _walls(line, tolerance)
    if closed and len(walls) > 1:
        # Start again at the end of a wall, since the first start may have cut one in two.
        line = np.vstack([line[walls[0].last : -1], line[: walls[0].last + 1]])
        walls = _walls(line, tolerance)
    if not walls or (closed and len(walls) == 1):
        return _simplified(line, tolerance)
    parts = [_between(a, b, line[a.last : b.first + 1], tolerance) for a, b in pairwise(walls)]
    head, tail = line[: walls[0].first + 1], line[walls[-1].last :]
    if closed:
        parts.append(_between(walls[-1], walls[0], np.vstack([tail, head[1:]]), tolerance))
        parts.append(parts[0][:1])
    else:
        start, end = walls[0].foot(head[-1]), walls[-1].foot(tail[0])
        head, tail = _simplified(head, tolerance)[:-1], _simplified(tail, tolerance)[1:]
        parts = [head, start[None], *parts, end[None], tail]
    result = np.vstack(parts)
    # The two sides of something thinner than the tolerance can come to cross.
    is_sound = len(result) > 1 + 2 * closed and shapely.LineString(result).is_simple
    return result if is_sound else _simplified(line, tolerance)


def _from_corner(line: np.ndarray) -> np.ndarray:
    """A closed line, started at its outermost point."""
    if (line[0] != line[-1]).any():
        return line
    start = np.square(line - line.mean(axis=0)).sum(axis=1).argmax()
    return np.vstack([line[start:-1], line[: start + 1]])


def _simplified(line: np.ndarray, tolerance: float) -> np.ndarray:
    if len(line) < 3:
        return line
    return shapely.get_coordinates(shapely.LineString(line).simplify(_FINE * tolerance))


def _stretches(line: np.ndarray, tolerance: float) -> list[_Stretch]:
    numbered = shapely.LineString(np.column_stack([line, np.arange(len(line))]))
    kept = shapely.get_coordinates(numbered.simplify(tolerance), include_z=True)[:, 2].astype(int)
    # A ring's first point is also its last, and may have been moved.
    ends = np.union1d(kept, [0, len(line) - 1]).tolist()
    return [_fitted(line, first, last) for first, last in pairwise(ends)]


def _fitted(line: np.ndarray, first: int, last: int) -> _Stretch:
    axis, points = np.empty((2, 2)), np.ascontiguousarray(line[first : last + 1])
    measures = _fit(points, _SAMPLES, _BOW, np.empty((len(_SAMPLES), 2)), axis)
    return _Stretch(first, last, axis[0], axis[1], *measures)


@uncounted
def _fit(
    points: np.ndarray, shares: np.ndarray, bow: np.ndarray, even: np.ndarray, axis: np.ndarray
) -> tuple[float, float, float, float]:
    """The last four fields of a `_Stretch`. Its centre and its direction go into `axis`."""
    count, length = len(shares), _sample(points, shares, even)
    x = y = dx = dy = bend = norm = squares = furthest = 0.0
    for k in range(count):
        x, y = x + even[k, 0] / count, y + even[k, 1] / count
    for k in range(count):
        dx += (shares[k] - 0.5) * (even[k, 0] - x)
        dy += (shares[k] - 0.5) * (even[k, 1] - y)
    size = math.hypot(dx, dy) or 1.0
    dx, dy = dx / size, dy / size
    for k in range(count):
        bend += bow[k] * ((even[k, 1] - y) * dx - (even[k, 0] - x) * dy)
        norm += bow[k] ** 2
    for k in range(count):
        squares += ((even[k, 1] - y) * dx - (even[k, 0] - x) * dy - bend / norm * bow[k]) ** 2
    for i in range(len(points)):
        furthest = max(furthest, abs((points[i, 1] - y) * dx - (points[i, 0] - x) * dy))
    axis[0, 0], axis[0, 1], axis[1, 0], axis[1, 1] = x, y, dx, dy
    return length, furthest, abs(bend / norm) / 4, math.sqrt(squares / count)


@inner
def _sample(points: np.ndarray, shares: np.ndarray, even: np.ndarray) -> float:
    """Put the places at these shares of a polyline's length into `even`. Returns that length."""
    length = run = 0.0
    k = 0
    for i in range(1, len(points)):
        length += math.hypot(points[i, 0] - points[i - 1, 0], points[i, 1] - points[i - 1, 1])
    for i in range(1, len(points)):
        dx, dy = points[i, 0] - points[i - 1, 0], points[i, 1] - points[i - 1, 1]
        step = math.hypot(dx, dy)
        run += step
        while k < len(shares) and shares[k] * length <= run:
            back = (run - shares[k] * length) / step if step else 0.0
            even[k, 0], even[k, 1], k = points[i, 0] - back * dx, points[i, 1] - back * dy, k + 1
    return length


def _walls(line: np.ndarray, tolerance: float) -> list[_Stretch]:
    """The straight stretches, each joined to the one before if one line fits both."""
    joined: list[_Stretch] = []
    for stretch in _stretches(line, tolerance):
        while joined:
            both = _fitted(line, joined[-1].first, stretch.last)
            if both.furthest > tolerance or both.is_arc:
                break
            stretch = both
            joined.pop()
        joined.append(stretch)
    return [each for each in joined if each.length > _SHORTEST * tolerance and not each.is_arc]


def _between(before: _Stretch, after: _Stretch, path: np.ndarray, tolerance: float) -> np.ndarray:
    """The points that take the place of the `path` from one wall to the next."""
    a, b = before.foot(path[0]), after.foot(path[-1])
    (ux, uy), (vx, vy), (dx, dy) = before.direction, after.direction, b - a
    if abs(turn := ux * vy - uy * vx) > 1e-9:
        corner = a + (dx * vy - dy * vx) / turn * before.direction
        rounded = shapely.LineString([a, *path, b])
        # Where the walls turn by little, their lines meet far along them but hardly off them.
        slide = min(before.length, after.length) / 4 if abs(turn) < 0.5 else 0
        near = max(_CORNER * tolerance, slide)
        off = shapely.distance(shapely.points(path), shapely.LineString([a, corner, b])).max()
        if rounded.distance(shapely.Point(corner)) < near and off < _CORNER / 2 * tolerance:
            return corner[None]
    if len(path) == 1 and np.hypot(dx, dy) < tolerance:
        return (a + b)[None] / 2
    return np.vstack([a, _simplified(path, tolerance)[1:-1], b])
