"""The ground at a cell, as the ground cells around it foretell it: a local linear regression.

The kernel falls with the distance in space, and not only in plan. So at the top of a cliff the
plane is that of the upper level, and at its foot that of the lower.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.terrain.ground.cells import Cells

_NEIGHBOURS = 12
_SOFT = 0.5  # added to squared distances, so that no one neighbour has all the weight
_RIDGE = 0.1  # keeps a plane level across neighbours that lie in one line
_ONWARD = 3.0  # the distance for which a neighbour's slope is taken to go on
_ADJACENT = 1.5  # the distance within which a higher cell is the top of this cell's face


class Planes(NamedTuple):
    """One for each cell. Heights are above its lowest point. All is NaN with no ground in reach."""

    height: np.ndarray
    slope_x: np.ndarray
    slope_y: np.ndarray
    roughness: np.ndarray  # the root mean square of the neighbours' residuals
    gap: np.ndarray  # the distance to the nearest neighbour
    bottom: np.ndarray  # the lowest neighbour
    top: np.ndarray  # the highest
    face: np.ndarray  # up to here, a point is on a steep face that leads to a higher neighbour
    onward: np.ndarray  # the mean of the neighbours' own planes, which meet at a crest or a peak

    @property
    def slope(self) -> np.ndarray:
        return np.hypot(self.slope_x, self.slope_y)

    @property
    def crest(self) -> np.ndarray:
        """The height of the ground if it bends sharply here, which one plane would round off."""
        return np.maximum(self.height, self.onward)


def fit_planes(cells: Cells, ground: np.ndarray, numbers: np.ndarray, upright: float) -> Planes:
    """The planes at the cells with these `numbers`, each through other cells of the mask `ground`.

    In the kernel, a squared difference in height counts `upright` times as much as one in plan.
    """
    steps, table = cells.steps(), np.empty((len(Planes._fields), len(numbers)), np.float32)

    def fit(start: int, stop: int) -> None:
        _fit(cells.lows, cells.slopes, ground, numbers, steps, float(upright), start, stop, table)

    map_blocks(fit, len(numbers), 1 << 16)
    return Planes(*table)


@uncounted
def _fit(
    lows: np.ndarray,
    slopes: np.ndarray,
    ground: np.ndarray,
    numbers: np.ndarray,
    steps: np.ndarray,
    upright: float,
    start: int,
    stop: int,
    table: np.ndarray,
) -> None:
    for row in range(start, stop):
        cell, found = numbers[row], 0
        total = x = y = z = xx = xy = yy = xz = yz = zz = onward = 0.0
        gap, bottom, top, face = np.inf, np.inf, -np.inf, -np.inf
        for step in steps:
            if not ground[cell + step]:
                continue
            dx = np.float64(lows[cell + step, 0] - lows[cell, 0])
            dy = np.float64(lows[cell + step, 1] - lows[cell, 1])
            dz = np.float64(lows[cell + step, 2] - lows[cell, 2])
            square = dx * dx + dy * dy
            weight = 1 / (square + upright * dz * dz + _SOFT) ** 2
            total, x, y, z = total + weight, x + weight * dx, y + weight * dy, z + weight * dz
            xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
            xz, yz, zz = xz + weight * dx * dz, yz + weight * dy * dz, zz + weight * dz * dz
            distance = np.sqrt(square)
            rise = slopes[cell + step, 0] * dx + slopes[cell + step, 1] * dy
            onward += weight * (dz - rise * min(_ONWARD / distance, 1.0))
            gap, bottom, top = min(gap, distance), min(bottom, dz), max(top, dz)
            face = max(face, dz - max(distance - _ADJACENT, 0.0))
            found += 1
            if found == _NEIGHBOURS:
                break
        if not found:
            for column in range(len(table)):
                table[column, row] = np.nan
            continue
        x, y, z = x / total, y / total, z / total
        xx, xy, yy = xx / total - x * x + _RIDGE, xy / total - x * y, yy / total - y * y + _RIDGE
        xz, yz, zz = xz / total - x * z, yz / total - y * z, zz / total - z * z
        determinant = xx * yy - xy * xy
        slope_x, slope_y = (yy * xz - xy * yz) / determinant, (xx * yz - xy * xz) / determinant
        table[0, row] = z - slope_x * x - slope_y * y
        table[1, row], table[2, row] = slope_x, slope_y
        table[3, row] = np.sqrt(max(zz - slope_x * xz - slope_y * yz, 0.0))
        table[4, row], table[5, row], table[6, row], table[7, row] = gap, bottom, top, face
        table[8, row] = onward / total
