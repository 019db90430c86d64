"""Average the points again, along a first fit: one step of iteratively reweighted least squares.

The first samples were averaged before any surface was known. A quick *pilot* fit to them gives each
point a foot on the surface, and a height over it. The feet say which sample a point belongs to,
however thick or curved the sheet is. The heights say how noisy the scan is there, and how far each
point is to be trusted.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import map_blocks, rowwise, together
from surfrecon.kernels import Kernel
from surfrecon.samples.roughness import NEAR
from surfrecon.samples.samples import Samples
from surfrecon.samples.table import Table
from surfrecon.solvers.patches import Patches, weighted_sums
from surfrecon.spatial.clusters import label_means
from surfrecon.spatial.neighbours import average, nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, unit

_FREEDOM = 4  # of Student's t, the law of the heights: the usual choice for long tails
# That law's *spread* over its squared scale. A mean of total weight m has a variance of spread / m.
_SPREAD = (_FREEDOM + 3) / (_FREEDOM + 1)
_BEYOND = 4.0  # standard deviations from the pilot, where a stray stays one
_LEAST_SLOPE = 0.5  # θ levels off in the middle of a thin wall, where Newton's step would overshoot


class Footing(NamedTuple):
    """Where each of some points stands on the pilot. Both are 0 beyond its reach."""

    heights: np.ndarray
    normals: np.ndarray


def reweighted(
    samples: Samples,
    pilot: Patches,
    kernel: Kernel,
    points: Table,
    owners: np.ndarray,
    noise: float | None,
    shared: np.ndarray | bool = False,
) -> tuple[Samples, np.ndarray]:
    """The samples as robust means of the points whose feet are nearest, with the pilot's normals.

    `owners` is each point's sample so far, or -1 for a stray. `noise` is the points' standard
    deviation, if it is known. Where their errors are `shared`, the pilot follows those, and the
    heights tell too little of them. Also returns each point's normal, or zero if it has no say.
    """

    def land(places: np.ndarray) -> tuple[np.ndarray, ...]:
        heights, normals = find_footing(pilot, kernel, places)
        feet = places - heights[:, None] * normals
        rows = nearest(samples.tree, feet, 1)[0][:, 0].astype(np.intp)
        # Where the pilot contradicts a sample's side, it is too coarse for the shape.
        return heights, normals, feet, rows, dots(normals, samples.normals.take(rows, axis=0)) > 0

    heights, normals, feet, rows, landed = rowwise(land, points.points)
    count, trusted = len(samples.areas), owners >= 0
    if noise is None:
        measured = (
            heights if points.raw is None else heights + dots(points.raw - points.points, normals)
        )
        spreads = _spreads(pilot, samples, rows, measured, points.masses * (landed & trusted))
    else:
        spreads = np.full(count, noise**2)
    squares = heights**2 / (spreads + 1e-18 * samples.areas)[rows]
    landed &= trusted | (squares < _BEYOND**2)
    weights = points.masses * landed * rowwise(_student, squares)

    totals = np.bincount(rows, weights, count)
    got = np.flatnonzero(totals)

    def mean(values: np.ndarray) -> np.ndarray:
        return label_means(rows, values, weights).take(got, axis=0)

    centres, means, rises = together(*(partial(mean, v) for v in (feet, normals, heights)))
    places, directions = samples.tree.points.copy(), samples.normals.copy()
    directions[got] = means = unit(means)
    # The mean of several feet on a curved surface lies beneath it.
    several = np.flatnonzero(np.bincount(rows, landed)[got] > 1)
    rises[several] -= find_footing(pilot, kernel, centres[several]).heights
    places[got] = centres + rises[:, None] * means
    variances = np.divide(spreads, totals, out=samples.variances.copy(), where=totals > 0)
    variances = np.maximum(variances, shared * samples.variances)
    # A sample that gets no point stays as it is, unless most of its own have gone to others.
    kept = (totals > 0) | (np.bincount(owners + 1, landed - 0.5, count + 1)[1:] <= 0)
    fields = directions, samples.areas, variances, samples.solid, samples.colors
    lost = np.flatnonzero(~landed)
    normals[lost] = samples.normals[owners[lost]] * trusted[lost, None]
    moved = Samples(samples.tree._replace(points=places), *fields)
    return moved.select(kept), normals


def find_footing(pilot: Patches, kernel: Kernel, points: np.ndarray) -> Footing:
    """One step of Newton's method from each point towards θ = 0."""
    footing = Footing(np.empty(len(points)), np.empty(points.shape))

    def project(start: int, stop: int) -> None:
        sums, cover = weighted_sums(pilot, kernel, points[start:stop], gradients=True, steady=True)
        sums /= cover[:, :1] + 1e-300
        lengths = np.sqrt(dots(sums[:, 1:], sums[:, 1:]))
        footing.normals[start:stop] = sums[:, 1:] / (lengths[:, None] + 1e-300)
        footing.heights[start:stop] = sums[:, 0] / lengths.clip(_LEAST_SLOPE)

    map_blocks(project, len(points), 8192)
    return footing


def _student(squares: np.ndarray) -> np.ndarray:
    """The weights of heights with these squares over their spread. They average 1."""
    return (_FREEDOM + 1) / (_FREEDOM + _SPREAD * squares)


def _spreads(
    pilot: Patches, samples: Samples, rows: np.ndarray, heights: np.ndarray, masses: np.ndarray
) -> np.ndarray:
    """The spread of the heights around each sample, by expectation-maximisation."""
    centres = build_tree(pilot.tree.points, sort=False)
    patches = nearest(centres, samples.tree.points, 1)[0][:, 0]
    pools, labels = nearest(centres, centres.points, NEAR)[0], patches.astype(np.intp)[rows]

    def pooled(values: np.ndarray) -> np.ndarray:
        return average(np.bincount(labels, values, len(pools)), pools)

    totals, squares = pooled(masses) + 1e-300, heights**2
    spreads = _SPREAD * (pooled(masses * np.abs(heights)) / totals) ** 2

    def weighted(squares: np.ndarray, masses: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return masses * squares * _student(squares / (spreads[labels] + 1e-200))

    for _ in range(2):
        spreads = _SPREAD * pooled(rowwise(weighted, squares, masses, labels)) / totals
    return spreads[patches]
