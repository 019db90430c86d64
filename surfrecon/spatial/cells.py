"""The cells of an octree, from one sort by Morton key.

A key interleaves the bits of a point's three grid coordinates. So in the order of their keys, the
points of any cell, at any level, follow each other.
"""

import numpy as np

from surfrecon._support.compiled import inner, uncounted

BITS = 21  # of each coordinate: three of them fill a signed 64-bit key


def morton_keys(points: np.ndarray, centre: np.ndarray, side: float) -> np.ndarray:
    """The key of each point's cell, in a grid of this `side`. What lies beyond it is on its rim."""
    keys = np.empty(len(points), np.int64)
    _interleave(points, centre, side, keys)
    return keys


def run_labels(*columns: np.ndarray) -> np.ndarray:
    """Labels from 0, which count up wherever one of the columns changes."""
    starts = np.zeros(len(columns[0]), bool)
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return np.cumsum(starts, dtype=np.int32)


@uncounted
def _interleave(points: np.ndarray, centre: np.ndarray, side: float, keys: np.ndarray) -> None:
    for i in range(len(points)):
        key = 0
        for axis in range(3):
            place = (points[i, axis] - centre[axis]) / side + 2.0 ** (BITS - 1)
            key |= _spread(int(min(max(place, 0.0), 2.0**BITS - 1))) << axis
        keys[i] = key


@inner
def _spread(bits: int) -> int:
    """The same bits, with two zeros after each."""
    bits = (bits | bits << 32) & 0x1F00000000FFFF
    bits = (bits | bits << 16) & 0x1F0000FF0000FF
    bits = (bits | bits << 8) & 0x100F00F00F00F00F
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3
    return (bits | bits << 2) & 0x1249249249249249
