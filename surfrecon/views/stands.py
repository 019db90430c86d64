"""Where the sensor of a view may have stood, if its file does not say.

A scanner spreads its beams evenly over directions, so its points are densest where the surface is
near and faces it: as cos / r². The likeliest stand is the one that explains the density best. A
distant sensor explains it as well from behind, so each side of the view has its own guess.
"""

import numpy as np

from surfrecon._support.chance import generator
from surfrecon.spatial.vectors import dots, spread_rows, unit
from surfrecon.views.facets import Facets

_FACETS = 500
_TRIES = (600, 40)  # in the first round, and for each side in each later one
_ROUNDS = 7
_FARTHEST = 30  # radii of a view, beyond which beams are as good as parallel


def likely_stands(facets: Facets, masses: np.ndarray) -> np.ndarray:
    """The likelier side's position, then the other's, for facets with so many points each.

    They lie about zero, and their unit is the radius of a view.
    """
    rows = spread_rows(len(masses), _FACETS)
    points, normals, masses = facets.points[rows], facets.normals[rows], masses[rows] + 1e-9
    areas = 1 / np.abs(normals).sum(axis=1)  # a slanted plane cuts more cells
    axis = np.linalg.eigh(normals.T @ (normals * masses[:, None]))[1][:, 2]

    def likelihoods(stands: np.ndarray) -> np.ndarray:
        squares = dots(stands, stands)[:, None] - 2 * stands @ points.T + dots(points, points)
        squares += facets.side**2
        cosines = np.abs(stands @ normals.T - dots(points, normals)) / np.sqrt(squares)
        densities = (cosines + 0.05) / squares
        return np.log(densities) @ masses / masses.sum() - np.log(densities @ areas)

    random = generator("stands")
    distances = np.geomspace(0.3, _FARTHEST, _TRIES[0])[:, None]
    tries = distances * unit(random.normal(size=(_TRIES[0], 3)))
    found = []
    for side in (axis, -axis):
        stands = tries
        for width in 0.4 * 0.65 ** np.arange(_ROUNDS):
            stands = stands[(stands @ side > 0) & (dots(stands, stands) < _FARTHEST**2 + 1)]
            best = stands[likelihoods(stands).argmax()]
            steps = random.normal(0, width * max(np.linalg.norm(best), 1), (_TRIES[1], 3))
            stands = np.vstack([best, best + steps])
        found.append(best)
    return np.array(found)[np.argsort(-likelihoods(np.array(found)))]
