"""How far some points are from a sheet, and the limits that all judgements of that share.

The *roughness* of a neighbourhood is its thickness over its width: 0 on a plane, 1 in a ball.
"""

import numpy as np

from surfrecon._support.parallel import rowwise
from surfrecon.spatial.planes import Planes
from surfrecon.spatial.vectors import dots

NEAR = 10  # points in a plane: so few that they stay on one side of a wall two spacings thick
NEIGHBOURS = 20  # that judge a place together, since a few can agree by chance
SMOOTH = 0.2  # the slope, or the roughness, by which points of one smooth sheet may misfit
LINE = 0.35  # the breadth below which points span no plane: 3% of random sheets are so narrow
# The mean roughness of a sheet at most: among points, among their clusters, and on higher levels.
# Points in a volume have 0.66, 0.76 and then 0.8.
FLAT = (0.33, 0.48, 0.55)
ROUND = (0.69, 0.74)  # the least roughness of a volume by chance: on the second level, and above


def sheet_roughness(planes: Planes) -> np.ndarray:
    """The planes' roughness, but 1 for a line, whose noise can happen to lie in one plane."""
    return np.where(planes.breadth < LINE, 1.0, planes.roughness)


def chord_slopes(points: np.ndarray, normals: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How badly normals explain each neighbourhood, in the units of a plane's roughness.

    On a circle, a chord is at right angles to the mean of its ends' normals. So this measure hardly
    feels shape, and true normals vouch for a wire or a crease that no plane fits.
    """

    def measure(rows: np.ndarray) -> np.ndarray:
        own, others = normals.take(rows[:, 0], axis=0), normals.take(rows[:, 1:5].T, axis=0)
        steps = points.take(rows[:, 1:5].T, axis=0) - points.take(rows[:, 0], axis=0)
        rises = np.abs(dots(steps, own + others)).sum(axis=0)
        slopes = rises / (np.sqrt(dots(steps, steps)).sum(axis=0) + 1e-300)
        return np.where(dots(own, others).all(axis=0), slopes, 1.0)

    return rowwise(measure, rows)
