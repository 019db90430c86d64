"""Diffuse values over a mesh's edges."""

import numpy as np

from surfrecon._support.compiled import uncounted

_FAIRING = 60  # steps, which spread over about five edges
_FADE = 18  # steps over which fairing fades into the measured surface


def relax(
    values: np.ndarray, faces: np.ndarray, steps: int, rates: np.ndarray | None = None
) -> np.ndarray:
    """At each step, move every vertex's row its rate of the way to the mean over its faces."""
    if rates is None:
        rates = np.ones(len(values))
    else:
        active = rates > 0
        faces = faces[active[faces[:, 0]] | active[faces[:, 1]] | active[faces[:, 2]]]
    counts = np.bincount(faces.ravel(), minlength=len(values))
    rows = np.flatnonzero(counts)
    result = np.array(values, np.float64).reshape(len(values), -1)
    _relax(result, faces, rows, rates / np.maximum(3 * counts, 1), steps, np.zeros(result.shape))
    return result.reshape(values.shape)


def fair(vertices: np.ndarray, faces: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """Smooth the `filled` vertices and their surroundings, where patches disagree about a hole."""
    shares = (4 * relax(filled, faces, _FADE) - 0.4).clip(0, 1)
    if not shares.any():
        return vertices
    # Smoothing drags at the edge of its region, so that edge lies well outside what is used.
    region = (relax(shares, faces, 2 * _FADE) > 1e-4).astype(float)
    smooth = relax(vertices, faces, _FAIRING, region)
    # Giving back the smooth part of what was taken keeps a curved cap from shrinking.
    smooth += relax(vertices - smooth, faces, _FAIRING, region)
    return vertices + shares[:, None] * (smooth - vertices)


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
