"""What the search for poses keeps of a view: a few thousand facets, and the space that it saw.

A sketch lies about its own middle, and its unit is the radius of a typical view.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.cloud.cloud import PointCloud
from surfrecon.spatial.cells import morton_keys
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import GOLDEN, dots, spread_rows
from surfrecon.views.beams import Beams, blank_beams, seen_through
from surfrecon.views.facets import Facets, facet_levels
from surfrecon.views.stands import likely_stands

STEP = 1 / 8  # between the facets that vote
SLACK = 1 / 48  # within which two views agree: those of a cheap depth camera just do
_KEYS = 900
_FEWEST = 20  # facets, of which a shape can be told
_PLANE = 0.1  # of a view: facets of a plane that is so large count half
_HIDDEN = 0.12  # a view that hides more of itself from a stand was merged from several


class Layer(NamedTuple):
    """Facets in the order of their tree."""

    facets: Facets
    tree: Tree


class Sight(NamedTuple):
    """The beams of a view from one stand."""

    beams: Beams
    guessed: bool
    hidden: float  # the share of the view that is hidden from there, if the stand is a guess

    def passes(
        self, points: np.ndarray, normals: np.ndarray, shares: np.ndarray, wary: bool
    ) -> float:
        """The sum of the `shares` of the facets that were seen through.

        A stand that hides part of the view is off, and from there places are in sight that the
        sensor never saw. Other views may hold some of those, which is not held against them.
        A guess may even lie behind the object, whose far side then seems to be seen through. So
        what lies far before the view's own surface counts half, or to be `wary`, not at all.
        """
        passed = shares @ (look(self.beams, points, normals) > 0)
        if self.guessed:
            passed -= shares @ (look(self.beams, points, normals, STEP) > 0) * (1 if wary else 0.5)
        return max(passed - 8 * self.hidden**2, 0.0)


class Sketch(NamedTuple):
    frame: np.ndarray  # (4, 4), from the sketch to the view as given
    coarse: Layer
    fine: Layer
    keys: np.ndarray  # the rows of the coarse facets that vote
    roughness: float  # the median height of the fine facets over their neighbours
    sights: list[Sight]  # from its sensor, or else from each place where that may have stood


def view_radius(points: np.ndarray) -> float:
    """The median distance of points from their middle."""
    offsets = points - np.median(points, axis=0)
    return float(np.sqrt(np.median(dots(offsets, offsets))))


def sketch_shape(points: np.ndarray, radius: float, keys: int = _KEYS) -> Sketch | None:
    """A sketch with no sights. None if the points are too few, or too close, to have a shape."""
    if len(points) < _FEWEST or not radius:
        return None
    frame = np.diag([radius, radius, radius, 1])
    frame[:3, 3] = np.median(points, axis=0)
    points, views = (points - frame[:3, 3]) / radius, np.zeros(len(points), np.int32)
    # A far stray would cost the other cells their precision.
    points = points[np.abs(points).max(axis=1) < 1e4]
    levels = list(facet_levels(points, np.zeros_like(points), views[: len(points)], STEP, 3))
    if len(levels[0].points) < _FEWEST:
        return None
    coarse, fine = _layer(levels[min(1, len(levels) - 1)]), _layer(levels[-1])
    return Sketch(frame, coarse, fine, _keys(coarse.facets, keys), _roughness(fine), [])


def sketch_view(points: np.ndarray, sensor: np.ndarray, radius: float) -> Sketch | None:
    """A sketch with its sights. The `sensor` is NaN unless it is known and stood still."""
    if (sketch := sketch_shape(points, radius)) is None:
        return None
    middle, (facets, tree) = sketch.frame[:3, 3], sketch.coarse
    points = (points - middle) / radius
    if np.isfinite(sensor).all():
        beams = beams_of(points, (sensor - middle) / radius, SLACK)
        return sketch._replace(sights=[Sight(beams, False, 0.0)] if beams else [])
    rows = nearest(tree, points[spread_rows(len(points), 10_000)], 1)[0][:, 0]
    masses, sights = np.bincount(rows, minlength=len(tree.order)), []
    for stand in (-middle / radius, *likely_stands(facets, masses)):
        if (beams := beams_of(points, stand, SLACK)) is None:
            return sketch
        unseen = look(beams, facets.points, facets.normals) == 0
        sights.append(Sight(beams, True, float(np.average(unseen, weights=facets.trust + 1e-9))))
    # Most sensors stand at the origin, and thinning hides that from the density of the points.
    origin, likeliest, behind = sights
    least = min(sight.hidden for sight in sights)
    sights = [
        likeliest,
        *[origin] * (origin.hidden == least),
        *[behind] * (behind.hidden < least + 0.03),
    ]
    return sketch._replace(sights=[sight for sight in sights if sight.hidden < _HIDDEN])


def beams_of(points: np.ndarray, stand: np.ndarray, disagreement: float) -> Beams | None:
    """The range image of one view, unless it has too few points."""
    views, count = np.zeros(len(points), np.int32), np.array([len(points)])
    if (beams := blank_beams(points, views, stand[None], count, disagreement)) is not None:
        beams.record(PointCloud(points))
    return beams


def look(beams: Beams, points: np.ndarray, normals: np.ndarray, error: float = 0) -> np.ndarray:
    """For each facet 1 if the beams passed through it, -1 if they ended on it, and else 0."""
    errors = np.full(len(points), float(error))
    return seen_through(beams, points, normals, errors, np.zeros(len(points)))


def _layer(facets: Facets) -> Layer:
    """Facets whose trust is lowered where they share a plane with much of the view.

    Any floor fits on any other, so a chair that stands on it must have as much say.
    """
    tree = build_tree(facets.points)
    points, normals, trust, *_ = facets = facets.select(tree.order)
    some = spread_rows(len(points), 128)
    heights = points @ normals[some].T - dots(points[some], normals[some])
    coplanar = (np.abs(normals @ normals[some].T) > 0.95) & (np.abs(heights) < STEP)
    trust = trust * _PLANE / (_PLANE + coplanar.mean(axis=1))
    return Layer(facets._replace(trust=trust), tree)


def _roughness(layer: Layer) -> float:
    points, normals = layer.facets[:2]
    own = np.arange(len(points))[spread_rows(len(points), 500)]
    others = nearest(layer.tree, points[own], 9)[0][:, -1]
    # A chord of a smooth curve is at right angles to the mean of the normals at its ends.
    means = normals[own] + np.sign(dots(normals[own], normals[others]))[:, None] * normals[others]
    return float(np.median(np.abs(dots(points[own] - points[others], means / 2))))


def _keys(facets: Facets, most: int) -> np.ndarray:
    """The most trusted facet of each cell. Of too many, the trusted are the likeliest to stay."""
    order = np.argsort(-facets.trust, kind="stable")
    cells = morton_keys(facets.points[order], np.zeros(3), STEP)
    rows = np.sort(order[np.unique(cells, return_index=True)[1]])
    return rows[favourites(facets.trust[rows], most)]


def favourites(trust: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` rows, spread over all, with a chance that grows with their trust."""
    luck = (np.arange(len(trust)) * GOLDEN % 1) / (trust + 0.02)
    return np.sort(np.argsort(luck)[:most])
