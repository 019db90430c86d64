"""Normals of either side: the given ones where they mean something, else those of planes."""

from typing import NamedTuple

import numpy as np

from surfrecon.samples.noise import pair_scatter
from surfrecon.samples.table import Table
from surfrecon.spatial.vectors import dots, spread_rows, unit

_EXACT = 1.5  # how many times better than planes given normals must fit, to count as exact
_SIDED = 0.3  # the cosine with a plane's normal from which a given normal shows a side of it


class Normals(NamedTuple):
    directions: np.ndarray  # (n, 3) unit
    known: np.ndarray  # (n,) whether each was given, with its side
    exact: bool  # whether they say more than the points do


def choose_normals(table: Table) -> Normals:
    """Given normals are ignored if they are a placeholder, or unrelated to the points."""
    hoods, planes, given = table.hoods, table.normals, table.given
    unknown = Normals(planes, np.zeros(len(planes), bool), False)
    if given is None or not (known := dots(given, given) > 0).any():
        return unknown
    directions = np.where(known[:, None], unit(given), planes)
    if table.is_sparse:  # too few points for planes
        return Normals(directions, known, True)
    rows = np.flatnonzero(known)
    rows = rows[spread_rows(len(rows), 5000)]
    cosines = np.abs(dots(directions[rows], planes[rows]))
    if np.ptp(directions[rows], axis=0).max() < 1e-6:
        # One normal for all points can only say which side of a level sheet is its front.
        sides = np.where(dots(planes, directions) < 0, -1, 1)
        return Normals(planes * sides[:, None], known, False) if _fit(cosines) else unknown
    # A high quantile too, so that the creases count on a part whose flat faces both fit exactly.
    ours, theirs = (
        np.quantile(pair_scatter(hoods, n, rows), (0.5, 0.9)) for n in (planes, directions)
    )
    advantage = np.max((ours + 1e-5 * hoods.spacing) / (theirs + 1e-5 * hoods.spacing))
    exact = bool(advantage * known.mean() > _EXACT)
    flat = table.roughness[rows] <= np.median(table.roughness[rows])
    return Normals(directions, known, exact) if exact or _fit(cosines[flat]) else unknown


def _fit(cosines: np.ndarray) -> bool:
    """Whether nine in ten given normals show a side of their planes.

    Seven in ten random ones do, and with two axes swapped, most can be right all the same.
    """
    return bool(np.quantile(cosines, 0.1) > _SIDED)
