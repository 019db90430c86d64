"""The points of the thing that a scan is of, without its support and whatever else is there."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.samples.envelope import bridging_levels, find_envelope
from surfrecon.samples.table import Table
from surfrecon.sides.support import Scene, Support, find_support, main_part
from surfrecon.spatial.clusters import cluster_within, label_means
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import plane_axes
from surfrecon.surface.options import Fitting
from surfrecon.surface.survey import survey_cloud
from surfrecon.views.beams import Beams

_STEEP = 0.7  # the greatest cosine with up, of the normal of a side that runs down to the support
_FINEST = 150  # clusters along a thing, from which its shell is made
_BRIDGED = 0.9  # of those: the shell closes the gaps around so many, and sheds the lonelier
_COLUMNS = 16  # across a thing, in each of which the air above it is tested
_SWOLLEN = 0.1  # of those columns: a sound solid rises over its points in fewer


class Isolated(NamedTuple):
    cloud: PointCloud  # to fit: the thing's points, then those that were added at its foot
    fitting: Fitting
    kept: np.ndarray  # a mask of the scan's points
    facts: dict[str, Any]  # the report's "object"
    closed: tuple[Table, Support] | None = None  # the thing's samples, if it is fitted as a solid

    def corrected(self, facts: dict[str, Any]) -> dict[str, Any]:
        """The report of the fit, in which only the scan's own points count."""
        kept = int(self.kept.sum())
        outliers = min(facts["outliers"], kept)
        facts = {key: value for key, value in facts.items() if key != "one_thing_on_a_plane"}
        return facts | {"points_used": kept - outliers, "outliers": outliers, "object": self.facts}

    def is_swollen(self, theta: Callable[[np.ndarray], np.ndarray]) -> bool:
        """Whether the solid that was fitted rises over the thing's highest points.

        A scan sees a thing from above, so there is air there. But a seat or a leaf is one sheet of
        points with no inside, and closing it blows a balloon on one of its sides.
        """
        if self.closed is None:
            return False
        points, up = self.closed[0].points, self.closed[1].up
        plan = points @ np.vstack(plane_axes(up[None])).T
        step = np.ptp(plan, axis=0).max() / _COLUMNS
        order = np.argsort(-points @ up)
        tops = order[np.unique((plan[order] // step) @ [1, 1j], return_index=True)[1]]
        return bool(np.mean(theta(points[tops] + step * up) < 0) > _SWOLLEN)

    def as_shell(self) -> "Isolated":
        """The thing as a skin drawn closely around its points, on both sides of each sheet."""
        assert self.closed is not None
        cloud, table = self.cloud, self.closed[0]
        # Even clusters of the points, since the samples leave out limbs that are thinner than the
        # noise.
        tree, ones = build_tree(cloud.points), np.ones(len(cloud))
        radius = max(np.median(table.thickness), np.ptp(table.points, axis=0).max() / _FINEST)
        labels = cluster_within(tree, radius * ones)
        even = build_tree(label_means(labels, tree.points, ones))
        masses = np.bincount(labels, ones)[even.order]
        level = float(np.quantile(bridging_levels(even, masses, even.points), _BRIDGED))
        envelope = find_envelope(even, masses, np.full(len(masses), level), np.arange(len(masses)))
        points, normals, _ = envelope.skin(envelope.heights / 2)
        colors = cloud.colors
        if colors is not None:
            colors = colors[tree.order[nearest(tree, points, 1)[0][:, 0]]]
        skin = PointCloud(points, normals=normals, colors=colors)
        fitting = self.fitting._replace(viewpoint=None, noise=None)
        return self._replace(cloud=skin, fitting=fitting, facts=self.facts | {"shell": level})


def isolated(cloud: PointCloud, fitting: Fitting, beams: Beams | None) -> Isolated:
    """The thing that stands on the scan's support. If there is none, the scan's main part."""
    table = survey_cloud(cloud, fitting, beams)
    report("Finding the object", 0, 0)
    # A point that the survey took for an outlier goes with its nearest sample. The fit of the
    # thing alone will judge it again.
    rows, scene = nearest(table.tree, cloud.points, 1)[0][:, 0], Scene.of(table)
    if (support := find_support(scene)) is None:
        kept = main_part(scene)[rows]
        facts: dict[str, Any] = {"support": None, "on_support": 0, "elsewhere": int(np.sum(~kept))}
        return Isolated(cloud.select(kept), fitting, kept, facts)
    kept = support.thing[rows] & ((cloud.points - support.point) @ support.up > 0)
    on_support = int(np.sum(support.on_it[rows]))
    plane = {"point": support.point.tolist(), "up": support.up.tolist()}
    facts = {"support": plane, "on_support": on_support}
    facts["elsewhere"] = int(np.sum(~kept)) - on_support
    thing = cloud.select(kept)
    if fitting.surface == "open" or fitting.flip:
        return Isolated(thing, fitting, kept, facts)
    own = table.take(np.flatnonzero(support.thing))
    thing = _with_foot(thing, table.normals[rows[kept]], 2 * np.median(own.areas) ** 0.5, support)
    return Isolated(thing, fitting._replace(surface="closed"), kept, facts, (own, support))


def _with_foot(thing: PointCloud, normals: np.ndarray, gap: float, support: Support) -> PointCloud:
    """The thing with its sides carried on through the support. No `gap` of points is wider.

    Its lowest points were left out with the support. A fit would round off what is left, short of
    the support. So the lowest layer is repeated downward, and the mesh is later cut on the plane.
    """
    heights = (thing.points - support.point) @ support.up
    steep = np.abs(normals @ support.up) < _STEEP
    step = max(support.band, gap)
    layer = np.flatnonzero(steep & (heights < support.band + step))
    drops = step * np.arange(1, 5).repeat(len(layer))
    whole = thing.select(np.r_[np.arange(len(thing)), np.tile(layer, 4)])
    drops = np.r_[np.zeros(len(thing)), drops]
    return replace(whole, points=whole.points - drops[:, None] * support.up)
