"""Sample a thick open sheet no finer than it is known.

In photogrammetry close points share their errors, so their means still scatter by much of their
spacing. A fit to them is lumpy, chance leaves holes and a ragged rim, and the votes on their sides
go wrong. So they merge once more, and vote again. A solid's do not: its thin limbs need them all.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.cloud.orientation import Ballot, smooth_sides
from surfrecon.cloud.roughness import NEIGHBOURS, plane_trust
from surfrecon.cloud.samples import Samples, sorted_samples
from surfrecon.cloud.survey import Findings
from surfrecon.spatial.clusters import cluster_within, label_means
from surfrecon.spatial.neighbours import find_neighbourhoods, nearest
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.vectors import dots, follow, inverse, unit

_KNOWN = 0.15  # the noise, in spacings, that a sample may keep: its neighbours then vote clearly
_HABIT = 0.03  # a sample's vote for the side that it had, so that only a small region is turned


class Coarsened(NamedTuple):
    samples: Samples
    rows: np.ndarray  # for each surveyed sample, its row here, or -1
    merged: np.ndarray  # a mask of the samples that were too noisy before


def coarsened(
    samples: Samples, rows: np.ndarray, findings: Findings, hints: np.ndarray
) -> Coarsened:
    """`rows` lead from the surveyed samples to these, and `hints` are those that turned them."""
    survey, size, wanted = findings.survey, len(samples.areas), _merge_counts(findings)
    on_sheet = np.append(~samples.solid, False)[rows]
    if not (noisy := on_sheet & (wanted.round() > 1)).any():
        return Coarsened(samples, rows, np.zeros(size, bool))
    # The samples among the noisy ones vote again too, or they would hold a wrong region in place.
    loose = on_sheet & (findings.hoods.average(noisy) > 0) & ~(survey.sensed | survey.given)
    counts, says, sided = np.ones(size), np.ones(size), np.ones(size, bool)
    counts[rows[noisy]] = wanted[noisy]
    says[rows[loose]], sided[rows[loose]] = _HABIT + np.abs(hints[loose]), False

    samples = samples._replace(areas=counts * samples.areas)
    # Clusters with a radius of 0.8 spacings cover about a squared spacing each.
    radii = 0.8 * np.sqrt(samples.areas) * (counts > 1)
    labels = cluster_within(samples.tree, radii, sided[:, None] * samples.normals)
    samples = _merged(samples, labels)
    labels = inverse(samples.tree.order)[labels]
    says = np.bincount(labels, says) / np.bincount(labels)
    normals = _voted_again(samples, np.bincount(labels, sided) == 0, says)
    merged = np.bincount(labels, counts > 1) > 0
    return Coarsened(samples._replace(normals=normals), follow(rows, labels), merged)


def _merge_counts(findings: Findings) -> np.ndarray:
    """How many of the surveyed samples around each would have to merge into one."""
    samples, hoods = findings.survey.samples, findings.hoods
    # A mean of k samples has √k times less noise, at √k times the spacing.
    counts = hoods.average(np.sqrt(samples.variances / samples.areas)) / _KNOWN
    # Samples that are single points lie in a thin sheet, where what looks like noise may be shape.
    return np.minimum(counts, hoods.average(findings.survey.masses))


def _merged(samples: Samples, labels: np.ndarray) -> Samples:
    """For each label, the mean by precision. Its normal is short if theirs disagree."""
    weights = 1 / (samples.variances + 1e-12 * samples.areas)
    fields = samples.tree.points, samples.normals, samples.areas, samples.solid, samples.variances
    points, normals, areas, solid, variances = (label_means(labels, f, weights) for f in fields)
    colors = samples.colors
    if colors is not None:
        colors = label_means(labels, colors, weights).round().astype(np.uint8)
    variances /= np.bincount(labels)
    return sorted_samples(points, normals, areas, variances, solid > 0.5, colors)


def _voted_again(samples: Samples, free: np.ndarray, says: np.ndarray) -> np.ndarray:
    """Unit normals. The `free` samples get those of planes, on the sides that votes give them.

    Each sample `says` so much for the side that it has.
    """
    points, normals = samples.tree.points, unit(samples.normals)
    if not free.any() or len(free) < NEIGHBOURS:
        return normals
    near = np.unique(nearest(samples.tree, points[free], NEIGHBOURS)[0])
    hoods = find_neighbourhoods(points[near], NEIGHBOURS)
    near = near[hoods.tree.order]
    noise, free = np.sqrt(samples.variances[near]), free[near]
    planes = fit_planes(hoods.tree.points, hoods.rows, 1 / (noise + 1e-6 * hoods.reach))
    voters = np.where(free[:, None], planes.normals, normals[near])
    ballot = Ballot(hoods, voters, plane_trust(planes), noise)
    voters *= ballot.hinted(says[near] * dots(voters, samples.normals[near]))[:, None]
    normals[near[free]] = smooth_sides(hoods, voters, noise)[free]
    return normals
