"""From a raw cloud to oriented points without outliers, and what was learnt on the way."""

from typing import Any, Literal, NamedTuple

import numpy as np

from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.clutter import fills_volume, find_clutter
from surfrecon.cloud.distinct import FEWEST_POINTS, Survey, survey_distinct
from surfrecon.cloud.enclosure import find_enclosure, find_stray_layers
from surfrecon.cloud.normals import CALM, Normals, find_normals
from surfrecon.cloud.outliers import find_outliers
from surfrecon.errors import InputError
from surfrecon.spatial.neighbours import Neighbourhoods
from surfrecon.spatial.vectors import dots

Kind = Literal["auto", "closed", "open"]
_FLAT = 0.2  # roughness up to which a plane is as good as a fit


class Clean(NamedTuple):
    """Arrays are in the order of `hoods.tree`."""

    hoods: Neighbourhoods
    normals: np.ndarray
    colors: np.ndarray | None
    noise: np.ndarray  # (n,) standard deviation along the normal
    exact_normals: bool  # whether they are worth more than planes through the points
    doubtful: np.ndarray  # (n,) whether a point's plane or place may be wrong
    closed: bool
    places: np.ndarray  # for each point of the input, its row here, or -1 for an outlier
    report: dict[str, Any]


def clean(
    cloud: PointCloud,
    *,
    surface: Kind = "auto",
    noise: float | None = None,
    keep_outliers: bool = False,
    viewpoint: np.ndarray | None = None,
    flip: bool = False,
    share: float = 1.0,
) -> Clean:
    """Merge copies, drop outliers, then estimate the noise and the outward normals.

    `share` is the part of its scan that the cloud holds.
    """
    survey = survey_distinct(cloud)
    none = np.zeros(len(survey.cloud), bool)
    outliers = none if keep_outliers else find_outliers(survey.hoods, survey.planes)
    survey = survey.reduced(outliers, share)
    found, closed = _orient(survey, surface, noise, viewpoint, flip)
    # On a solid, what is rough at every scale is a thin limb and must stay.
    if not closed and not keep_outliers and (clutter := find_clutter(survey)).any():
        survey = survey.without(clutter)
        survey = survey.without(find_outliers(survey.hoods, survey.planes))
        found, closed = _orient(survey, surface, noise, viewpoint, flip)
    elif closed and not keep_outliers:
        layers = find_stray_layers(survey.hoods, found.normals, survey.planes.roughness)
        if layers.sum() >= FEWEST_POINTS:
            earlier, survey = survey.places, survey.without(layers)
            rows = np.empty(len(survey.cloud), np.intp)
            rows[survey.places[survey.places >= 0]] = earlier[survey.places >= 0]
            found = Normals(found.normals[rows], found.noise[rows], found.exact)

    hoods, given, (normals, scatter, exact) = survey.hoods, survey.cloud.normals, found
    repaired = 0 if given is None else int(survey.counts[dots(normals, given) <= 0].sum())
    used = int(np.count_nonzero(survey.places >= 0))
    facts = {
        "points_read": len(cloud) + cloud.dropped,
        "points_used": used,
        "dropped": cloud.dropped,
        "outliers": len(cloud) - used,
        "normals": "estimated" if given is None else "repaired" if repaired else "given",
        "normals_repaired": repaired,
        "spacing": float(np.sqrt(np.median(hoods.areas / survey.counts))),
        "noise": float(np.median(scatter * np.sqrt(survey.counts))) if noise is None else noise,
        "surface": "closed" if closed else "open",
        "crs": cloud.crs,
    }
    # Means of several points that lie flat together leave a fit nothing to correct.
    doubtful = (hoods.average(survey.counts) < 2) | (survey.planes.roughness > _FLAT)
    colors = survey.cloud.colors
    return Clean(hoods, normals, colors, scatter, exact, doubtful, closed, survey.places, facts)


def _orient(
    survey: Survey, surface: Kind, noise: float | None, viewpoint: np.ndarray | None, flip: bool
) -> tuple[Normals, bool]:
    """The normals on their final side, and whether the surface is closed."""
    report("Estimating normals", 0, 0)
    hoods, cloud = survey.hoods, survey.cloud
    views = cloud.viewpoints if viewpoint is None else viewpoint[None]
    found = find_normals(survey, views, noise)
    if np.median(found.noise) > CALM * hoods.spacing and fills_volume(hoods.tree.points):
        raise InputError("the points fill a volume and lie on no surface")
    enclosed, inward, sensors_inside = find_enclosure(hoods, found.normals, views)
    if surface == "closed":
        turn, closed = inward, True
    else:
        room = sensors_inside or (surface == "open" and views is None)
        turn = (enclosed and inward and not room) != flip
        closed = surface == "auto" and enclosed and inward == turn
    return found._replace(normals=-found.normals) if turn else found, closed
