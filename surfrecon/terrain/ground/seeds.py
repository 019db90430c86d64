"""The cells that are surely ground, from which the rest of it is grown.

An opening shaves off all that is narrower than its window. As the window widens, a hill is worn
down little by little, while a house or a tree goes all at once (Zhang et al. 2003; Pingel et al.
2013). The cells that never drop suddenly are the seeds. Sharp crests and the tops of piles are not
among them, and are won back by growth.
"""

import numpy as np

from surfrecon.terrain.ground.cells import REACH, Cells

_WIDER = 1.3  # each window, over the last
_DROP, _DROP_PER_RADIUS = 0.25, 0.15  # the most by which one opening lowers the ground
_INSIDE = 0.2  # of the largest building: so far at least a wide window reaches into the survey
_COMPANY = 10  # cells in reach that are about as low: fewer are a clump of false points
_LEVEL, _SLOPE = 1.0, 0.2  # what is about as low, close by and for each cell of distance
_UNDER = 0.5  # the depth under an even sheet from which a point is no part of it
_ROUNDS = 3
_FEWEST = 3  # cells: a tile with fewer holds only a blunder, far from the survey
_ISLET, _MAINLAND = 100, 1000  # cells, in a part of the scan that has a gap all around it
_ACROSS = 0.02  # the slope across that gap up to which an islet is taken for ground


def find_seeds(cells: Cells, building: float) -> np.ndarray:
    """The mask of the seeds. `building` is the width of the widest thing on the ground."""
    from scipy.ndimage import grey_opening

    seeds = np.zeros(len(cells.lows), bool)
    seeds[cells.occupied] = True
    # An opening keeps pits, so false points under the ground would be the only seeds around.
    seeds[_under_a_sheet(cells)] = False
    seeds[_lone_pits(cells)] = False
    # An opening cannot tell how wide a thing is that has nothing around it.
    islets = _islets(cells)
    seeds[islets] = False
    if seeds.sum() < _FEWEST:
        return np.zeros_like(seeds)
    last, radius = cells.lows[_nearest(cells, seeds), 2].reshape(cells.shape), 0
    while 2 * radius < building:
        radius = max(radius + 1, min(int(_WIDER * radius), int(np.ceil(building / 2))))
        # A wide window must hang over the survey's edge, or the rim of a quarry would be a roof.
        margin = max(radius - REACH - round(_INSIDE * building), 0)
        opened = grey_opening(np.pad(last, margin, "edge"), size=2 * radius + 1, mode="nearest")
        opened = opened[margin : margin + cells.shape[0], margin : margin + cells.shape[1]]
        seeds &= (last - opened).ravel() < _DROP + _DROP_PER_RADIUS * radius
        last = opened
    if len(islets):
        steps = cells.lows[islets] - cells.lows[_nearest(cells, seeds)[islets]]
        seeds[islets] = np.abs(steps[:, 2]) < _UNDER + _ACROSS * np.hypot(steps[:, 0], steps[:, 1])
    return seeds


def _nearest(cells: Cells, mask: np.ndarray) -> np.ndarray:
    """For each cell, the number of the nearest that is in the mask."""
    from scipy.ndimage import distance_transform_edt

    others = ~mask.reshape(cells.shape)
    x, y = distance_transform_edt(others, return_distances=False, return_indices=True)
    return (x * cells.shape[1] + y).ravel()


def _under_a_sheet(cells: Cells) -> np.ndarray:
    """The cells that lie well under most of the eight around them, where those are even.

    No sensor sees through an even sheet, as it does through a canopy. This finds the false points
    of a dense scan, which can be so many that they keep one another company.
    """
    heights, numbers, found = cells.lows[:, 2].copy(), cells.occupied, []
    for _ in range(_ROUNDS):
        around = np.column_stack([heights[numbers + step] for step in cells.steps(1.5)])
        around -= heights[numbers, None]
        around.sort(axis=1)
        counts, rows = np.isfinite(around).sum(axis=1), np.arange(len(numbers))
        low, high = around[rows, counts // 4], around[rows, counts * 3 // 4]
        in_trench = (np.abs(around[:, :2]) < _UNDER / 2).all(axis=1)
        is_under = (counts >= 4) & (low > np.maximum(_UNDER, 3 * (high - low))) & ~in_trench
        found.append(numbers[is_under])
        # Those that lie side by side hide one another, until the first are gone.
        heights[found[-1]] = np.nan
        numbers = np.flatnonzero(cells.near(found[-1], 1.5) & np.isfinite(heights))
    return np.concatenate(found)


def _lone_pits(cells: Cells) -> np.ndarray:
    """The cells that have few others in reach that are as low, and more that are higher."""
    numbers, heights = cells.occupied, cells.lows[:, 2].copy()
    own, level, higher = heights[numbers], *np.zeros((2, len(numbers)), np.int16)
    for count, step in enumerate(cells.steps(), 1):
        across = round(step / cells.shape[1])
        limit = np.float32(_LEVEL + _SLOPE * np.hypot(across, step - across * cells.shape[1]))
        rises = heights[numbers + step] - own
        level += rises < limit
        higher += rises >= limit
        if count % _COMPANY == 0:
            left = level < _COMPANY
            numbers, own, level, higher = numbers[left], own[left], level[left], higher[left]
    return numbers[(level < _COMPANY) & (higher > level)]


def _islets(cells: Cells) -> np.ndarray:
    """The cells of small parts apart from the scan, such as treetops at a drone survey's edge."""
    from scipy.ndimage import label

    labels = label(cells.near(cells.occupied, 2).reshape(cells.shape))[0].ravel()[cells.occupied]
    sizes = np.bincount(labels)
    return cells.occupied[(sizes[labels] < _ISLET) & (sizes.max() > _MAINLAND)]
