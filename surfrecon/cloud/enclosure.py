"""Whether oriented points enclose a solid, and whether they face into it."""

from typing import NamedTuple

import numpy as np

from surfrecon.spatial.neighbours import Neighbourhoods
from surfrecon.spatial.vectors import spread_rows
from surfrecon.spatial.winding import build_dipoles, surface_winding, winding_numbers

BALANCED = 0.17  # |Σ area·n| / Σ area of a solid with holes: a box without its base has 0.2
_LEAK = 0.125  # the winding number just outside: 0 by a solid, −¼ by a dome, −½ by a plane
_ROUGHER = 0.1  # than the median: a second layer thickens its neighbourhoods
_OFF = 0.3  # from the winding number of ½ on the skin
_OUTSIDE = 1.5  # spacings from the points, where their softening has faded


class Enclosure(NamedTuple):
    enclosed: bool
    inward: bool
    sensors_inside: bool


def find_enclosure(
    hoods: Neighbourhoods, normals: np.ndarray, views: np.ndarray | None
) -> Enclosure:
    """Normals that balance can still be a tube's, so the winding number must agree."""
    areas, rows = hoods.areas, spread_rows(len(normals), 2000)
    dipoles = build_dipoles(hoods.tree, normals, areas)
    side = -1 if surface_winding(dipoles) < 0 else 1
    steps = side * _steps(hoods, normals, rows)
    leak = -side * np.median(winding_numbers(dipoles, hoods.tree.points[rows] + steps))
    balanced = np.linalg.norm(areas @ normals) < BALANCED * areas.sum()
    sensors = np.empty((0, 3)) if views is None else views[spread_rows(len(views), 100)]
    sensors = sensors[np.isfinite(sensors).all(axis=1)]
    inside = len(sensors) > 0 and side * np.median(winding_numbers(dipoles, sensors)) > 0.5
    return Enclosure(bool(balanced and leak < _LEAK), side < 0, bool(inside))


def find_stray_layers(
    hoods: Neighbourhoods, normals: np.ndarray, roughness: np.ndarray
) -> np.ndarray:
    """A mask of the points that hover beside a solid's skin and face the wrong way.

    The edge of a misplaced view lies like that, and orientation takes it for a second wall. On a
    real wall or crease, the winding number is higher behind a point than in front of it.
    """
    rows = np.flatnonzero(roughness > np.median(roughness) + _ROUGHER)
    dipoles = build_dipoles(hoods.tree, normals, hoods.areas)
    points, steps = hoods.tree.points[rows], _steps(hoods, normals, rows)
    strays = np.zeros(len(normals), bool)
    off = np.abs(winding_numbers(dipoles, points) - 0.5) > _OFF
    front, back = (winding_numbers(dipoles, points[off] + side * steps[off]) for side in (1, -1))
    strays[rows[off]] = front > back
    return strays


def _steps(hoods: Neighbourhoods, normals: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    return _OUTSIDE * np.sqrt(hoods.areas[rows, None]) * normals[rows]
