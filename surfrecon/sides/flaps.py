"""What the winding number shows to be wrong on a solid: flaps, and limbs that are inside out.

It is about ½ on a solid's skin. On a flap, which has the outside on both sides, it is 0, and on a
loose layer within it is 1. The edge of a misplaced view lies like that, and so do streaks side by
side. On a limb whose normals were turned at a narrow joint, it is -½.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from surfrecon.samples.samples import Samples
from surfrecon.samples.table import Table
from surfrecon.sides.ballot import CLEAR
from surfrecon.sides.votes import Votes, cast_votes, merge_nodes
from surfrecon.spatial.boxes import holds
from surfrecon.spatial.graph import linked_components
from surfrecon.spatial.neighbours import Neighbourhoods, average
from surfrecon.spatial.vectors import dots
from surfrecon.spatial.winding import build_dipoles, winding_numbers

_SUSPECT = 0.2  # how far from the skin's a winding number may be by chance
OUTSIDE = 0.33  # how far below it a sample is off the solid: the rim of a hole is only ¼ below
_LIMB = 0.1  # the least `_convexity` of a limb or a thin wall, over the reach of its neighbours


class Skin(NamedTuple):
    """The winding number on a block's solid samples."""

    windings: Callable[[np.ndarray], np.ndarray]  # at any places
    usual: np.ndarray  # the lowest and the highest that a sound skin has in this scan
    suspects: np.ndarray  # the rows where it may be neither
    excess: np.ndarray  # for each sample, how far it is beyond the usual


def measure_skin(samples: Samples, hoods: Neighbourhoods, trust: np.ndarray, scan: Samples) -> Skin:
    """Some of the samples must be solid. `scan` stands for the whole scan."""
    points, judged = samples.tree.points, samples.solid
    if 0.8 < judged.mean() < 1:  # a small sheet that hugs a solid is judged with it
        judged = hoods.average(hoods.average(judged)) > 0
    excess, near = np.zeros((2, len(judged)))
    probes, windings = np.flatnonzero(judged)[::8], _winding_function(samples, scan)
    probed = windings(points[probes])
    # Thin walls lower it, and overlapping views raise it, in most of a scan but not in all of it.
    usual = np.sort([np.median(probed), 0.5])
    near[hoods.rows[probes[np.abs(_beyond(probed, usual)) > _SUSPECT]]] = 1
    # A small stub can fall between the probes, but its foot is rough.
    suspects = np.flatnonzero(judged & ((hoods.average(near) > 0) | (trust < 0.6)))
    excess[suspects] = _beyond(windings(points[suspects]), usual)
    return Skin(windings, usual, suspects, excess)


def find_inside_out(samples: Samples, table: Table, skin: Skin) -> np.ndarray:
    """A mask of the samples that face into their solid.

    The winding number shows that plainly only where a limb was seen from all sides. So the suspects
    vote again, with it as their hint, and the rest of the limb turns with those places.
    """
    hoods, rows = table.hoods, skin.suspects
    turned = hoods.average(skin.excess) < -2 * OUTSIDE
    if not (plain := turned[rows]).any():
        return turned
    # Thin walls have weak votes and low winding numbers too, so nothing turns without plain proof.
    doubted = np.zeros(len(turned), bool)
    doubted[rows] = plain | _outvoted(samples, table, skin)
    regions = linked_components(hoods.rows, doubted[:, None] & doubted[hoods.rows])[rows]
    turned[rows] = np.isin(regions, regions[plain])
    return turned


def find_flaps(
    samples: Samples,
    hoods: Neighbourhoods,
    skin: Skin,
    thickness: np.ndarray,
    exact: bool,
    scan: Samples,
) -> np.ndarray:
    """A mask of the flaps and loose layers.

    `exact` normals can show a wall that is too thin for the winding number. Then only what faces
    into the solid is a flap.
    """
    points, flaps = samples.tree.points, np.zeros(len(samples.areas), bool)
    # The winding number says little on a limb of few samples, if that is wider than the noise.
    least = np.maximum(thickness, _LIMB * hoods.reach)[skin.suspects]
    rows = skin.suspects[_convexity(samples, hoods, skin.suspects) < least]
    windings, excess = skin.windings, skin.excess[rows]
    for again in range(3):
        if again:  # A wide layer bears its own middle out, until its edge is gone.
            rows = rows[~flaps[rows] & (flaps[hoods.rows[rows]].any(axis=1))]
            windings = _winding_function(samples._replace(solid=samples.solid & ~flaps), scan)
            excess = _beyond(windings(points[rows]), skin.usual)
        off, excess = rows[np.abs(excess) > _SUSPECT], excess[np.abs(excess) > _SUSPECT]
        # A crevice or a thin limb is as far off, but has the solid behind it.
        steps = 1.5 * np.sqrt(samples.areas[off, None]) * samples.normals[off]
        found = windings(points[off] + steps) > windings(points[off] - steps)
        found |= (excess < -OUTSIDE) & (not exact) | ~samples.solid[off]
        if not found.any():
            break
        flaps[off[found]] = True
    return flaps


def _outvoted(samples: Samples, table: Table, skin: Skin) -> np.ndarray:
    """Which of the suspects their neighbours and the winding number would turn."""
    hoods, rows, world = table.hoods, skin.suspects, len(skin.suspects)
    nodes = np.full(len(skin.excess), world, np.int32)  # all sound samples are one node
    nodes[rows] = np.arange(world)
    first = nodes[rows].repeat(hoods.rows.shape[1] + 1)
    second = np.column_stack([nodes[hoods.rows[rows]], np.full(world, world, np.int32)]).ravel()
    noise, hints = np.sqrt(table.variances), CLEAR * (skin.usual[0] + skin.excess[rows])
    votes = cast_votes(table.points, samples.normals, hoods.rows, table.trust, noise, rows)
    votes = np.column_stack([votes, hints.astype(np.float32)]).ravel()
    signs = merge_nodes(world + 1, Votes(first, second, votes))[1]
    return signs[:world] != signs[world]


def _winding_function(samples: Samples, scan: Samples) -> Callable[[np.ndarray], np.ndarray]:
    """The winding number of a block's solid samples, and of the scan's that lie beyond them."""
    box = samples.tree.boxes[1].reshape(2, 3)
    beyond = scan.solid & ~holds(box, scan.tree.points, 0.1 * np.sqrt(scan.areas))
    parts = [(samples, samples.solid)] + [(scan, beyond)] * bool(beyond.any())
    dipoles = [build_dipoles(p.tree, p.normals * used[:, None], p.areas) for p, used in parts]
    return lambda places: np.sum([winding_numbers(part, places) for part in dipoles], axis=0)


def _beyond(windings: np.ndarray, usual: np.ndarray) -> np.ndarray:
    return windings - windings.clip(*usual)


def _convexity(samples: Samples, hoods: Neighbourhoods, rows: np.ndarray) -> np.ndarray:
    """How far the neighbours of each face out from their centre: a limb's radius, 0 on a plane."""
    points, normals = samples.tree.points - samples.tree.points[0], samples.normals
    means = average(np.column_stack([points, normals, dots(points, normals)]), hoods.rows[rows])
    return means[:, 6] - dots(means[:, :3], means[:, 3:6])
