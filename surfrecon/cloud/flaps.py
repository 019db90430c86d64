"""Flaps and loose layers on a solid: surface with the outside, or the inside, on both sides.

The edge of a misplaced view lies like that, and so do streaks side by side. The winding number is
about ½ on a solid's skin, but 0 on a flap outside it and 1 on a layer within.
"""

from collections.abc import Callable

import numpy as np

from surfrecon.cloud.samples import Samples, sorted_samples
from surfrecon.spatial.boxes import holds
from surfrecon.spatial.neighbours import Neighbourhoods, average
from surfrecon.spatial.vectors import dots, follow, inverse, renumbered
from surfrecon.spatial.winding import build_dipoles, winding_numbers

# How far from the skin's winding number a sample is suspect, and a flap whichever way it faces.
# That is more than at the rim of a hole, where the winding number is ¼.
_OFF = (0.2, 0.33)
_ONE_SIDED = 0.8  # the length of the mean of normals that spread over a third of a turn


def find_flaps(
    samples: Samples, hoods: Neighbourhoods, trust: np.ndarray, thin: bool, scan: Samples
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the flaps among a block's samples, and of all that stand out of the solid.

    `scan` stands for the whole scan. If walls may be too `thin` for the winding number, only what
    faces into the solid is a flap.
    """
    points, judged = samples.tree.points, samples.solid
    if 0.8 < judged.mean() < 1:  # a small sheet that hugs a solid is judged with it
        judged = hoods.average(hoods.average(judged)) > 0
    flaps, outside = np.zeros((2, len(judged)), bool)
    if not (probes := np.flatnonzero(judged)[::8]).size:
        return flaps, outside
    windings = _winding_function(samples, scan)
    probed = windings(points[probes])
    # Thin walls lower it, and overlapping views raise it, in most of a scan but not in all of it.
    (low, high), suspects = np.sort([np.median(probed), 0.5]), np.zeros(len(judged))
    suspects[hoods.rows[probes[np.abs(probed - probed.clip(low, high)) > _OFF[0]]]] = 1
    # A small stub can fall between the probes, but its foot is rough.
    rows = np.flatnonzero(judged & ((hoods.average(suspects) > 0) | (trust < 0.6)))
    rows = rows[~_on_limbs(samples, hoods, rows)]
    for _ in range(3):
        excess = windings(points[rows])
        excess -= excess.clip(low, high)
        outside[rows[excess < -_OFF[1]]] = True
        off = np.abs(excess) > _OFF[0]
        places, excess = points[rows[off]], excess[off]
        # A crevice or a thin limb is as far off, but has the solid behind it.
        steps = 1.5 * np.sqrt(samples.areas[rows[off], None]) * samples.normals[rows[off]]
        found = (windings(places + steps) > windings(places - steps)) | (excess < -_OFF[1]) & (
            not thin
        )
        found |= ~samples.solid[rows[off]]
        if not found.any():
            break
        # A wide layer bears its own middle out, until its edge is gone.
        flaps[rows[off][found]] = True
        rows = rows[~flaps[rows] & (flaps[hoods.rows[rows]].any(axis=1))]
        windings = _winding_function(samples._replace(solid=samples.solid & ~flaps), scan)
    return flaps, hoods.average(outside) > 0.4


def _on_limbs(samples: Samples, hoods: Neighbourhoods, rows: np.ndarray) -> np.ndarray:
    """Whether the neighbours of each face away from each other, as around a limb or a thin wall.

    The winding number of so few samples says little.
    """
    points, normals = samples.tree.points - samples.tree.points[0], samples.normals
    columns = average(np.column_stack([points, normals, dots(points, normals)]), hoods.rows[rows])
    centres, means = columns[:, :3], columns[:, 3:6]
    spread = columns[:, 6] - dots(centres, means)
    return (dots(means, means) < _ONE_SIDED**2) & (spread > 0)


def with_two_sides(
    samples: Samples, kept: np.ndarray, depths: np.ndarray
) -> tuple[Samples, np.ndarray]:
    """The `kept` samples, where each with a depth becomes two that lie so far to either side.

    Noise merges the sides of a wall that is not much thicker. With one side, it would be the front
    of a balloon. Also returns each old sample's new row, or -1.
    """
    fronts, backs = np.flatnonzero(kept), np.flatnonzero(kept & (depths > 0))
    if kept.all() and not backs.size:
        return samples, fronts
    rows, signs = np.append(fronts, backs), np.repeat([1.0, -1.0], [len(fronts), len(backs)])
    normals = signs[:, None] * samples.normals[rows]
    points = samples.tree.points[rows] + depths[rows, None] * normals
    samples = sorted_samples(points, normals, *(f if f is None else f[rows] for f in samples[2:]))
    return samples, follow(renumbered(kept), inverse(samples.tree.order))


def _winding_function(samples: Samples, scan: Samples) -> Callable[[np.ndarray], np.ndarray]:
    """The winding number of a block's solid samples, and of the scan's that lie beyond them."""
    box = samples.tree.boxes[1].reshape(2, 3)
    beyond = scan.solid & ~holds(box, scan.tree.points, 0.1 * np.sqrt(scan.areas))
    parts = [(samples, samples.solid)] + [(scan, beyond)] * bool(beyond.any())
    dipoles = [build_dipoles(p.tree, p.normals * used[:, None], p.areas) for p, used in parts]
    return lambda places: np.sum([winding_numbers(part, places) for part in dipoles], axis=0)
