"""Laplacian smoothing: diffuse values over a mesh's edges."""

from functools import partial

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.triples import unsigned


def relax(
    values: np.ndarray, faces: np.ndarray, steps: int, rates: np.ndarray | None = None
) -> np.ndarray:
    """At each step, move every vertex's row its rate of the way to the mean over its faces."""
    count, faces = len(values), np.require(faces, np.int32, ["C", "W"])
    rates = np.ones(count) if rates is None else np.require(rates, np.float64, ["C", "W"])
    moving, starts = rates > 0, np.zeros(count + 2, np.uint32)
    others, rows = np.empty((faces.size, 2), np.uint32), np.flatnonzero(moving)
    _list_others(faces, moving, starts, others)
    before = np.array(values, np.float64, order="C").reshape(count, -1)
    after = before.copy()
    for _ in range(steps):
        map_blocks(partial(_step, rows, starts, others, rates, before, after), len(rows), 32768)
        before, after = after, before
    return before.reshape(values.shape)


@uncounted
def _list_others(
    faces: np.ndarray, moving: np.ndarray, starts: np.ndarray, others: np.ndarray
) -> None:
    """List the other two corners of each face of a moving vertex v, from `starts[v]` on."""
    for face in range(len(faces)):
        for corner in range(3):
            starts[unsigned(faces[face, corner] + 2)] += moving[unsigned(faces[face, corner])]
    for vertex in range(2, len(starts)):
        starts[vertex] += starts[vertex - 1]
    for face in range(len(faces)):
        a, b, c = unsigned(faces[face, 0]), unsigned(faces[face, 1]), unsigned(faces[face, 2])
        for _ in range(3):
            if moving[a]:
                entry = starts[a + 1]
                others[entry, 0], others[entry, 1], starts[a + 1] = b, c, entry + 1
            a, b, c = b, c, a


@uncounted
def _step(
    rows: np.ndarray,
    starts: np.ndarray,
    others: np.ndarray,
    rates: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for at in range(start, stop):
        row = unsigned(rows[at])
        first, last = starts[row], starts[row + 1]
        share = rates[row] / (3 * max(last - first, 1))
        for column in range(before.shape[1]):
            own, pull, entry = before[row, column], 0.0, first
            while entry < last:
                b, c = before[others[entry, 0], column], before[others[entry, 1], column]
                pull, entry = pull + (b + c - 2 * own), unsigned(entry + 1)
            after[row, column] = own + share * pull
