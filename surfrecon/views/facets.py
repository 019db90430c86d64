"""Each view as small planes, one for each cell of a grid that holds some of its points."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks, together
from surfrecon.spatial.cells import morton_keys, run_labels
from surfrecon.spatial.clusters import NO_SPREAD, Clusters, label_means, merge_clusters
from surfrecon.spatial.neighbours import average, nearest
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.triples import dot, row
from surfrecon.spatial.vectors import dots, taken
from surfrecon.views.beams import GRAZING

_NEIGHBOURS = 9  # cells that span a facet's plane: its own, and the ring around it
_SPARSE = 0.5  # of the usual count of points in a cell


class Facets(NamedTuple):
    points: np.ndarray  # the mean of each cell
    normals: np.ndarray
    trust: np.ndarray  # in the normal: 1 where it is flat, and 0 in a ball or on a line
    sided: np.ndarray  # whether the normal is known to point to the front
    views: np.ndarray
    side: float  # of the cells

    def select(self, rows: np.ndarray) -> "Facets":
        points, normals, trust, sided, views = (part.take(rows, axis=0) for part in self[:5])
        return Facets(points, normals, trust, sided, views, self.side)

    def moved(self, poses: np.ndarray) -> "Facets":
        """The facets after each view has taken its (4, 4) pose."""
        normals = transformed(self.normals, poses * [1, 1, 1, 0], self.views)
        return self._replace(points=transformed(self.points, poses, self.views), normals=normals)


def transformed(points: np.ndarray, poses: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Each point, moved by the (4, 4) pose of its view."""
    points, moved = np.require(points, None, ["C", "W"]), np.empty(points.shape)
    map_blocks(
        lambda a, b: _transform(points[a:b], poses, views[a:b], moved[a:b]), len(moved), 1 << 16
    )
    return moved


@uncounted
def _transform(points: np.ndarray, poses: np.ndarray, views: np.ndarray, moved: np.ndarray) -> None:
    for i in range(len(points)):
        pose = poses[views[i]]
        for axis in range(3):
            moved[i, axis] = dot(row(pose, axis), row(points, i)) + pose[axis, 3]


def facet_levels(
    points: np.ndarray, fronts: np.ndarray, views: np.ndarray, side: float, levels: int
) -> Iterator[Facets]:
    """Facets in cells of this `side`, then of half of it, while the points are dense enough.

    The points lie around the origin. `fronts` point to their fronts, or are zero where unknown.
    """
    keys = morton_keys(points, np.zeros(3), side / 2 ** (levels - 1))
    order = np.argsort(keys)
    order = order[np.argsort(views[order].astype(np.min_scalar_type(views.max())), kind="stable")]
    keys, views, fronts, points = (taken(part, order) for part in (keys, views, fronts, points))
    singles = Clusters(np.ones(len(order)), points, NO_SPREAD)
    for level in range(levels):
        labels = run_labels(views, keys >> 3 * (levels - 1 - level))
        if level and 2 * labels[-1] > len(labels):
            return
        cells, facing = together(
            partial(merge_clusters, singles, labels),
            partial(label_means, labels, fronts, singles.masses),
        )
        own = views[np.cumsum(cells.masses, dtype=np.intp) - 1].astype(np.int32)
        yield _facets(cells, facing, own, side / 2**level)


def _facets(cells: Clusters, fronts: np.ndarray, views: np.ndarray, side: float) -> Facets:
    # With the views set far apart, one search finds each cell's neighbours in its own view.
    apart = cells.means.copy()
    apart[:, 0] += 4 * np.abs(cells.means).max() * views
    tree = build_tree(apart)
    cells, fronts, views = cells.select(tree.order), taken(fronts, tree.order), views[tree.order]
    rows = nearest(tree, tree.points, _NEIGHBOURS)[0]
    planes = fit_planes(cells.means, rows, np.sqrt(cells.masses), cells.covariances)
    cosines = dots(planes.normals, fronts)
    sides = np.sign(cosines) * (cosines**2 > GRAZING**2 * dots(fronts, fronts))
    normals = planes.normals * np.where(sides < 0, -1, 1)[:, None]
    trust = (1 - planes.roughness.clip(max=1)) ** 2 * np.minimum(2 * planes.breadth, 1) ** 2
    # Flying pixels form flat curtains, which are far sparser than the surface around them.
    trust *= np.minimum(average(cells.masses, rows) / (_SPARSE * np.median(cells.masses)), 1)
    return Facets(cells.means, normals, trust, sides != 0, views, side)
