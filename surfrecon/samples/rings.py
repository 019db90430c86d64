"""Find the closed, flat curves among unordered points, and the order of the points along each.

Among the polygons through dense samples of a closed curve, the shortest follows that curve, even
into a sharp corner such as a blade's trailing edge (Giesen 1999). So a ring is a short tour.
"""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon.spatial.clusters import cluster_within, label_means
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import dots, spread_rows, unit

MOST = 0.8  # of the points must lie on rings, or the scan is not one of sections
_FEWEST, _CORNERS = 12, 400  # the least points of a ring, and the most corners of its polygon
_FLAT = 0.1  # a ring's spread across its plane, over its spread along its longer axis
_LINE = 0.42  # the breadth of a curve's neighbourhoods, or a thin blade's: a sheet's have over 0.5
_THIN = 0.15  # the breadth of four successive corners, once a ring's noise is averaged
# A tour's length over its spanning tree's is 1 on a ring and 2 on an open curve. It lies between
# where the tree cuts across a thin blade.
_CLOSED, _FOLDED = 1.2, 1.7


def find_rings(tree: Tree) -> list[np.ndarray]:
    """The (k, 3) corners of each ring in their order. There are none unless they hold `MOST`."""
    if len(tree.points) < 3 * _FEWEST or not _is_curves(tree):
        return []  # most scans end here, at little cost
    best, least = [], MOST * len(tree.points)
    # Few neighbours keep close rings apart, and many hold an unevenly sampled one together.
    rows = nearest(tree, tree.points, 24)[0]
    for count in (5, 10, 24):
        near = rows[:, :count]
        curves = components(len(rows), np.arange(len(rows)).repeat(count), near.ravel())
        rings, held = _trace_all(tree.points, curves, least)
        if held > least:
            best, least = rings, held
    return best


def _is_curves(tree: Tree) -> bool:
    """Whether most probes lie on a line, among a few neighbours or, in noise, among many."""
    for some in (tree, build_tree(tree.points[::16], sort=False)):
        near = nearest(some, tree.points[spread_rows(len(tree.points), 64)], 32)[0]
        breadths = [fit_planes(some.points, near[:, :count]).breadth for count in (6, 12, 32)]
        if np.median(breadths, axis=1).min() < _LINE:
            return True
    return False


def _trace_all(
    points: np.ndarray, curves: np.ndarray, least: float
) -> tuple[list[np.ndarray], int]:
    """The rings among labelled curves, and how many points they hold, unless that is `least`."""
    sizes, rings = np.bincount(curves), []
    order, starts = np.argsort(curves, kind="stable"), np.cumsum(sizes) - sizes
    held = int(sizes[sizes >= _FEWEST].sum())
    for curve in np.argsort(-sizes, kind="stable"):
        if held <= least or sizes[curve] < _FEWEST:
            break
        if (ring := _trace(points[order[starts[curve] :][: sizes[curve]]])) is None:
            held -= sizes[curve]
        else:
            rings.append(ring)
    return rings, held


def _trace(points: np.ndarray) -> np.ndarray | None:
    """The polygon of a ring, or None if the points form none.

    Its corners are the means of ever larger clusters, as soon as those form a thin line.
    """
    across, _, size = fit_planes(points, np.arange(len(points), dtype=np.int32)[None]).spreads[0]
    if across > _FLAT * size:
        return None
    tree, ones = build_tree(points), np.ones(len(points))
    for level in range(13):
        labels = cluster_within(tree, size * 0.005 * 1.4**level * ones)
        means = build_tree(label_means(labels, tree.points, ones))
        if not _FEWEST <= len(means.points) <= _CORNERS:
            continue
        # A blade that is no thicker than its points' spacing is no line, but its tour is smooth.
        if not level and (ring := _tour(means.points, _FOLDED)) is not None and _is_smooth(ring):
            return ring
        if np.median(fit_planes(means.points, nearest(means, means.points, 4)[0]).breadth) < _THIN:
            return _tour(means.points, _CLOSED)
    return None


def _tour(corners: np.ndarray, most: float) -> np.ndarray | None:
    """The corners in the order of a short tour, if it is at `most` so many spanning trees long."""
    from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree

    lengths = np.linalg.norm(corners[:, None] - corners, axis=2)
    lengths /= lengths.max()
    spanning = minimum_spanning_tree(lengths)
    tour = depth_first_order(spanning, 0, directed=False)[0].astype(np.int32)
    _shorten(tour, lengths)
    edges = lengths[tour, np.roll(tour, 1)]
    # An open curve's tour comes back along it, or else by one long edge.
    closed = edges.sum() < most * spanning.sum() and edges.max() < (_CLOSED - 1) * spanning.sum()
    return corners[tour] if closed else None


def _is_smooth(polygon: np.ndarray) -> bool:
    """Whether it turns by under two full circles in all, which a tour of a flat patch cannot."""
    ways = unit(polygon - np.roll(polygon, 1, axis=0))
    return bool(np.arccos(dots(ways, np.roll(ways, 1, axis=0)).clip(-1, 1)).sum() < 3.7 * np.pi)


@uncounted
def _shorten(tour: np.ndarray, lengths: np.ndarray) -> None:
    """Reverse stretches of a closed tour, and move single stops, while that makes it shorter."""
    count, shortened = len(tour), True
    while shortened:
        shortened = False
        for i in range(count):
            for span in range(2, count - 1):
                a, b, next_b = tour[i], tour[(i + 1) % count], tour[(i + 2) % count]
                c, d = tour[(i + span) % count], tour[(i + span + 1) % count]
                cut = lengths[a, b] + lengths[c, d] - 1e-9
                if lengths[a, c] + lengths[b, d] < cut:
                    for k in range(span // 2):
                        first, last = (i + 1 + k) % count, (i + span - k) % count
                        tour[first], tour[last] = tour[last], tour[first]
                elif lengths[a, next_b] + lengths[c, b] + lengths[b, d] < cut + lengths[b, next_b]:
                    for k in range(i + 1, i + span):
                        tour[k % count] = tour[(k + 1) % count]
                    tour[(i + span) % count] = b
                else:
                    continue
                shortened = True
