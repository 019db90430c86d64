"""From a raw cloud to oriented points without outliers, and what was learnt on the way."""

from typing import Any, Literal, NamedTuple

import numpy as np

from surfrecon._parallel import report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.distinct import NEIGHBOURS, Survey, survey_distinct
from surfrecon.cloud.neighbours import MOST_NEIGHBOURS, Neighbourhoods, nearest
from surfrecon.cloud.noise import estimate_noise, fills_volume, pair_scatter
from surfrecon.cloud.orientation import BALANCED, orient, outvoted, repair
from surfrecon.cloud.outliers import find_outliers
from surfrecon.cloud.planes import fit_planes
from surfrecon.cloud.vectors import dots, spread_rows
from surfrecon.cloud.winding import build_dipoles, surface_winding, winding_numbers
from surfrecon.errors import InputError

Kind = Literal["auto", "closed", "open"]
_CALM = 0.15  # noise over spacing up to which twenty neighbours give a good plane
_BETTER = 0.5  # given normals that halve the misfit of our own know more than the positions do
_SHAPE_SHARE = 0.3  # of the misfit of such normals, what is left when creases are discounted
_ENCLOSED = 0.33  # winding number at the points: ½ on a solid, ¼ on a dome, 0 on a plane


class Clean(NamedTuple):
    """Arrays are in the order of `hoods.tree`."""

    hoods: Neighbourhoods
    normals: np.ndarray
    colors: np.ndarray | None
    noise: np.ndarray  # (n,) standard deviation along the normal
    exact_normals: bool  # whether they are worth more than planes through the points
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
) -> Clean:
    """Merge copies, drop outliers, then estimate the noise and the outward normals."""
    survey = survey_distinct(cloud)
    survey = survey.reduced(
        np.zeros(len(survey.cloud), bool)
        if keep_outliers
        else find_outliers(survey.hoods, survey.planes)
    )
    hoods, given = survey.hoods, survey.cloud.normals
    report("Estimating normals", 0, 0)
    spacing = float(np.sqrt(np.median(hoods.areas)))
    scatter = estimate_noise(hoods, survey.planes.normals)
    if np.median(scatter) > _CALM * spacing and fills_volume(hoods.tree.points):
        raise InputError("the points fill a volume and lie on no surface")
    exact = False
    if given is not None and (known := given.any(axis=1)).mean() > 0.5:
        rows = np.flatnonzero(known)[spread_rows(known.sum(), 5000)]
        ours, theirs = (
            np.median(pair_scatter(hoods, normals, rows))
            for normals in (survey.planes.normals, given)
        )
        if exact := bool(theirs <= _BETTER * ours + 1e-4 * spacing):
            scatter = np.minimum(scatter, _SHAPE_SHARE * theirs)
    if noise is not None:
        scatter = noise / np.sqrt(survey.counts)

    views = survey.cloud.viewpoints if viewpoint is None else viewpoint[None]
    normals = _oriented_normals(survey, views, float(np.median(scatter)) / spacing, exact)
    normals, closed = _settle_side(hoods, normals, views, surface, flip)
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
    return Clean(hoods, normals, survey.cloud.colors, scatter, exact, closed, survey.places, facts)


def _oriented_normals(
    survey: Survey, views: np.ndarray | None, noise: float, exact: bool
) -> np.ndarray:
    """`noise` is in spacings. Sensors decide the side, else given normals, else the shape."""
    hoods, planes, given = survey.hoods, survey.planes, survey.cloud.normals
    points = hoods.tree.points
    known = np.zeros(len(points), bool) if given is None else dots(given, given) > 0
    if noise > _CALM and not known.all():
        count = min(round(NEIGHBOURS * noise / _CALM), MOST_NEIGHBOURS, len(points) // 6)
        planes = fit_planes(points, nearest(hoods.tree, points, max(count, 6))[0])
    trust = (1 - planes.roughness).clip(0.05)
    normals = planes.normals if given is None else np.where(known[:, None], given, planes.normals)
    hints = known.astype(float)
    if views is not None:
        towards = dots(normals, views - points)
        hints = np.where(np.isfinite(towards), np.sign(towards), hints)
    if not hints.all():
        signs = orient(hoods, normals, trust)
        signs = -signs if signs @ hints < -0.3 * np.abs(hints).sum() else signs
        if not hints.any():
            return normals * signs[:, None]
        hints = np.where(hints, hints, signs)
    normals = normals * hints[:, None]
    normals *= repair(hoods, normals, trust)[:, None]
    # A normal that was turned towards a ray which grazes the surface is often on the wrong side.
    for _ in range(0 if exact else 3):
        if not (wrong := outvoted(hoods, normals)).any():
            break
        normals[wrong] *= -1
    return normals


def _settle_side(
    hoods: Neighbourhoods, normals: np.ndarray, views: np.ndarray | None, surface: Kind, flip: bool
) -> tuple[np.ndarray, bool]:
    """Turn a solid outward, unless it was scanned from within, and say whether it is closed."""
    areas = hoods.areas
    dipoles = build_dipoles(hoods.tree, normals, areas)
    winding = surface_winding(dipoles)
    balanced = np.linalg.norm(areas @ normals) < BALANCED * areas.sum()
    enclosed = bool(balanced and abs(winding) > _ENCLOSED)
    inward = winding < 0
    if surface == "closed":
        return -normals if inward else normals, True
    room = False
    if views is not None and inward:
        sensors = views[spread_rows(len(views), 100)]
        sensors = sensors[np.isfinite(sensors).all(axis=1)]
        room = len(sensors) > 0 and np.median(winding_numbers(dipoles, sensors)) < -0.5
    turn = (enclosed and inward and not room) != flip
    return -normals if turn else normals, surface == "auto" and enclosed and bool(inward == turn)
