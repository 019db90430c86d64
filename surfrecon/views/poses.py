"""Refine the poses of all views at once, by Gauss-Newton on point-to-plane distances.

Facets of different views that lie close together should lie in one surface. Their heights over
each other are minimised in ever finer cells (Chen and Medioni 1992; Bergevin et al. 1996). The
given poses are evidence too: each point is tied to where it was by a weak spring. That holds the
mean pose, and any motion that the overlap does not determine, such as a slide along a floor.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import together
from surfrecon.spatial.clusters import label_means
from surfrecon.spatial.graph import components
from surfrecon.spatial.triples import cross, row
from surfrecon.spatial.vectors import dots
from surfrecon.views.crossing import crossing_views
from surfrecon.views.facets import Facets, facet_levels
from surfrecon.views.pairs import (
    Asking,
    Pairs,
    asking_facets,
    disagreement,
    find_pairs,
    in_tree_order,
    pair_heights,
)

_COARSEST = 1 / 8  # the side of the first cells, in radii of a view: they take up a turn of 5°
_LEVELS = 5
_STRIDE = 6  # pairs, of which one tells how far a round has moved the views
_ROUNDS = 5  # of pairing on each level, at most
_FINER = 6  # times the disagreement: in narrower cells a facet would miss its partners
_OVERLAP = 0.1  # of the facets: views that meet in fewer only touch
_SPRING = 3e-4  # the stiffness of a facet's tie to its given place, over that of its pairs
_DENSE = 100  # views, up to which a dense solve takes less time than importing a sparse one


class Alignment(NamedTuple):
    """Lengths are in the scan's units. A disagreement is NaN if no views overlap."""

    poses: np.ndarray  # (views, 4, 4), from each view as given to its place
    before: float = np.nan  # the standard deviation of the views' heights over each other
    after: float = np.nan
    largest_move: float = 0.0  # of any view's points, as their root mean square
    apart: bool = False  # whether the views pass through each other, beyond what refining mends
    radius: float = 0.0  # of the typical view
    crossing: np.ndarray = np.empty((0, 2), int)  # the pairs of views that cut through each other


def unmoved(count: int) -> np.ndarray:
    """The poses that leave so many views where they are."""
    return np.tile(np.eye(4), (count, 1, 1))


def refine_poses(
    points: np.ndarray, fronts: np.ndarray, views: np.ndarray, count: int, gain: float
) -> Alignment:
    """The poses of `count` views, from some of their points.

    They stay unless they can lower their disagreement by this `gain`, as a share of it: at 1 they
    are only measured. `fronts` point to the side that was seen, or are zero where that is unknown.
    """
    given, ones, move = unmoved(count), np.ones(len(points)), gain < 1
    centre = np.median(points, axis=0)
    offsets = points - label_means(views, points, ones)[views]
    if not (radius := float(np.sqrt(np.median(dots(offsets, offsets))))):
        return Alignment(given)
    faced = np.bincount(views, dots(fronts, fronts), count) > 0
    if not fronts.any():
        # Views of one surface have their middles on one side of it. Those on either side of a wall
        # have not, and must not be drawn together.
        fronts = -offsets
    poses, coarsest = given, None
    for facets in facet_levels((points - centre) / radius, fronts, views, _COARSEST, _LEVELS):
        facets = in_tree_order(facets, poses)
        coarsest = coarsest or facets
        poses = _settled(facets, poses) if move else poses
        pairs = find_pairs(placed := facets.moved(poses))
        after = disagreement(placed, pairs)
        if not _FINER * after < facets.side:
            break
    before = disagreement(facets, given_pairs := find_pairs(facets) if move else pairs)
    assert coarsest is not None
    # Flying pixels hang in curtains along the beams, and those of two views cross.
    coarsest = coarsest.select(np.flatnonzero(coarsest.sided | ~faced[coarsest.views]))
    if not (after < (1 - gain) * before and _FINER * after < _COARSEST):
        overlap = given_pairs.weights.sum() / (facets.trust @ facets.trust + 1e-30)
        apart = bool(_FINER * before > _COARSEST and overlap > _OVERLAP)
        crossing = crossing_views(coarsest)
        return Alignment(given, radius * before, radius * before, 0.0, apart, radius, crossing)
    # The search above finds no partner that is far off, and so sees only part of a large error.
    before = max(before, disagreement(facets, pairs))
    poses = _about_their_mean(facets, pairs, poses)
    steps = facets.moved(poses).points - facets.points
    largest = np.sqrt(label_means(facets.views, dots(steps, steps), np.ones(len(steps))).max())
    crossing = crossing_views(coarsest.moved(poses))
    poses[:, :3, 3] = radius * poses[:, :3, 3] + centre - poses[:, :3, :3] @ centre
    lengths = radius * before, radius * after, radius * float(largest)
    return Alignment(poses, *lengths, False, radius, crossing)


def overlaps(
    points: np.ndarray, views: np.ndarray, count: int, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` views, the share of it that lies on others, and their disagreement."""
    points = (points - np.median(points, axis=0)) / radius
    *_, facets = facet_levels(points, np.zeros_like(points), views, _COARSEST, 3)
    pairs = find_pairs(facets := in_tree_order(facets, unmoved(count)))
    asked, own = asking_facets(facets.views).rows, facets.views[pairs.first]
    found = np.bincount(facets.views[np.unique(pairs.first)], minlength=count)
    heights = np.bincount(own, pairs.weights * np.abs(pair_heights(facets, pairs)[0]), count)
    with np.errstate(invalid="ignore"):
        residuals = radius * np.sqrt(np.pi / 2) * heights / np.bincount(own, pairs.weights, count)
        return found / np.bincount(facets.views[asked], minlength=count), residuals


def _about_their_mean(facets: Facets, pairs: Pairs, poses: np.ndarray) -> np.ndarray:
    """The same poses, after each group that overlaps is given back its mean turn and shift.

    The springs alone would rather tilt two strips together than lift one and lower the other.
    """
    groups = components(len(poses), facets.views[pairs.first], facets.views[pairs.second])
    own, ones = groups[facets.views], np.ones(len(facets.views))
    sizes = np.bincount(facets.views, minlength=len(poses))
    left, _, right = np.linalg.svd(label_means(groups, poses[:, :3, :3], sizes + 1.0))
    back = unmoved(len(left))
    back[:, :3, :3] = (left @ right).mT
    shifts = label_means(own, facets.points - facets.moved(back[groups] @ poses).points, ones)
    back[: len(shifts), :3, 3] = shifts
    return back[groups] @ poses


def _settled(facets: Facets, poses: np.ndarray) -> np.ndarray:
    """The poses at which the facets agree best, found from poses that are near."""
    asking = asking_facets(facets.views)
    for _ in range(_ROUNDS):
        placed = facets.moved(poses)
        pairs, springs = together(
            partial(find_pairs, placed, asking),
            partial(_springs, facets, placed, asking, len(poses)),
        )
        if not len(pairs.first):
            break
        twists = _gauss_newton(placed, pairs, springs)
        poses = twist_poses(twists) @ poses
        own = twists.take(facets.views[some := pairs.first[::_STRIDE]], axis=0)
        moves = np.cross(own[:, :3], placed.points.take(some, axis=0)) + own[:, 3:]
        if dots(moves, moves).max() < (facets.side / 10) ** 2:
            break
    return poses


def twist_poses(twists: np.ndarray) -> np.ndarray:
    """The (k, 4, 4) poses of (k, 6) rotation vectors and shifts."""
    # Rodrigues' formula. Importing SciPy's rotations would take longer than refining most scans.
    angles = np.linalg.norm(twists[:, :3], axis=1)[:, None, None] / np.pi
    turns, poses = np.cross(np.eye(3), twists[:, None, :3]), unmoved(len(twists))
    poses[:, :3, :3] += np.sinc(angles) * turns + np.sinc(angles / 2) ** 2 / 2 * turns @ turns
    poses[:, :3, 3] = twists[:, 3:]
    return poses


def normal_equations(
    points: np.ndarray,
    directions: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    count: int,
) -> np.ndarray:
    """(JᵀJ | Jᵀr) as (count, 6, 7), for each label's twist, which moves points along directions."""
    sums = np.zeros((count, 6, 7))
    _add_rows(points, directions, residuals, weights, labels, sums)
    return sums


def _gauss_newton(placed: Facets, pairs: Pairs, springs: np.ndarray) -> np.ndarray:
    """For each view, the small turn and shift that lower the energy of pairs and springs most."""
    own, count = springs.copy(), len(springs)
    heights, normals = pair_heights(placed, pairs)
    first, second = placed.views.take(pairs.first), placed.views.take(pairs.second)
    # Cauchy's weights, at each view's own scale, or one that lies far off would be ignored.
    scales = label_means(first, np.abs(heights), pairs.weights)[first] + 1e-9
    weights = pairs.weights / (1 + (heights / (2 * scales)) ** 2)
    links, labels = np.unique(first.astype(np.int64) * count + second, return_inverse=True)
    places = placed.points.take(pairs.first, axis=0)
    joints = normal_equations(places, normals, heights, weights, labels, len(links))

    # A pair's height changes with its first view's motion as it does against its second's.
    first, second = np.divmod(links, count)
    np.add.at(own, first, joints)
    np.add.at(own, second, joints * [1, 1, 1, 1, 1, 1, -1])
    rows, columns = np.r_[:count, first, second], np.r_[:count, second, first]
    blocks = np.concatenate([own[..., :6] + 1e-9 * np.eye(6), -joints[..., :6], -joints[..., :6]])
    return -_solve_blocks(blocks, rows, columns, own[..., 6])


def _springs(given: Facets, placed: Facets, asking: Asking, count: int) -> np.ndarray:
    """The `normal_equations` of the springs. A few hundred of each view stand for them all."""
    points, views = (
        placed.points.take(asking.rows, axis=0),
        given.views[asking.rows].astype(np.intp),
    )
    strains, stiffness = points - given.points.take(asking.rows, axis=0), _SPRING / asking.shares
    axes = np.tile(np.eye(3), (len(points), 1))
    return normal_equations(
        points.repeat(3, axis=0), axes, strains.ravel(), stiffness.repeat(3), views.repeat(3), count
    )


def _solve_blocks(
    blocks: np.ndarray, rows: np.ndarray, columns: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """Solve the system that is the sum of (6, 6) `blocks` at these rows and columns."""
    if (count := len(sides)) <= _DENSE:
        system = np.zeros((count, count, 6, 6))
        np.add.at(system, (rows, columns), blocks)
        return np.linalg.solve(system.swapaxes(1, 2).reshape(6 * count, -1), sides.ravel()).reshape(
            -1, 6
        )
    from scipy.sparse import coo_array
    from scipy.sparse.linalg import spsolve

    down, across = np.broadcast_arrays(
        6 * rows[:, None, None] + np.arange(6)[:, None], 6 * columns[:, None, None] + np.arange(6)
    )
    sparse = coo_array((blocks.ravel(), (down.ravel(), across.ravel()))).tocsc()
    return spsolve(sparse, sides.ravel()).reshape(count, 6)


@uncounted
def _add_rows(
    points: np.ndarray,
    directions: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to each label's normal equations (JᵀJ | Jᵀr), for motions of points along directions."""
    for i in range(len(points)):
        direction = row(directions, i)
        slopes = cross(row(points, i), direction) + direction + (residuals[i],)
        for a in range(6):
            for b in range(7):
                sums[labels[i], a, b] += weights[i] * slopes[a] * slopes[b]
