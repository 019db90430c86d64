"""The numbers that grids and loggers write where they have no height."""

import numpy as np

_NINES = [10.0**digits - last for digits in range(3, 10) for last in (1, 0.1, 0.01, 0.001)]
# +999 is an everyday height. -999.25 is that of well logs, and the rest are the ends of integers.
_MARKS = np.array(
    [-mark for mark in _NINES]
    + [mark for mark in _NINES if mark > 1000]
    + [-999.25, -32768, -32767, 32767, 65535, -(2**31), 2**31 - 1, 2**32 - 1]
)
_HUGE = 1e20  # GDAL, Surfer and netCDF use numbers near the largest float32
_ALOFT = 30.0  # in any unit: what stands on a floor is seldom so far above it all over
_LEAST = 998.0  # in size: no mark is smaller


def is_no_data(heights: np.ndarray) -> np.ndarray:
    """The mask of the marks among `heights`."""
    blank = _are_marks(heights)
    return blank | _are_void_zeros(heights, blank)


def _are_void_zeros(heights: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """Zero is a mark too, but also the height of floors and seas.

    It is taken for a mark under uneven ground that has most of the points and lies far above it.
    """
    zeros = heights == 0
    if zeros.any() and len(others := heights[~(zeros | blank)]) > zeros.sum():
        relief = np.ptp(others)
        if relief and np.abs(others).min() > max(relief, _ALOFT):
            return zeros
    return np.zeros_like(zeros)


def _are_marks(heights: np.ndarray) -> np.ndarray:
    """A sea bed can pass through -999, so a mark is a height where others come within 1% of it."""
    blank = np.zeros(len(heights), bool)
    low, high = heights.min(initial=np.inf), heights.max(initial=-np.inf)
    if max(-low, high) < 1e7 and not ((low - 1 <= _MARKS) & (high + 1 >= _MARKS)).any():
        return blank
    rows = np.flatnonzero(np.abs(heights) > _LEAST)
    values, which = np.unique(heights[rows], return_inverse=True)
    marked = np.abs(values) >= _HUGE
    # The margin is for a mark that was stored as float32.
    margins = 1e-7 * np.abs(_MARKS) + 1e-4
    starts, stops = np.searchsorted(values, [_MARKS - margins, _MARKS + margins])
    for start, stop in zip(starts, stops, strict=True):
        marked[start:stop] = True
    ordinary = np.concatenate([values[~marked], np.delete(heights, rows)])
    for index in np.flatnonzero(marked & (np.abs(values) < _HUGE)):
        marked[index] = not (np.abs(ordinary / values[index] - 1) < 0.01).any()
    blank[rows] = marked[which]
    return blank
