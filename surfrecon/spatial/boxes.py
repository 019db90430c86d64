"""Boxes that fill space without overlap. Each is (low, high), and holds low ≤ x < high."""

from collections.abc import Iterator

import numpy as np

EVERYWHERE = np.array([[-np.inf] * 3, [np.inf] * 3])


def box_around(points: np.ndarray) -> np.ndarray:
    """The least and the greatest of each column. With `axis=0`, NumPy takes ten times as long."""
    return np.array([[end(column) for column in points.T] for end in (np.min, np.max)])


def longest_side(points: np.ndarray) -> float:
    """Of the box around the points, or 0 if there are none."""
    return float(np.ptp(box_around(points), axis=0).max()) if len(points) else 0.0


def holds(box: np.ndarray, points: np.ndarray, margins: np.ndarray | float = 0.0) -> np.ndarray:
    """A mask of the points in the box, or no further outside than their margins."""
    inside = np.ones(len(points), bool)
    for column, low, high in zip(points.T, *box, strict=True):
        if low > -np.inf or high < np.inf:
            inside &= (column >= low - margins) & (column < high + margins)
    return inside


def widened(box: np.ndarray, margin: float) -> np.ndarray:
    """The box with a margin on every side."""
    return np.array([box[0] - margin, box[1] + margin])


def hull(boxes: np.ndarray) -> np.ndarray:
    """The box around (n, 2, 3) boxes."""
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def halves(box: np.ndarray, axis: int, cut: float) -> list[np.ndarray]:
    """The two boxes on either side of a cut."""
    below, above = box.copy(), box.copy()
    below[1, axis] = above[0, axis] = cut
    return [below, above]


def divide(
    box: np.ndarray, points: np.ndarray, loads: np.ndarray, halos: np.ndarray
) -> list[np.ndarray]:
    """Cut a box until the `loads` of each part's points sum to 1 at most, or cuts help no more.

    A point loads every box that lies within its halo.
    """
    own = holds(box, points)
    if (load := loads.sum()) <= 1 or own.sum() < 2 or loads[own].sum() < load / 16:
        return [box]
    # Between quantiles, so that strays do not choose the axis.
    low, high = np.quantile(points[own], [0.05, 0.95], axis=0)
    axis = int(np.argmax(high - low))
    parts = np.ceil(load + (load > 2) * 0.15 * load)  # the cuts add halos of their own
    share = parts // 2 / parts
    cut = np.quantile(points[own, axis], share, weights=loads[own], method="inverted_cdf")
    if cut <= points[own, axis].min():
        if not (beyond := points[own, axis] > cut).any():
            return [box]
        cut = points[own, axis][beyond].min()
    boxes = []
    for half in halves(box, axis, cut):
        near = holds(half, points, halos)
        boxes += divide(half, points[near], loads[near], halos[near])
    return boxes


def route(
    boxes: np.ndarray, points: np.ndarray, halos: np.ndarray, first: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each box's number with the rows that lie within their halos of it, if there are any."""
    if not (rows := np.flatnonzero(holds(hull(boxes), points, halos))).size:
        return
    if len(boxes) == 1:
        yield first, rows
        return
    # Boxes that are neighbours in the list are neighbours in space.
    middle, points, halos = len(boxes) // 2, points[rows], halos[rows]
    for part, start in ((boxes[:middle], first), (boxes[middle:], first + middle)):
        for number, chosen in route(part, points, halos, start):
            yield number, rows[chosen]


def box_gaps(boxes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Distances between boxes and the boxes from `low` to `high`. Either may be many."""
    with np.errstate(invalid="ignore"):  # between an empty box and an endless one
        steps = np.maximum(np.maximum(boxes[..., 0, :] - high, low - boxes[..., 1, :]), 0)
    return np.sqrt(np.einsum("...i,...i->...", steps, steps))


def box_distances(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    """How far each point lies beyond the plane of any of a box's faces: negative inside the box."""
    distances = np.full(len(points), -np.inf)
    for column, low, high in zip(points.T, *box, strict=True):
        np.maximum(distances, np.maximum(low - column, column - high), out=distances)
    return distances
