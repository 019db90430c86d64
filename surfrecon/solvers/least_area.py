"""The region of a grid that costs least, where each cell has a price and so has its boundary.

It minimises ∫ |∇u| + ∫ f u over 0 ≤ u ≤ 1. That problem is convex, and the level sets of its answer
are the cheapest regions (Chan, Esedoglu and Nikolova 2006). Unlike a cut through a graph of cells,
it favours no direction of the grid. The steps are those of Chambolle and Pock (2011).
"""

import numpy as np

from surfrecon._support.compiled import uncounted

_COARSEST = 8000  # cells
_STEPS = (100, 600)  # on the finest grid, and at most. Each coarser grid takes three times more
_STEP = np.float32(12**-0.5)  # the longest that converges in three dimensions


def cheapest_region(prices: np.ndarray) -> np.ndarray:
    """For each cell, from 0 outside to 1 inside. A cell's face on the boundary costs 1.

    The grid's own border is free: the region may end on it at no cost.
    """
    return _solve(np.ascontiguousarray(prices, np.float32), _STEPS[0])[0]


def _solve(prices: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The region and its dual field. A step reaches one cell far, so a coarser grid goes first."""
    # A layer of zeros before each axis spares the loop a test at the border.
    flows = np.zeros((3, *np.add(prices.shape, 1)), np.float32)
    if prices.size <= _COARSEST:
        inside, steps = (prices < 0).astype(np.float32), _STEPS[1]
    else:
        inside, coarse = _solve(_coarser(prices), min(3 * steps, _STEPS[1]))
        inside = np.ascontiguousarray(finer(inside, prices.shape))
        for axis in range(3):
            flows[axis, 1:, 1:, 1:] = finer(coarse[axis, 1:, 1:, 1:], prices.shape)
    _descend(prices, inside, inside.copy(), flows, steps)
    return inside, flows


def finer(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The values of a grid with cells twice as wide, on the grid of this shape."""
    return values[np.ix_(*(np.arange(count) // 2 for count in shape))]


def _coarser(prices: np.ndarray) -> np.ndarray:
    """The prices of cells twice as wide. A thin wall outweighs the dear air beside it."""
    prices = np.pad(prices, [(0, count % 2) for count in prices.shape], mode="edge")
    eighths = [prices[i::2, j::2, k::2] for i, j, k in np.ndindex(2, 2, 2)]
    gains = sum(np.minimum(eighth, 0) for eighth in eighths) / 4
    return np.where(gains < -1, gains, sum(eighths) / 4)


@uncounted
def _descend(
    prices: np.ndarray, inside: np.ndarray, ahead: np.ndarray, flows: np.ndarray, steps: int
) -> None:
    """`flows` is the dual field, of length 1 at most, and `ahead` is `inside` extrapolated."""
    (rows, columns, depth), zero, one = prices.shape, np.float32(0), np.float32(1)
    for _ in range(steps):
        for i in range(rows):
            for j in range(columns):
                here, own, price = ahead[i, j], inside[i, j], prices[i, j]
                below, beside = ahead[min(i + 1, rows - 1), j], ahead[i, min(j + 1, columns - 1)]
                x, y, z = flows[0, i + 1, j + 1], flows[1, i + 1, j + 1], flows[2, i + 1, j + 1]
                for k in range(depth - 1):
                    z[k + 1] += _STEP * (here[k + 1] - here[k])
                for k in range(depth):
                    a = x[k + 1] + _STEP * (below[k] - here[k])
                    b = y[k + 1] + _STEP * (beside[k] - here[k])
                    shrink = one / np.sqrt(max(a * a + b * b + z[k + 1] * z[k + 1], one))
                    x[k + 1], y[k + 1], z[k + 1] = a * shrink, b * shrink, z[k + 1] * shrink
                last_x, last_y = flows[0, i, j + 1], flows[1, i + 1, j]
                for k in range(depth):
                    outflow = x[k + 1] - last_x[k + 1] + y[k + 1] - last_y[k + 1] + z[k + 1] - z[k]
                    value = min(max(own[k] + _STEP * (outflow - price[k]), zero), one)
                    here[k], own[k] = value + value - own[k], value
