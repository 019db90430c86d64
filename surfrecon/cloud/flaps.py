"""Flaps and loose layers on a solid: surface with the outside, or the inside, on both sides.

The edge of a misplaced view lies like that, and so do streaks side by side. The winding number is
about ½ on a solid's skin, but 0 on a flap outside it and 1 on a layer within.
"""

import numpy as np

from surfrecon.cloud.samples import Samples
from surfrecon.spatial.boxes import holds
from surfrecon.spatial.neighbours import Neighbourhoods
from surfrecon.spatial.winding import build_dipoles, winding_numbers

# How far from the skin's winding number a sample is suspect, and a flap whichever way it faces.
# That is more than at the rim of a hole, where the winding number is ¼.
_OFF = (0.2, 0.33)


def find_flaps(samples: Samples, hoods: Neighbourhoods, thin: bool, scan: Samples) -> np.ndarray:
    """A mask of the flaps among a block's samples. `scan` stands for the whole scan.

    If walls may be too `thin` for the winding number, only what faces into the solid is a flap.
    """
    points, judged = samples.tree.points, samples.solid
    if 0.8 < judged.mean() < 1:  # a small sheet that hugs a solid is judged with it
        judged = hoods.average(hoods.average(judged)) > 0
    flaps = np.zeros(len(judged), bool)
    if not (probes := np.flatnonzero(judged)[::8]).size:
        return flaps
    beyond = ~holds(
        samples.tree.boxes[1].reshape(2, 3), scan.tree.points, 0.1 * np.sqrt(scan.areas)
    )
    parts = [(samples, samples.solid)] + [(scan, scan.solid & beyond)] * bool(beyond.any())
    dipoles = [
        build_dipoles(part.tree, part.normals * used[:, None], part.areas) for part, used in parts
    ]

    def windings(places: np.ndarray) -> np.ndarray:
        return np.sum([winding_numbers(part, places) for part in dipoles], axis=0)

    probed = windings(points[probes])
    skin = np.median(probed)
    suspects = np.zeros(len(judged))
    suspects[hoods.rows[probes[np.abs(probed - skin) > _OFF[0]]]] = 1
    rows = np.flatnonzero(judged & (hoods.average(suspects) > 0))
    excess = windings(points[rows]) - skin
    rows, excess = rows[np.abs(excess) > _OFF[0]], excess[np.abs(excess) > _OFF[0]]
    # The walls of a narrow crevice or a thin limb are as far off, but have the solid behind them.
    steps = 1.5 * np.sqrt(samples.areas[rows, None]) * samples.normals[rows]
    backward = windings(points[rows] + steps) > windings(points[rows] - steps)
    flaps[rows] = backward | (excess < -_OFF[1]) & (not thin)
    return flaps
