"""Normals for few points, or points on curves, where no neighbourhood shows a plane.

The method is that of variational implicit point set surfaces (Huang, Carr and Ju 2019). The r³ fit
with θ(p) = 0 and ∇θ(p) = g has a bending energy gᵀHg, which is minimised over unit normals g.
"""

import numpy as np

from surfrecon.spatial.vectors import dots, unit

# The ridges on θ(p), for points in the unit ball. Each gives a start, and the first is minimised.
_RIDGES = (1e-4, 1e-3, 1e-2, 1e-1)


def variational_normals(points: np.ndarray) -> np.ndarray:
    """Unit normals that all point to one side, for distinct points. The cost is cubic."""
    from scipy.linalg import eigh
    from scipy.optimize import minimize

    points, count = points - points.mean(axis=0), len(points)
    inverse = np.linalg.inv(_hermite_system(points / np.sqrt(dots(points, points).max())))
    values, mixed = inverse[:count, :count], inverse[:count, count:-4]
    forms = [
        inverse[count:-4, count:-4]
        - mixed.T @ np.linalg.solve(np.eye(count) / ridge + values, mixed)
        for ridge in _RIDGES
    ]

    def energy(flat: np.ndarray) -> tuple[float, np.ndarray]:
        lengths = np.linalg.norm(flat.reshape(-1, 3), axis=1, keepdims=True)
        normals = flat.reshape(-1, 3) / lengths
        pulls = (forms[0] @ normals.ravel()).reshape(-1, 3)
        along = dots(pulls, normals)
        return along.sum(), (2 * (pulls - along[:, None] * normals) / lengths).ravel()

    starts = (unit(eigh(form, subset_by_index=(0, 0))[1].reshape(-1, 3)) for form in forms)
    options = {"jac": True, "method": "L-BFGS-B", "options": {"maxiter": 500}}
    results = [minimize(energy, start.ravel(), **options) for start in starts]
    return unit(min(results, key=lambda result: result.fun).x.reshape(-1, 3))


def _hermite_system(points: np.ndarray) -> np.ndarray:
    """The matrix of r³ with a linear tail: rows for each value, each gradient, and the tail."""
    count, steps = len(points), points[:, None] - points
    r = np.sqrt(dots(steps, steps))
    slopes = (-3 * r[..., None] * steps).reshape(count, -1)
    outer = steps[..., None] * steps[:, :, None] / (r + 1e-300)[..., None, None]
    bends = -3 * (outer + r[..., None, None] * np.eye(3)).swapaxes(1, 2).reshape(3 * count, -1)
    tail = np.block([[np.ones((count, 1)), points], [np.tile(np.eye(3, 4, 1), (count, 1))]])
    gram = np.block([[r**3, slopes], [slopes.T, bends]])
    return np.block([[gram, tail], [tail.T, np.zeros((4, 4))]])
