"""Sheets of points that pass through one another, as views do that were never aligned.

Real surfaces meet in a crease, where both end, or in a T, where one does. In an X neither ends.
"""

import numpy as np

from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import Tree
from surfrecon.spatial.vectors import dots, spread_rows

_NEIGHBOURS = 96  # Enough to leave a dozen on each arm of an X, clear of its middle.
_ARM = 3  # The fewest points that make an arm.
_SLACK = 0.57  # radii of a neighbourhood by which a curved sheet leaves its plane, for each radian


def crossed_share(
    tree: Tree, normals: np.ndarray, masses: np.ndarray, count: int = 1000, degrees: float = 15
) -> float:
    """The share of the points that lie beside an X. `normals` may be zero where unknown.

    So many points are probed. Normals within these `degrees` are of one sheet. Sheets within them
    of a right angle are let pass, since the walls and floors of a building do cross, once they are
    thinner than the points can tell.
    """
    probes, angle = spread_rows(len(normals), count), np.radians(degrees)
    rows, reach = nearest(tree, tree.points[probes], _NEIGHBOURS)
    own = abs(dots(normals.take(rows, axis=0), normals[probes, None]))
    is_oblique = (own < np.cos(2 * angle)) & (own > np.sin(angle))
    # Most probes have no other sheet near them.
    some, total = is_oblique.any(axis=1), masses[probes].sum()
    probes, rows, is_oblique = np.arange(len(normals))[probes][some], rows[some], is_oblique[some]
    points, around = tree.points.take(rows, axis=0), normals.take(rows, axis=0)
    slack = _SLACK * angle * reach[some, None]
    # The farthest oblique neighbour is the least disturbed by the seam between the sheets.
    other = np.arange(len(rows)), rows.shape[1] - 1 - is_oblique[:, ::-1].argmax(axis=1)
    planes = (tree.points[probes], normals[probes]), (points[other], around[other])
    heights = [dots(points - origin[:, None], normal[:, None]) for origin, normal in planes]
    is_crossed = np.ones(len(rows), bool)
    for (_, normal), height, beyond in zip(planes, heights, heights[::-1], strict=True):
        on_sheet = (abs(dots(around, normal[:, None])) > np.cos(angle)) & (abs(height) < slack)
        for side in (-1, 1):
            is_crossed &= (on_sheet & (side * beyond > slack)).sum(axis=1) >= _ARM
    return float(masses[probes[is_crossed]].sum() / total)
