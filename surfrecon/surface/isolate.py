"""The points of the thing that a scan is of, without its support and whatever else is there."""

from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.sides.support import Scene, find_support, is_over_the_thing, main_part
from surfrecon.spatial.neighbours import nearest
from surfrecon.surface.evidence import Base
from surfrecon.surface.options import Fitting
from surfrecon.surface.survey import survey_cloud
from surfrecon.views.beams import Beams

_LEVEL = 0.7  # the least cosine with up, of the normal of a sample that shows bare support


class Isolated(NamedTuple):
    cloud: PointCloud  # the thing's points
    fitting: Fitting
    kept: np.ndarray  # a mask of the scan's points
    facts: dict[str, Any]  # the report's "object"

    def corrected(self, facts: dict[str, Any]) -> dict[str, Any]:
        """The report of the thing's fit, as that of the scan."""
        facts = {key: value for key, value in facts.items() if key != "one_thing_on_a_plane"}
        return facts | {"object": self.facts}


def isolated(cloud: PointCloud, fitting: Fitting, beams: Beams | None) -> Isolated:
    """The thing that stands on the scan's support. If there is none, the scan's main part."""
    table = survey_cloud(cloud, fitting, beams)
    report("Finding the object", 0, 0)
    # A point that the survey took for an outlier goes with its nearest sample. The fit of the
    # thing alone will judge it again.
    rows, gaps = nearest(table.tree, cloud.points, 1)
    rows, scene = rows[:, 0], Scene.of(table)
    if (support := find_support(scene)) is None:
        kept = main_part(scene)[rows]
        facts: dict[str, Any] = {"support": None, "on_support": 0, "elsewhere": int(np.sum(~kept))}
        return Isolated(cloud.select(kept), fitting, kept, facts)
    # A leg that left few points has no samples, and the nearest may be the support's.
    kept, lone = support.thing[rows], np.flatnonzero(gaps > support.band + table.areas[rows] ** 0.5)
    kept[lone] |= is_over_the_thing(cloud.points[lone], scene, support)
    kept &= (cloud.points - support.point) @ support.up > support.band
    on_support = int(np.sum((support.on_it | support.thing)[rows] & ~kept))
    plane = {"point": support.point.tolist(), "up": support.up.tolist()}
    facts = {"support": plane, "on_support": on_support}
    facts["elsewhere"] = int(np.sum(~kept)) - on_support
    thing = cloud.select(kept)
    if fitting.surface == "open" or fitting.flip:
        return Isolated(thing, fitting, kept, facts)
    level = support.on_it & (np.abs(table.normals @ support.up) > _LEVEL)
    base = Base(support.point, support.up, support.band, table.points[level])
    return Isolated(thing, fitting._replace(surface="closed", base=base), kept, facts)
