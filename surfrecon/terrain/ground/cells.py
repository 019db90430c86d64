"""The lowest and the highest point in each square cell of a tile.

Only the lowest point of a cell can be sure to be under all that grows or stands there. So the
search for the ground works on those, and costs little more in a dense scan. All lengths in
this folder, heights included, are in sides of a cell: a metre, or half of one in dense scans.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

REACH = 10  # the furthest that a cell looks for neighbours

Pieces = Callable[[], Iterable[np.ndarray]]
"""Gives a tile's points a part at a time, as (n, 3) float32, as often as it is called."""


class Cells(NamedTuple):
    """A grid, as flat arrays. Its empty margin lets every point look `REACH` cells away."""

    corner: np.ndarray  # x and y of the first cell
    shape: tuple[int, int]
    lows: np.ndarray  # (cells, 3) float32, NaN where a cell is empty
    highs: np.ndarray  # (occupied cells, 3)
    occupied: np.ndarray  # the numbers of the cells that have points
    slopes: np.ndarray  # (cells, 2) float32, of the ground that has been found so far

    def steps(self, reach: float = REACH) -> np.ndarray:
        """What to add to a cell's number to get those of the others in reach, nearest first."""
        x, y = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1].reshape(2, -1)
        squares = x**2 + y**2
        order = np.argsort(squares, kind="stable")[1 : np.sum(squares <= reach**2)]
        return (x * self.shape[1] + y)[order]

    def near(self, numbers: np.ndarray, reach: float) -> np.ndarray:
        """The mask of the cells within reach of these, and of these themselves."""
        mask = np.zeros(len(self.lows), bool)
        for step in (0, *self.steps(reach)):
            mask[numbers + step] = True
        return mask


def gather(pieces: Pieces) -> Cells:
    """The cells of a tile's points."""
    ends = np.array([[(part.min(), part.max()) for part in piece.T[:2]] for piece in pieces()])
    corner = np.floor(ends[..., 0].min(axis=0)).astype(int) - REACH
    width, depth = (np.floor(ends[..., 1].max(axis=0)).astype(int) + REACH + 1 - corner).tolist()
    lows, highs = (np.full((width * depth, 3), np.nan, np.float32) for _ in range(2))
    for piece in pieces():
        x, y = (np.floor(piece[:, axis]).astype(int) - corner[axis] for axis in (0, 1))
        numbers = x * depth + y
        for points, extreme in ((lows, np.fmin), (highs, np.fmax)):
            extreme.at(points[:, 2], numbers, piece[:, 2])
            rows = np.flatnonzero(points[numbers, 2] == piece[:, 2])
            points[numbers[rows]] = piece.take(rows, axis=0)
    occupied, slopes = np.flatnonzero(np.isfinite(lows[:, 2])), np.zeros((len(lows), 2), np.float32)
    return Cells(corner, (width, depth), lows, highs[occupied], occupied, slopes)
