"""How closely a few points lie on one quadric: a plane, a crease, a wall's two sides, a bore.

A plane only fits surface that is wide beside its samples. The best quadric is Taubin's (1991): it
minimises the squares of its values over the squares of its gradients, which is about the distance.
"""

import numpy as np

from surfrecon._support.parallel import map_blocks

_PAIRS = np.triu_indices(3)
_TERMS = 9  # of a quadric, but for its constant
# The gradient of the product of a pair of coordinates is this matrix times the point.
_GRADIENTS = np.array([np.outer(*np.eye(3)[[a, b]]) for a, b in zip(*_PAIRS, strict=True)])
_GRADIENTS += _GRADIENTS.mT
# For two such products, what each second moment adds to the products of their gradients.
_SLOPES = np.einsum("iab,jac,kbc->ijk", _GRADIENTS, _GRADIENTS, _GRADIENTS > 0)


def near_quadrics(points: np.ndarray, rows: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Whether each of the `rows`, of over ten, deviates from its quadric by less than its limit.

    No quadric need be found. One fits within λ unless the squares of all quadrics' values exceed
    λ² times those of their gradients, which is to say that a matrix is positive definite.
    """
    count, (a, b) = rows.shape[1], _PAIRS

    def fit(start: int, stop: int) -> np.ndarray:
        # The neighbourhoods run along the last axis, so that each step works on all of them.
        steps = points.take(rows[start:stop].T, axis=0).transpose(2, 0, 1).copy()
        steps -= steps.mean(axis=1, keepdims=True)
        steps /= limits[start:stop] + 1e-100
        terms = np.concatenate([steps, steps[a] * steps[b]])
        moments = terms[3:].sum(axis=1)
        terms[3:] -= moments[:, None] / count
        matrix = np.einsum("ikn,jkn->ijn", terms, terms) * (count / (count - _TERMS))
        # About the mean, the gradients' products are the count for x, y and z, and else moments.
        matrix[:3, :3] -= count * np.eye(3)[..., None]
        matrix[3:, 3:] -= _SLOPES @ moments
        return ~_are_definite(matrix)

    return np.concatenate([np.empty(0, bool), *map_blocks(fit, len(rows), 512)])


def _are_definite(matrix: np.ndarray) -> np.ndarray:
    """Whether Gaussian elimination meets only positive pivots, in each of (k, k, n) matrices."""
    definite = np.ones(matrix.shape[2], bool)
    while len(matrix):
        definite &= matrix[0, 0] > 0
        factors = matrix[0, 1:] / np.where(definite, matrix[0, 0], np.inf)
        matrix = matrix[1:, 1:] - matrix[1:, :1] * factors
    return definite
