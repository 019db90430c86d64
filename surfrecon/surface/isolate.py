"""The points of the thing that a scan is of, without its support and whatever else is there."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.samples.table import Table
from surfrecon.sides.support import Scene, Support, find_support, main_part
from surfrecon.spatial.neighbours import nearest
from surfrecon.surface.options import Fitting
from surfrecon.surface.survey import survey_cloud
from surfrecon.views.beams import Beams

_STEEP = 0.7  # the greatest cosine with up, of the normal of a side that runs down to the support


class Isolated(NamedTuple):
    cloud: PointCloud  # to fit: the thing's points, then those that were added at its foot
    fitting: Fitting
    kept: np.ndarray  # a mask of the scan's points
    facts: dict[str, Any]  # the report's "object"

    def corrected(self, facts: dict[str, Any]) -> dict[str, Any]:
        """The report of the fit, in which only the scan's own points count."""
        kept = int(self.kept.sum())
        outliers = min(facts["outliers"], kept)
        facts = {key: value for key, value in facts.items() if key != "one_thing_on_a_plane"}
        return facts | {"points_used": kept - outliers, "outliers": outliers, "object": self.facts}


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
    if fitting.surface != "open" and not fitting.flip:
        thing = _with_foot(thing, table, rows[kept], support)
        fitting = fitting._replace(surface="closed")
    return Isolated(thing, fitting, kept, facts)


def _with_foot(thing: PointCloud, table: Table, rows: np.ndarray, support: Support) -> PointCloud:
    """The thing with its sides carried on through the support. `rows` are its points' samples.

    Its lowest points were left out with the support. A fit would round off what is left, short of
    the support. So the lowest layer is repeated downward, and the mesh is later cut on the plane.
    """
    heights = (thing.points - support.point) @ support.up
    steep = np.abs(table.normals[rows] @ support.up) < _STEEP
    step = max(support.band, 2 * float(np.sqrt(np.median(table.areas[rows]))))
    layer = np.flatnonzero(steep & (heights < support.band + step))
    drops = step * np.arange(1, 5).repeat(len(layer))
    whole = thing.select(np.r_[np.arange(len(thing)), np.tile(layer, 4)])
    drops = np.r_[np.zeros(len(thing)), drops]
    return replace(whole, points=whole.points - drops[:, None] * support.up)
