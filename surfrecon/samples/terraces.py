"""Terraces: a depth camera's steps, and coordinates rounded as coarsely as they lie apart.

Each terrace is exactly flat, so no measure of noise sees the error. It shows in this: the points
around lie at whole steps over the terrace, with nothing between, and beside it rather than behind
it, as the far side of a wall would.
"""

import numpy as np

from surfrecon.samples.hierarchy import Level
from surfrecon.samples.roughness import NEAR, NEIGHBOURS
from surfrecon.spatial.neighbours import average, nearest
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import dots, spread_rows

_EXACT = 2e-3  # thickness over radius: far below any noise, and above the error of float32
_PROBES = 1000
_AROUND = (64, 6)  # points of a probe, and one in how many they are: so it reaches 11 spacings
_TALLEST = 5.0  # step, in radii of ten points: a taller one is between different things
_OFF_STEP = 0.1  # of a step, by which points may miss it: a camera's steps grow with the depth


def terrace_steps(tree: Tree, levels: list[Level]) -> np.ndarray:
    """For each cluster of the tree's finest level, the height of the steps around it, or 0."""
    if not levels:
        return np.zeros(1)
    level = levels[0]
    exact = level.scales[:, 0] < level.scales[:, 1] + np.log(_EXACT)
    if len(rows := np.flatnonzero(exact)) < NEAR:
        return np.zeros(len(level.masses))
    rows = rows[spread_rows(len(rows), _PROBES)]
    places, normals, radii = level.means[rows], level.normals[rows], np.exp(level.scales[rows, 1])
    steps, sides = _whole_steps(tree, places, normals, radii)
    if len(rows := np.flatnonzero(steps)) < NEAR:
        return np.zeros(len(level.masses))
    found = build_tree(places[rows])
    steps, rows = steps[rows[found.order]], rows[found.order]
    # Terraces can overlap at their edges, but a wall has its far side wherever there is a step.
    behind = np.ones(len(rows), bool)
    for sign, stepped in zip((-1, 1), sides[:, rows], strict=True):
        ways = sign * steps[:, None] * normals[rows]
        behind &= ~stepped | _lies_behind(tree, found.points, ways, radii[rows])
    # In the middle of a wide terrace no probe sees a step, and at an edge one sees several as one.
    pools = nearest(found, found.points, NEIGHBOURS)[0]
    steps = np.quantile(steps[pools], 0.25, axis=1) * (average(average(behind, pools), pools) < 0.5)
    # Between terraces, and on narrow ones, no neighbourhood is flat.
    near = level.pooled(level.pooled(exact)) > 0
    return near * steps[nearest(found, level.means, 1)[0][:, 0]]


def _whole_steps(
    tree: Tree, places: np.ndarray, normals: np.ndarray, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each place on a plane, the step at whose multiples the points around it lie, or 0.

    Also returns (2, places): whether some lie under the plane, and whether some lie over it.
    """
    some = build_tree(tree.points[:: _AROUND[1]])
    rows, reach = nearest(some, places, _AROUND[0])
    heights = dots(some.points[rows] - places[:, None], normals[:, None])
    off = np.abs(heights) > _EXACT * reach[:, None]
    steps = np.where(off, np.abs(heights), np.inf).min(axis=1)
    levels = np.round(heights / steps[:, None])
    whole = (np.abs(heights / steps[:, None] - levels) < _OFF_STEP).all(axis=1)
    # Rows upon rows to one side only are the next face of a box, sampled on a lattice.
    low, high = levels.min(axis=1), levels.max(axis=1)
    whole &= (low * high < 0) | (high - low < 3)
    whole &= (off.sum(axis=1) > NEAR // 2) & (steps < _TALLEST * radii)
    return np.where(whole, steps, 0), np.array([low < 0, high > 0])


def _lies_behind(
    tree: Tree, places: np.ndarray, steps: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Whether there are points straight over each place, at its (3,) step."""
    offsets = tree.points[nearest(tree, places + steps, NEAR)[0]] - (places + steps)[:, None]
    level = np.abs(dots(offsets, steps[:, None])) < _OFF_STEP * dots(steps, steps)[:, None]
    return (level & (dots(offsets, offsets) < (radii[:, None] / 2) ** 2)).any(axis=1)
