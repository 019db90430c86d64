"""Ground that is given as contour lines.

The points nearest to a place all lie on one or two lines, which say nothing of how the slope
changes. So a patch among contours takes its points from further and further out, until it has
several lines, and is smooth across their spacing. Inside the last line of a hill the ground then
goes on rising, by up to one interval. The shore of a lake is one line among ordinary points, so
none of this applies to it.
"""

import numpy as np

from surfrecon.terrain.search import OCTANTS, Ground

ALONG = 6  # nearest points, by which a point is told to be on a line
_LEVEL = 1e-5  # a slope, which allows for rounding
_NARROW = 0.15  # a line's variance across it, over that along it, which leaves room for bends
_CONTOURED = 0.15  # of a survey's points: on a level floor, one in twelve seems to be on a contour
_MOST = 0.7  # of a patch's points: the rest may be spot heights, or at sharp bends
_SAME = 0.02  # of an interval: closer heights are those of one contour
_FURTHER = 1.3  # each point of an octant is at least so many times as far away as the last
_OPPOSITE = np.arange(OCTANTS) ^ 6


def on_contours(ground: Ground, places: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Whether the neighbours at each point's height include the nearest two, and form a line."""
    if ground.count <= ALONG:
        return np.zeros(len(places), bool)
    numbers, distances = ground.search(places, 1, ALONG)
    others, levels, _ = ground.take(numbers)
    level = np.abs(levels - heights[:, None]) <= _LEVEL * distances
    return level[:, :2].all(axis=1) & are_lines((others - places[:, None]) @ [1, 1j] * level)


def are_lines(steps: np.ndarray) -> np.ndarray:
    """Whether each row of complex steps from a point lies along one line through it."""
    # The two sums are the difference and the sum of the second moments along and across.
    squares = steps**2
    return np.abs(squares.sum(axis=1)) > (1 - _NARROW) / (1 + _NARROW) * np.abs(squares).sum(axis=1)


def spread_search(
    ground: Ground, centres: np.ndarray, each: int, beyond: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Like `Ground.search` in octants, but with each point well beyond the one before."""
    numbers, distances = [], []
    for _ in range(each):
        found, far = ground.search(centres, OCTANTS, 1, beyond=beyond)
        numbers.append(found)
        distances.append(far)
        beyond = _FURTHER * far
    return np.dstack(numbers).reshape(len(centres), -1), np.dstack(distances).reshape(
        len(centres), -1
    )


def contour_interval(ground: Ground) -> float:
    """The usual step in height from one contour to the next. Zero for a survey that has none."""
    places, heights = ground.sample[:, :2], ground.sample[:, 2]
    if (nodes := on_contours(ground, places, heights)).mean() < _CONTOURED:
        return 0.0
    steps = np.diff(np.sort(heights[nodes]))
    steps = steps[steps > 1e-4 * np.ptp(heights)]
    return float(np.median(steps)) if len(steps) else 0.0


def among_contours(ground: Ground, numbers: np.ndarray, interval: float) -> np.ndarray:
    """Whether each row of points, in which -1 stands for none, is of contours.

    Most of those above its lowest level must be, and most of those below its highest. A shore
    line can give a row many points, but not those of the bank.
    """
    distinct, which = np.unique(np.maximum(numbers, 0), return_inverse=True)
    places, heights, _ = ground.take(distinct)
    which, present = which.reshape(numbers.shape), numbers >= 0
    nodes, heights = on_contours(ground, places, heights)[which], heights[which]
    agreed = np.ones(len(numbers), bool)
    for sign in (1, -1):
        ends = np.where(present, sign * heights, np.inf).min(axis=1, keepdims=True)
        others = present & (sign * heights > ends + _SAME * interval)
        agreed &= (nodes & others).sum(axis=1) > _MOST * others.sum(axis=1)
    return agreed


def headroom(heights: np.ndarray, absent: np.ndarray, interval: float) -> np.ndarray:
    """(2, n): how far the ground may pass the lowest of each patch's contours, and the highest.

    It may rise by one interval where it falls away in two opposite directions, as from a summit or
    a ridge. The plain beside a hill falls away in none, and stays level. So does a lake or a pad,
    whose outline is told by a height that is out of step with the contours.
    """
    rooms = []
    for ends in (heights.min(axis=1), heights.max(axis=1)):
        steps = np.abs(heights - ends[:, None]) / interval
        others = (steps > 0.5) & (np.abs(steps - steps.round()) < _SAME) & ~absent
        leaves = others.reshape(len(heights), OCTANTS, -1).any(axis=2)
        rooms.append(interval * (leaves & leaves[:, _OPPOSITE]).any(axis=1))
    return np.array([-rooms[0], rooms[1]])
