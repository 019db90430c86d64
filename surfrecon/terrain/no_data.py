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
_LEAST = 998.0  # in size: no mark is smaller


def is_no_data(heights: np.ndarray) -> np.ndarray:
    """The mask of the marks among `heights`.

    A sea bed can pass through -999, so a mark counts as a height where others come within 1% of it.
    """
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
