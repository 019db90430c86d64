"""Normals of either side: the given ones where they mean something, else those of planes."""

from typing import NamedTuple

import numpy as np

from surfrecon.cloud.layer import Layer
from surfrecon.cloud.noise import pair_scatter
from surfrecon.cloud.orientation import CLEAR
from surfrecon.spatial.vectors import dots, spread_rows, unit

_EXACT = 1.5  # how many times better than planes given normals must fit, to count as exact


class Normals(NamedTuple):
    directions: np.ndarray  # (n, 3) unit
    known: np.ndarray  # (n,) whether each was given, with its side
    exact: bool  # whether they say more than the points do


def choose_normals(layer: Layer) -> Normals:
    """Given normals are ignored if they are a placeholder, or unrelated to the points."""
    hoods, planes, given = layer.hoods, layer.planes, layer.means.normals
    unknown = Normals(planes.normals, np.zeros(len(planes.normals), bool), False)
    if given is None or not (known := dots(given, given) > 0).any():
        return unknown
    directions = np.where(known[:, None], unit(given), planes.normals)
    if not layer.means.radii.any():  # too few points for planes
        return Normals(directions, known, True)
    rows = np.flatnonzero(known)
    rows = rows[spread_rows(len(rows), 5000)]
    cosines = np.abs(dots(directions[rows], planes.normals[rows]))
    if np.ptp(directions[rows], axis=0).max() < 1e-6:
        # One normal for all points can only say which side of a level sheet is its front.
        sides = np.where(dots(planes.normals, directions) < 0, -1, 1)
        return Normals(planes.normals * sides[:, None], known, False) if _fit(cosines) else unknown
    # A high quantile too, so that the creases count on a part whose flat faces both fit exactly.
    ours, theirs = (
        np.quantile(pair_scatter(hoods, n, rows), (0.5, 0.9)) for n in (planes.normals, directions)
    )
    advantage = np.max((ours + 1e-5 * hoods.spacing) / (theirs + 1e-5 * hoods.spacing))
    exact = bool(advantage * known.mean() > _EXACT)
    flat = planes.roughness[rows] <= np.median(planes.roughness[rows])
    return Normals(directions, known, exact) if exact or _fit(cosines[flat]) else unknown


def _fit(cosines: np.ndarray) -> bool:
    """Whether nine in ten given normals show a side of their planes.

    Seven in ten random ones do, and with two axes swapped, most can be right all the same.
    """
    return bool(np.quantile(cosines, 0.1) > CLEAR)
