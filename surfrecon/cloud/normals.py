"""Oriented normals, from whatever the cloud brings: good ones, bad ones, sensors or nothing."""

from typing import NamedTuple

import numpy as np

from surfrecon.cloud.distinct import NEIGHBOURS, Survey
from surfrecon.cloud.noise import estimate_noise, pair_scatter
from surfrecon.cloud.orientation import orient, outvoted, repair
from surfrecon.cloud.outliers import ROUGH
from surfrecon.spatial.neighbours import MOST_NEIGHBOURS, Neighbourhoods, nearest
from surfrecon.spatial.planes import Planes, fit_planes
from surfrecon.spatial.vectors import dots, spread_rows

CALM = 0.15  # noise over spacing up to which twenty neighbours give a good plane
_BETTER = 0.5  # given normals that halve the misfit of our own know more than the positions do
_NEAR = 8  # neighbours, which reach less than two spacings
_FLAT = 0.15  # a roughness that so few points of a noisy sheet seldom have by chance
_MEANINGFUL = 0.7  # the median cosine with flat neighbourhoods' planes: ½ for random normals


class Normals(NamedTuple):
    normals: np.ndarray  # (n, 3) unit
    noise: np.ndarray  # (n,) standard deviation of the points along them
    exact: bool  # whether they were given, and are worth more than planes through the points


def find_normals(survey: Survey, views: np.ndarray | None, noise: float | None) -> Normals:
    """Sensors decide the side, else the given normals, else the shape."""
    hoods, planes, given = survey.hoods, survey.planes, survey.cloud.normals
    points, spacing = hoods.tree.points, hoods.spacing
    known = np.zeros(len(points), bool) if given is None else dots(given, given) > 0
    if not known.all():
        planes = _one_sided(hoods, planes)
    scatter, exact = estimate_noise(hoods, planes.normals), False
    if given is not None:
        rows = np.flatnonzero(known)
        rows = rows[spread_rows(len(rows), 5000)]
        roughness = planes.roughness[rows]
        flat = rows[roughness <= np.median(roughness)]
        ours, theirs = (pair_scatter(hoods, n, rows) for n in (planes.normals, given))
        if np.median(np.abs(dots(given[flat], planes.normals[flat]))) < _MEANINGFUL:
            known[:] = False
        elif known.mean() > 0.5 and np.median(theirs) <= _BETTER * np.median(ours) + 1e-4 * spacing:
            # The nearest pair is the one that creases disturb least.
            scatter, exact = np.minimum(scatter, np.median(theirs[:, 0])), True
    if noise is not None:
        scatter = noise / np.sqrt(survey.counts)

    if (ratio := np.median(scatter) / spacing) > CALM and not known.all():
        count = min(round(NEIGHBOURS * ratio / CALM), MOST_NEIGHBOURS, len(points) // 6)
        wide = fit_planes(points, nearest(hoods.tree, points, max(count, 6))[0])
        planes = planes.or_flatter(wide)  # a wide neighbourhood can wrap around a thin part
    trust = (1 - planes.roughness).clip(0.05)
    normals = planes.normals if given is None else np.where(known[:, None], given, planes.normals)
    hints = known.astype(float)
    if views is not None:
        towards = dots(normals, views - points)
        hints = np.where(np.isfinite(towards), np.sign(towards), hints)
    signs = hints
    if not hints.all():
        signs = orient(hoods, normals, trust, scatter)
        signs = -signs if signs @ hints < -0.3 * np.abs(hints).sum() else signs
    normals = normals * np.where(hints, hints, signs)[:, None]
    if hints.any():
        normals *= repair(hoods, normals, trust, scatter, views is not None)[:, None]
    # Single normals go wrong where a ray grazed the surface, or a plane fitted badly.
    for _ in range(0 if exact else 3):
        if not (wrong := outvoted(hoods, normals, scatter)).any():
            break
        normals[wrong] *= -1
    return Normals(normals, scatter, exact)


def _one_sided(hoods: Neighbourhoods, planes: Planes) -> Planes:
    """Where a neighbourhood reaches through a thin wall, its nearest points may lie on one side."""
    rows = np.flatnonzero(planes.roughness > ROUGH)
    near = fit_planes(hoods.tree.points, hoods.rows[rows, :_NEAR])
    better = near.roughness < _FLAT
    planes = Planes(*(part.copy() for part in planes))
    for whole, part in zip(planes, near, strict=True):
        whole[rows[better]] = part[better]
    return planes
