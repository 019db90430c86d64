"""Surface that was scanned thinly: the inside of a mug, or a bore that was seen at a slant.

Beside a dense sheet its samples look like strays. Seen without that sheet, they lie on a surface of
their own, about as closely as the rest of the scan does.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.samples.normals import choose_normals
from surfrecon.samples.quadrics import near_quadrics
from surfrecon.samples.roughness import LINE, NEAR, NEIGHBOURS
from surfrecon.samples.table import Table, thick_sheets, with_neighbours
from surfrecon.spatial.neighbours import average, nearest
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.vectors import plane_axes

_SPARSER = 1.5  # reach over the densest neighbour's, from which a sample is a peer of the strays
_CLOSEST = 7  # peers, which lie in a row if the sample is on a scan line
_WIDE = 10 * NEAR  # samples: fewer are a small feature, which the patches around it take in whole
# The misfit of a quadric, over its reach: what shape alone can leave, and the least of a volume.
_SHAPE, _CHANCE = 0.03, 0.085


class Thinly(NamedTuple):
    parts: np.ndarray  # for each sample, how many it should become; 0 if it is not of this kind
    normals: np.ndarray  # of the sheet that those parts lie in


def find_thinly_scanned(
    table: Table, strays: np.ndarray, sparseness: np.ndarray, false: int
) -> Thinly:
    """Which of the `strays` lie on a surface all the same. So many more samples are `false`."""
    found = Thinly(np.zeros(len(strays), int), table.normals)
    if not strays.any():
        return found
    is_peer = strays | (sparseness > _SPARSER)
    if len(peers := np.flatnonzero(is_peer)) < 2 * NEIGHBOURS:
        return found
    alone = table._replace(places=peers[:0]).take(peers)
    peers = peers[alone.tree.order]
    # Only a dense sheet near by can make a sound one look like strays.
    outvoted = average(~is_peer, table.neighbours[peers]) * NEAR > 1
    if not (sound := _on_quadrics(alone, strays[peers], outvoted, false)).any():
        return found
    found.parts[peers] = sound
    if np.count_nonzero(sound) < _WIDE:
        return found
    # A wide one would still be outvoted in every neighbourhood and patch, so its samples are split.
    alone = with_neighbours(alone)
    ratios = ~thick_sheets(table)[peers] * alone.areas / table.areas[peers]
    found.parts[peers] = sound * (2 * ratios).clip(1, NEIGHBOURS)
    normals, known, _ = choose_normals(table)
    normals = normals.copy()
    normals[peers] = np.where(known[peers, None], normals[peers], alone.normals)
    return found._replace(normals=normals)


def _on_quadrics(peers: Table, strays: np.ndarray, outvoted: np.ndarray, false: int) -> np.ndarray:
    """A mask of the `strays` around which most peers are `outvoted`, and fit their quadrics."""
    rows, reach = nearest(peers.tree, peers.points, NEIGHBOURS)
    suspects = strays & (average(outvoted, rows) > 0.5)
    if not suspects.any():
        return suspects
    # Any two or three lines lie on a quadric.
    asked = np.flatnonzero(np.bincount(rows.compress(suspects, axis=0).ravel()))
    fitting = np.zeros(len(rows), bool)
    fitting[asked] = fit_planes(peers.points, rows[asked, :_CLOSEST]).breadth >= LINE

    def within(most: float) -> np.ndarray:
        """Each call must ask for a closer fit than the last."""
        asked = np.flatnonzero(fitting)
        fitting[asked] = near_quadrics(peers.points, rows[asked], most * reach[asked])
        return suspects & (average(fitting, rows) > 0.5)

    # Among many false points some fit by chance. So the fewer of them fit, the better they must.
    share = within(_CHANCE).sum() / (strays.sum() + false)
    return within(np.interp(share, (0.25, 0.75), (_SHAPE, _CHANCE)))


def spread_out(table: Table, parts: np.ndarray, normals: np.ndarray) -> Table:
    """The table with each sample in so many `parts`, in a sunflower's pattern. At 0 it goes."""
    rows = np.arange(len(parts)).repeat(parts)
    if parts.max() < 2:
        return table.take(rows)
    points, turns = table.points[rows], np.arange(len(rows)) - (np.cumsum(parts) - parts)[rows]
    moved = np.flatnonzero(turns)
    own, angles = rows[moved], np.pi * (3 - np.sqrt(5)) * turns[moved, None]
    # Each part takes half of the sample's area.
    radii = np.sqrt(table.areas[own] / (2 * np.pi) * (turns[moved] + 0.5))
    along, across = plane_axes(normals[own])
    points[moved] += radii[:, None] * (np.cos(angles) * along + np.sin(angles) * across)
    return table._replace(masses=table.masses / parts.clip(1)).take(rows, points)
