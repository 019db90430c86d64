"""How far off a volume may be, from what the ground at some places says of it.

Three things count. Noise averages out from point to point. The ground between the points is judged
by withholding: without its nearest points, a place lies in a gap that is twice as wide,
and its height changes by about the error that it had. And where a wall was scanned, the plan has
many heights at one place, and nothing says which is meant.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.terrain.given_contours import on_contours
from surfrecon.terrain.kriging import Kriging
from surfrecon.terrain.quality import STEEP

GAP = 1.5  # in spacings: random points leave one place in a thousand further from them all
_STACK = 4  # nearest points, among which a wall shows three levels or more, and a step only two


class Doubts(NamedTuple):
    """What a unit of area adds to the error of a volume, at each of some places."""

    variances: np.ndarray  # of errors that are independent from place to place
    gaps: np.ndarray  # signed errors, which all the gaps may share
    contours: np.ndarray  # the size of the errors between contours
    walls: np.ndarray  # errors of unknown sign, which all the walls may share


def doubts(model: Kriging, places: np.ndarray, heights: np.ndarray) -> Doubts:
    """The doubts about the `heights` at (n, 2) places."""
    ground = model.ground
    numbers, distances = ground.search(places, 1, min(_STACK, ground.count - 1))
    near, levels, _ = ground.take(numbers)
    nearest, spacings = distances[:, 0], ground.spacings(places)
    withheld = model.left_out(places, 2 * nearest)
    changes = heights - withheld.heights
    # An error is shared over a point's own part of the plan, or over the disc that has no point.
    own, free = spacings**2, np.pi * nearest**2
    variances = withheld.noises**2 * own + changes**2 * np.maximum(own, free)
    contoured = model.interval > 0 and on_contours(ground, near[:, 0], levels[:, 0])
    in_gap = contoured | (nearest > GAP * ground.spacings(near[:, 0]))
    tall = np.maximum(STEEP * distances[:, -1:] / model.steepness, model.roughness)
    on_wall = (np.diff(np.sort(levels), axis=1) > tall).sum(axis=1) >= 2
    between = np.zeros(len(places))
    if model.interval:
        # The slope may break at a line, as at the toe of a pile, which no withholding shows.
        between = np.maximum(np.abs(changes), np.abs(heights - model.taut(places))) * contoured
    return Doubts(variances, changes * in_gap, between, levels.std(axis=1) * on_wall)
