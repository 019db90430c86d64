"""Whether oriented points enclose a solid, and whether they face into it."""

from typing import NamedTuple

import numpy as np

from surfrecon.cloud.neighbours import Neighbourhoods
from surfrecon.cloud.vectors import spread_rows
from surfrecon.cloud.winding import build_dipoles, surface_winding, winding_numbers

BALANCED = 0.17  # |Σ area·n| / Σ area of a solid with holes: a box without its base has 0.2
_LEAK = 0.125  # the winding number just outside: 0 by a solid, −¼ by a dome, −½ by a plane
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
    steps = side * _OUTSIDE * np.sqrt(areas[rows, None]) * normals[rows]
    leak = -side * np.median(winding_numbers(dipoles, hoods.tree.points[rows] + steps))
    balanced = np.linalg.norm(areas @ normals) < BALANCED * areas.sum()
    sensors = np.empty((0, 3)) if views is None else views[spread_rows(len(views), 100)]
    sensors = sensors[np.isfinite(sensors).all(axis=1)]
    inside = len(sensors) > 0 and side * np.median(winding_numbers(dipoles, sensors)) > 0.5
    return Enclosure(bool(balanced and leak < _LEAK), side < 0, bool(inside))
