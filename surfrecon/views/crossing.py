"""Which views pass through each other, as those do that were never put in one frame.

Real surfaces meet in a crease, where both end, or in a T, where one does. Two views cross where
each goes on, flat, on both sides of the other.
"""

import numpy as np

from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, spread_rows, unit
from surfrecon.views.facets import Facets

_PROBES = 4000
_FLAT = 0.4  # the least trust in a facet that may cross
_OBLIQUE = np.cos(np.radians(25))
_ARM = 1.5  # cells from the line in which two sheets meet, at which both must go on
_PLAINLY = (0.005, 5)  # of the smaller view's probes, and their least number


def crossing_views(facets: Facets) -> np.ndarray:
    """The (k, 2) numbers of the views that cross, the lower first."""
    facets = facets.select(np.flatnonzero(facets.trust > _FLAT))
    points, normals, _, _, views, side = facets
    if not len(points):
        return np.empty((0, 2), int)
    tree = build_tree(points)
    probes = tree.order[spread_rows(len(points), _PROBES)]
    around = tree.order[nearest(tree, points[probes], 6)[0]]
    first, second = np.repeat(probes, around.shape[1]), around.ravel()
    steps, cosines = points[second] - points[first], dots(normals[first], normals[second])
    meet = (views[first] != views[second]) & (np.abs(cosines) < _OBLIQUE)
    meet = np.flatnonzero(meet & (dots(steps, steps) < side**2))
    if len(meet) >= _PLAINLY[1]:
        meet = meet[_go_on(facets, first[meet], second[meet])]
    probed, others = np.unique(np.c_[first[meet], views[second[meet]]], axis=0).T
    pairs, counts = np.unique(np.sort(np.c_[views[probed], others]), axis=0, return_counts=True)
    sizes = np.bincount(views[probes], minlength=views.max() + 1)[pairs].min(axis=1)
    return pairs[counts >= np.maximum(_PLAINLY[0] * sizes, _PLAINLY[1])]


def _go_on(facets: Facets, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether the view of each facet has more of its plane on both sides of the other facet's."""
    points, normals, _, _, views, side = facets
    # With the views set far apart, one search finds a facet of a given view.
    apart = points + np.outer(4 * (np.abs(points).max() + 1) * views, [1, 0, 0])
    tree, crosses = build_tree(apart), np.ones(len(first), bool)
    for own, other in ((first, second), (second, first)):
        normal, wall = normals[own], normals[other]
        across = unit(wall - dots(wall, normal)[:, None] * normal)
        to_wall = dots(points[other] - points[own], wall) / dots(across, wall)
        for arm in (-_ARM * side, _ARM * side):
            places = apart[own] + (to_wall + arm)[:, None] * across
            rows, gaps = nearest(tree, places, 1)
            found = tree.order[rows[:, 0]]
            crosses &= (gaps < 0.75 * side) & (np.abs(dots(normals[found], normal)) > _OBLIQUE)
    return crosses
