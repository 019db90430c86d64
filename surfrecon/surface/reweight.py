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
from surfrecon.samples.samples import Samples, sorted_samples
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
    scales = spreads + 1e-18 * samples.areas

    def weigh(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        heights, rows, masses, landed, trusted = columns
        squares = heights**2 / scales.take(rows)
        landed = landed & (trusted | (squares < _BEYOND**2))
        return masses * landed * _student(squares), landed

    weights, landed = rowwise(weigh, heights, rows, points.masses, landed, trusted)
    centres, means, rises, totals, landings, balance = together(
        *(partial(label_means, rows, values, weights) for values in (feet, normals, heights)),
        partial(np.bincount, rows, weights, count),
        partial(np.bincount, rows, landed, count),
        lambda: np.bincount(owners + 1, landed - 0.5, count + 1)[1:],
    )

    def placed(got: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centre, normal, rise = centres.take(got, axis=0), unit(means.take(got, axis=0)), rises[got]
        # The mean of several feet on a curved surface lies beneath it.
        several = np.flatnonzero(landings[got] > 1)
        rise[several] -= find_footing(pilot, kernel, centre.take(several, axis=0)).heights
        return centre + rise[:, None] * normal, normal

    got, places, directions = (
        np.flatnonzero(totals),
        samples.tree.points.copy(),
        samples.normals.copy(),
    )
    places[got], directions[got] = rowwise(placed, got)
    variances = np.divide(spreads, totals, out=samples.variances.copy(), where=totals > 0)
    variances = np.maximum(variances, shared * samples.variances)
    # A sample that gets no point stays as it is, unless most of its own have gone to others.
    kept = np.flatnonzero((totals > 0) | (balance <= 0))
    fields = directions, samples.areas, variances, samples.solid, samples.colors
    lost = np.flatnonzero(~landed)
    normals[lost] = samples.normals[owners[lost]] * trusted[lost, None]
    return sorted_samples(places, *fields, rows=kept), normals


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
    patches, pools = together(
        lambda: nearest(centres, samples.tree.points, 1)[0][:, 0].astype(np.intp),
        lambda: nearest(centres, centres.points, NEAR)[0],
    )
    labels, squares = rowwise(lambda rows, heights: (patches[rows], heights**2), rows, heights)

    def pooled(values: np.ndarray) -> np.ndarray:
        return average(np.bincount(labels, values, len(pools)), pools)

    totals, sums = together(lambda: pooled(masses) + 1e-300, lambda: pooled(masses * abs(heights)))
    spreads = _SPREAD * (sums / totals) ** 2

    def weighted(squares: np.ndarray, masses: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return masses * squares * _student(squares / (spreads[labels] + 1e-200))

    for _ in range(2):
        spreads = _SPREAD * pooled(rowwise(weighted, squares, masses, labels)) / totals
    return spreads[patches]
