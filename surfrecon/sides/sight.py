"""What can be seen from where, and the place from which most of a scan can."""

import numpy as np

from surfrecon.samples.table import Table
from surfrecon.spatial.rays import blocked
from surfrecon.spatial.vectors import dots, unit
from surfrecon.views.beams import GRAZING

_PROBES = 250  # samples that are looked at from each place that is tried
_TRIED = (48, 12)  # places all around the scan, and then around the best so far
_RANGES = (1.0, 8.0)  # in sizes of the scan: from within a room's corner to far before an object


def facing(scan: Table, stations: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """The cosine of each normal with the direction of the station that sees it best, else 0."""
    cosines = _sights(scan, stations, rows)
    if len(stations) < 2:
        return cosines.sum(axis=0)
    squares = np.square(stations[:, None] - scan.points[rows]).sum(axis=2)
    return np.choose(np.argmax(np.abs(cosines) / (squares + 1e-200), axis=0), cosines)


def far_off(scan: Table, direction: np.ndarray) -> np.ndarray:
    """One station so far in this direction that its rays are parallel."""
    low, high = scan.tree.boxes[1].reshape(2, 3)
    return ((low + high) / 2 + 1e3 * (high - low).max() * direction)[None]


def best_views(scan: Table, main: int) -> tuple[np.ndarray, np.ndarray]:
    """Two places that see the most of the points: before the piece `main`, and behind it.

    Also returns the share that each sees. A place is better if each piece shows it one side only.
    """
    marks = (np.arange(_PROBES) + 0.5) / _PROBES * scan.masses.sum()
    rows, random = np.searchsorted(np.cumsum(scan.masses), marks), np.random.default_rng(0)
    middle, size = scan.points[rows].mean(axis=0), np.linalg.norm(scan.points[rows].std(axis=0))
    pieces = np.union1d(scan.pieces[rows], main)
    members, is_main = scan.pieces[rows, None] == pieces, pieces == main

    def best(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seen = np.tanh(_sights(scan, places, rows) / GRAZING / 2) / _PROBES
        shares, sides = np.abs(seen).sum(axis=1), seen @ members
        scores = shares + np.abs(sides[:, ~is_main]).sum(axis=1)
        chosen = np.argmax([scores + sign * sides[:, is_main].ravel() for sign in (1, -1)], axis=1)
        return places[chosen], shares[chosen]

    steps = unit(random.normal(size=(_TRIED[0], 3))) * np.geomspace(*_RANGES, _TRIED[0])[:, None]
    places, shares = best(middle + size * steps)
    for shrink in (0.4, 0.25, 0.15):
        steps = (
            random.normal(size=(_TRIED[1], 2, 3)) * np.linalg.norm(places - middle, axis=1)[:, None]
        )
        places, shares = best(np.vstack([places, *(places + shrink * steps)]))
    return places, shares


def _sights(scan: Table, stations: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """(stations, rows): the cosine of each normal with the line of sight, or 0 if there is none."""
    points, normals, spacings = scan.points[rows], scan.normals[rows], np.sqrt(scan.areas)
    steps = stations[:, None] - points
    cosines = dots(steps, normals) / np.sqrt(dots(steps, steps) + 1e-200)
    cosines[np.abs(cosines) < GRAZING] = 0
    which, asked = np.nonzero(cosines)
    # Rays start clear of the noise, and each sample hides a disc that overlaps its neighbours'.
    lifts = (spacings[rows] / 3 + 2 * np.sqrt(scan.variances[rows]))[asked]
    starts = points[asked] + np.copysign(lifts, cosines[which, asked])[:, None] * normals[asked]
    if len(asked):
        hidden = blocked(scan.tree, scan.normals, 1.2 * spacings, starts, stations[which])
        cosines[which[hidden], asked[hidden]] = 0
    return cosines
