"""Whether oriented samples enclose a solid, judged by their winding number."""

import numpy as np

from surfrecon.cloud.samples import Samples
from surfrecon.cloud.sparse import MOST_SPARSE
from surfrecon.spatial.vectors import dots, spread_rows
from surfrecon.spatial.winding import build_dipoles, winding_numbers

BALANCED = 0.17  # |Σ area·n| / Σ area of a solid with holes: a box without its base has 0.2
_LEAK = 0.075  # minus the winding number just outside: 0 by a solid, ¼ by the rim of a tube
_LEAKY = 0.03  # the share of a solid's surface that may leak so, where holes cut through limbs


def enclosed_volume(samples: Samples) -> float:
    """By the divergence theorem, about the centroid. Negative if the normals point inward."""
    points, areas = samples.tree.points, samples.areas
    return float(areas @ dots(points - areas @ points / areas.sum(), samples.normals)) / 3


def balanced(imbalances: np.ndarray | float, counts: np.ndarray | int) -> np.ndarray:
    """Whether the mean normals of so many samples are short enough for a solid, given chance."""
    return np.less(imbalances, BALANCED + 1 / np.sqrt(counts))


def encloses(samples: Samples) -> bool:
    """Normals that balance can still be a tube's, so they may leak only as one gap explains."""
    areas = samples.areas
    imbalance = float(np.linalg.norm(areas @ samples.normals) / areas.sum())
    if not (fine := bool(balanced(imbalance, len(areas)))) or len(areas) <= MOST_SPARSE:
        return fine  # the winding number of so few samples shows only the gaps between them
    normals = samples.normals * np.copysign(1, enclosed_volume(samples))
    rows = spread_rows(len(areas), 2000)
    # Three spacings away, the points no longer tell one by one.
    outside = samples.tree.points[rows] + 3 * np.sqrt(areas[rows, None]) * normals[rows]
    leaks = -winding_numbers(build_dipoles(samples.tree, normals, areas), outside)
    # An opening only ever lowers the winding number, so what raises it is noise.
    noise = np.sqrt(2 * np.mean(np.minimum(leaks, 0) ** 2))
    return bool(np.average(leaks > _LEAK + 3 * noise, weights=areas[rows]) < _LEAKY + 3 * imbalance)
