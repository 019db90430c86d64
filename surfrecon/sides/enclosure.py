"""Whether oriented samples enclose a solid, judged by their winding number."""

import numpy as np

from surfrecon.samples.roughness import NEAR
from surfrecon.samples.sparse import MOST_SPARSE
from surfrecon.samples.table import Table
from surfrecon.sides.pieces import piece_means
from surfrecon.spatial.vectors import dots, spread_rows
from surfrecon.spatial.winding import build_dipoles, winding_numbers

_BALANCED = 0.17  # |Σ area·n| / Σ area of a solid with holes: a box without its base has 0.2
_LEAK = 0.075  # minus the winding number just outside: 0 by a solid, ¼ by the rim of a tube
_HOLLOW = 0.15  # the share of a skin with no inside behind it: foliage has about a half
_LEAKY = 0.03  # the share of a solid's surface that may leak so, where holes cut through limbs


def enclosed_volume(samples: Table) -> float:
    """By the divergence theorem, about the centroid. Negative if the normals point inward."""
    points, areas = samples.points, samples.areas
    return float(areas @ dots(points - areas @ points / areas.sum(), samples.normals)) / 3


def _balanced(imbalances: np.ndarray | float, counts: np.ndarray | int) -> np.ndarray:
    """Whether the mean normals of so many samples are short enough for a solid, given chance."""
    chance = 1 / np.sqrt(counts)  # the root mean square of a whole solid's imbalance
    return np.less(imbalances, np.maximum(_BALANCED + chance, 3 * chance))


def encloses(samples: Table) -> bool:
    """Whether the normals balance, have an inside behind them, and leak only as a gap explains."""
    points, areas = samples.points, samples.areas
    if samples.rims is not None and samples.rims.any():
        return False
    imbalance = float(np.linalg.norm(areas @ samples.normals) / areas.sum())
    if not _balanced(imbalance, len(areas)):
        return False
    normals = samples.normals * np.copysign(1, enclosed_volume(samples))
    dipoles, rows = build_dipoles(samples.tree, normals, areas), spread_rows(len(areas), 2000)
    # The normals of crumpled foliage balance too, but its winding number is as often negative.
    if (hollow := winding_numbers(dipoles, points[rows]) < 0).mean() > _HOLLOW:
        return False
    if len(areas) <= MOST_SPARSE:
        return True  # further out, the winding number of so few shows only the gaps between them
    # Three spacings away, the points no longer tell one by one.
    leaks = -winding_numbers(dipoles, points[rows] + 3 * np.sqrt(areas[rows, None]) * normals[rows])
    # An opening only ever lowers the winding number, so what raises it is noise.
    noise = np.sqrt(2 * np.mean(np.minimum(leaks, 0) ** 2))
    leaking = (leaks > _LEAK + 3 * noise) & ~hollow  # a limb that is inside out is no opening
    return bool(np.average(leaking, weights=areas[rows]) < _LEAKY + 3 * imbalance)


def outward_signs(scan: Table) -> np.ndarray:
    """For each piece that encloses a volume on its own, the sign that turns it outward; else 0."""
    sizes = np.bincount(scan.pieces)
    likely = _balanced(np.linalg.norm(piece_means(scan, scan.normals), axis=1), sizes)
    members = np.split(np.argsort(scan.pieces, kind="stable"), np.cumsum(sizes))
    signs = np.zeros(len(sizes))
    for piece in np.flatnonzero(likely & (sizes >= min(3 * NEAR, sizes.max()))):
        samples = scan.take(members[piece])
        signs[piece] = np.sign(enclosed_volume(samples)) * encloses(samples)
    return signs


def windings_at(scan: Table, places: np.ndarray) -> np.ndarray:
    """The scan's winding number at some places."""
    return winding_numbers(build_dipoles(scan.tree, scan.normals, scan.areas), places)
