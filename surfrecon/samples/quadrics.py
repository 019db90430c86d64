"""How closely a few points lie on one quadric: a plane, a crease, a wall's two sides, a bore.

A plane only fits surface that is wide beside its samples. The best quadric is Taubin's (1991): it
minimises the squares of its values over the squares of its gradients, which is about the distance.
"""

import numpy as np

from surfrecon._support.parallel import map_blocks

_PAIRS = np.triu_indices(3)
_TERMS = 9  # of a quadric, but for its constant


def quadric_misfits(points: np.ndarray, rows: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The standard deviation of each of the `rows` about its quadric. It needs over ten."""

    def misfit(start: int, stop: int) -> np.ndarray:
        part = slice(start, stop)
        steps = points.take(rows[part], axis=0) / (reach[part, None, None] + 1e-300)
        steps -= steps.mean(axis=1, keepdims=True)
        terms = np.concatenate([steps, steps[..., _PAIRS[0]] * steps[..., _PAIRS[1]]], axis=2)
        terms -= terms.mean(axis=1, keepdims=True)
        # About the mean, the gradients' products are the count for x, y and z, and else moments.
        moments, (a, b) = steps.mT @ steps, _PAIRS
        slopes = np.tile(rows.shape[1] * np.eye(_TERMS), (len(steps), 1, 1))
        slopes[:, 3:, 3:] = 1e-6 * np.eye(_TERMS - 3) + sum(
            (p[:, None] == r) * moments[:, q[:, None], s]
            for p, q in ((a, b), (b, a))
            for r, s in ((a, b), (b, a))
        )
        terms = terms @ np.linalg.inv(np.linalg.cholesky(slopes)).mT
        return np.linalg.eigvalsh(terms.mT @ terms)[:, 0].clip(0)

    squares = np.concatenate(map_blocks(misfit, len(rows), 2048))
    return reach * np.sqrt(squares * rows.shape[1] / (rows.shape[1] - _TERMS))
