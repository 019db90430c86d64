"""The score of a fit: how far points lie from a surface that was fitted without them.

A second fit of the whole scan would double the cost. But patches are local, so it is enough to
refit around some spots. At each, every fifth sample is withheld, and one raw point of each withheld
sample is measured against the fit to the samples that remain.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import running
from surfrecon.errors import InputError
from surfrecon.kernels import Kernel
from surfrecon.samples.roughness import NEAR
from surfrecon.samples.samples import Samples
from surfrecon.solvers.patches import Patches, weighted_sums
from surfrecon.spatial.neighbours import nearest
from surfrecon.surface.reweight import find_footing

_FOLDS = 5  # one in so many samples of a spot is withheld
_PER_SPOT = 12  # withheld points
_SAMPLES_PER_SPOT = 1500  # of the scan, which keeps the cost at about 2% of a reconstruction
_SPOTS = (36, 400)  # the fewest and the most, in one block
_AROUND = 68  # samples that are refitted around a point: enough for a patch, less those withheld
# Where θ = 0 is sought on either side of a point, in distances to the nearest remaining sample.
_RUNGS = np.array([-2, -0.6, -0.15, 0, 0.15, 0.6, 2])


class Withheld(NamedTuple):
    """Some raw points, and how many points of the scan each stands for."""

    points: np.ndarray
    weights: np.ndarray


def choose_withheld(points: np.ndarray, rows: np.ndarray, owners: np.ndarray) -> Withheld:
    """Some of these `rows` of the points, which are in the order of a tree.

    `owners` is the sample that each point went into, or -1. Points are drawn by their share of a
    sample, or else a dense part of the scan would lose all of its samples.
    """
    owners = owners[rows]
    crowds = np.where(owners < 0, 1, np.bincount(owners + 1)[owners + 1])
    passed = np.cumsum(1 / crowds)  # the samples up to each point
    total, run = float(passed.max(initial=0)), _FOLDS * _PER_SPOT
    spots = max(min(int(np.clip(total / _SAMPLES_PER_SPOT, *_SPOTS)), int(total / run)), 1)
    starts = (np.arange(spots) + 0.5) * total / spots - run / 2
    marks = (starts[:, None] + _FOLDS * (np.arange(_PER_SPOT) + 0.5)).ravel()
    chosen = np.searchsorted(passed, marks[(marks > 0) & (marks < total)])
    return Withheld(points[rows[chosen]], crowds[chosen])


def mean_square_error(
    withheld: Withheld,
    samples: Samples,
    fit: Callable[[Samples], Patches],
    kernel: Kernel,
    local: bool,
) -> float | None:
    """The points' mean squared distance from a `fit` without their samples. None if there is none.

    A `local` fit needs only the samples near by.
    """
    near = nearest(samples.tree, withheld.points, _AROUND)[0]
    kept = np.full(len(samples.areas), not local)
    kept[near], kept[near[:, 0]] = True, False
    if not len(near) or np.count_nonzero(kept) < NEAR:
        return None
    rest = samples.select(kept)
    try:
        with running(progress=lambda *_: None):  # The stage of fitting has been reported as done.
            patches = fit(rest)
    except InputError:  # The real fit has succeeded, and its mesh must not be lost for a score.
        return None
    gaps = nearest(rest.tree, withheld.points, 1)[1]
    distances = distances_to_zero(patches, kernel, withheld.points, gaps)
    return float(np.average(distances**2, weights=withheld.weights))


def distances_to_zero(
    patches: Patches, kernel: Kernel, points: np.ndarray, gaps: np.ndarray
) -> np.ndarray:
    """How far each point is from a change in θ's sign, along the gradient.

    θ's own value would not do, since a poor kernel can leave θ near zero everywhere. Where the sign
    does not change, the answer is `gaps`, the distance to the nearest sample.
    """
    offsets = gaps[:, None] * _RUNGS
    normals = find_footing(patches, kernel, points).normals
    places = (points[:, None] + offsets[..., None] * normals[:, None]).reshape(-1, 3)
    sums, cover = weighted_sums(patches, kernel, places)
    values = (sums / np.where(cover > 0, cover, np.nan)).reshape(offsets.shape)
    before, after = values[:, :-1], values[:, 1:]
    crossed = (np.sign(before) * np.sign(after) <= 0) & (before != after)
    shares = np.divide(before, before - after, out=np.zeros_like(before), where=crossed)
    roots = np.abs(offsets[:, :-1] + shares * np.diff(offsets))
    return np.where(crossed.any(axis=1), roots.min(axis=1, where=crossed, initial=np.inf), gaps)
