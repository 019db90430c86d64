"""Whether a position that a file gives is where a scanner stood, or only a shift of its frame.

Converters put a survey's global shift in an E57 pose, and mapping programs put it in a PCD's
VIEWPOINT. Taken for a sensor, a shift that lies underground turns a whole hillside upside down.
"""

import numpy as np

_SAMPLE, _PROBES = 4000, 400
_FEWEST = 200  # Fewer points say nothing about density, or about what hides what.
_NEIGHBOURS = 6
_FARTHEST = 100  # In sizes of the scan. No sensor's view is as narrow as that.
# Next to each other as the sensor sees them, and this many spacings apart: one hides the other.
# Ground that is seen at a slant of 2° stays below it.
_BEHIND = 10


def is_station(points: np.ndarray, position: np.ndarray, *, is_turned: bool) -> bool:
    """Whether `points` bear out a sensor at `position`. A shift never `is_turned` as well."""
    rows = np.random.default_rng(0).choice(len(points), min(len(points), _SAMPLE), replace=False)
    rays = points[rows].astype(np.float64) - position
    ranges = np.linalg.norm(rays, axis=1)
    seen = (ranges > 0) & (ranges < np.inf)
    rays, ranges = rays[seen], ranges[seen]
    if not len(rays):
        return False
    size, directions = np.linalg.norm(np.ptp(rays, axis=0)), rays / ranges[:, None]
    if ranges.min() > _FARTHEST * size > 0:
        return False
    if len(rays) >= _FEWEST:
        apart = _distances(rays)
        spacings = np.partition(apart, _NEIGHBOURS, axis=1)[:, _NEIGHBOURS] / np.sqrt(_NEIGHBOURS)
        if _thins_with_range(spacings, ranges[: len(spacings)]):
            return True
        # The scan may have been thinned evenly. Then it must at least be visible from there.
        in_line = _distances(directions).argmin(axis=1)
        if np.mean(apart[np.arange(len(apart)), in_line] > _BEHIND * spacings) > 0.25:
            return False
    # Only survey coordinates, which are large beside the scan, are ever shifted.
    if is_turned or abs(position[:2]).max() < max(1000, 2 * size):
        return True
    # The last evidence is a room around it. Directions all round vary by 1/3 along every axis.
    is_enclosed = np.linalg.eigvalsh(np.cov(directions.T, bias=True))[0] > 0.1
    return bool(is_enclosed and (position[:2] % 10).any())


def _distances(places: np.ndarray) -> np.ndarray:
    """From each of the first places to every other one."""
    places = places - places.mean(axis=0)
    squares = np.einsum("ij,ij->i", places, places)
    gaps = squares[:_PROBES, None] + squares - 2 * places[:_PROBES] @ places.T
    np.fill_diagonal(gaps, np.inf)
    return np.sqrt(gaps.clip(0))


def _thins_with_range(spacings: np.ndarray, ranges: np.ndarray) -> bool:
    """A scanner steps in angle, so its points lie apart in proportion to their range."""
    if (spacings > 0).sum() < _NEIGHBOURS:
        return False
    logs = np.log([ranges[spacings > 0], spacings[spacings > 0]])
    (of_range, shared), (_, of_spacing) = np.cov(logs)
    # The power is 1 on a wall, 1.5 on the ground and 0 in an even cloud.
    has_the_power = 0.5 * of_range < shared < 2 * of_range
    return bool(has_the_power and shared > 0.5 * np.sqrt(of_range * of_spacing))
