"""Flaps and loose layers on a solid: surface that has the same side of the solid on both of its own.

The edge of a misplaced view lies like that, and so do streaks side by side. The winding number is
about ½ on a solid's skin, but 0 on a flap outside it and 1 on a layer within.
"""

import numpy as np

from surfrecon.cloud.samples import Samples
from surfrecon.spatial.boxes import holds
from surfrecon.spatial.neighbours import Neighbourhoods
from surfrecon.spatial.winding import build_dipoles, winding_numbers

_OFF = 0.33  # from the skin's winding number: more than at the rim of a hole, where it is ¼


def find_flaps(samples: Samples, hoods: Neighbourhoods, thin: bool, scan: Samples) -> np.ndarray:
    """A mask of the flaps among a block's samples. `scan` stands for the whole scan.

    If walls may be too `thin` for the winding number, only what faces into the solid is a flap.
    """
    points, judged = samples.tree.points, samples.solid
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
    rows = np.unique(hoods.rows[probes[np.abs(probed - skin) > 0.7 * _OFF]])
    rows = rows[judged[rows]]
    excess = windings(points[rows]) - skin
    rows, inner = rows[np.abs(excess) > _OFF], excess[np.abs(excess) > _OFF] > 0
    # The walls of a narrow crevice are nearly as deep in the solid, but it lies behind them.
    steps = 1.5 * np.sqrt(samples.areas[rows, None]) * samples.normals[rows]
    flaps[rows] = ~(inner | thin) | (
        windings(points[rows] + steps) > windings(points[rows] - steps)
    )
    return flaps
