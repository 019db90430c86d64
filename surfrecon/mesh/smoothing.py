"""Laplacian smoothing: diffuse values over a mesh's edges."""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon.mesh.topology import touching


def relax(
    values: np.ndarray, faces: np.ndarray, steps: int, rates: np.ndarray | None = None
) -> np.ndarray:
    """At each step, move every vertex's row its rate of the way to the mean over its faces."""
    if rates is None:
        rates = np.ones(len(values))
    else:
        faces = faces.compress(touching(faces, rates > 0), axis=0)
    counts = np.bincount(faces.ravel(), minlength=len(values))
    rows = np.flatnonzero(counts)
    result = np.array(values, np.float64).reshape(len(values), -1)
    _relax(result, faces, rows, rates / np.maximum(3 * counts, 1), steps, np.zeros(result.shape))
    return result.reshape(values.shape)


@uncounted
def _relax(
    values: np.ndarray,
    faces: np.ndarray,
    rows: np.ndarray,
    rates: np.ndarray,
    steps: int,
    pulls: np.ndarray,
) -> None:
    for _ in range(steps):
        for face in range(len(faces)):
            a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
            for column in range(values.shape[1]):
                ab = values[b, column] - values[a, column]
                ac = values[c, column] - values[a, column]
                if ab == 0 and ac == 0:
                    continue
                pulls[a, column] += ab + ac
                pulls[b, column] += ac - 2 * ab
                pulls[c, column] += ab - 2 * ac
        for row in rows:
            for column in range(values.shape[1]):
                values[row, column] += rates[row] * pulls[row, column]
                pulls[row, column] = 0.0
