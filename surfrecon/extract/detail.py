"""Where the surface is plain, so that cells may be much wider than the samples are apart.

Every fourth sample is a probe, and speaks for the next three. A cell there may be as wide as the
bend of the samples around it allows, unless another surface, a rim or a change of colour is near.
"""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.samples.samples import Samples
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.triples import dot, minus, plus_scaled, row
from surfrecon.spatial.vectors import dots, unit

# The error that a collapse may make on a face as large as a sample's area. With these three, the
# mean distance from the true surface rises by a few percent.
_NOISE = 0.45  # of the sample's noise
_SPACING = 0.009  # of its spacing: θ is unsure between the samples even if they are exact
_BENDING = 0.17  # of its spacing, for each radian that the surface turns within it
_FEW = 30_000  # samples, under which faces are cheap, and so errors and cells narrow
_SHADES = 24  # of 255: the change in colour that an edge may bridge

_STRIDE = 4  # samples for each probe
_AROUND = 24  # samples around a probe, which reach nearly three spacings
_ROUGH = 0.12  # the variance of their normals at a crease, or if one is on a thin wall's far side
_CHORD = 2.0  # a cell over the chord whose sag is the allowed error
_EXACT = 0.1  # of an area, in that error: on a plain surface, θ is much surer than on most
# Lengths here are in local spacings.
_WIDEST = 4.0  # of a cell, and how far from a probe there must be no other surface and no rim
_BY_RIM = 1.3  # of a cell by a rim, which must show where the samples end


def allowed_errors(
    areas: np.ndarray, variances: np.ndarray, bends: np.ndarray | float, count: float
) -> np.ndarray:
    """How far a face as large as a sample may lie from θ, on a surface of `count` samples.

    `bends` is the variance of the normals within about a spacing.
    """
    squares = _NOISE**2 * variances + (_SPACING**2 + _BENDING**2 * bends) * areas
    return thrift(count) * np.sqrt(squares)


def thrift(count: float) -> float:
    """A factor under 1 for a surface of so few samples that its faces are cheap."""
    return min(count / _FEW, 1) ** 0.25


def even_reach(variances: np.ndarray) -> np.ndarray:
    """How far a colour stays about the same, over the length within which it has this variance."""
    return _SHADES / 2 / np.sqrt(np.maximum(variances, 1e-9) / 3)


def plain_sizes(samples: Samples, count: int) -> np.ndarray:
    """The widest cell that shows the surface at each sample, or 0 where it is not plain."""
    tree = samples.tree

    def probe(start: int, stop: int) -> np.ndarray:
        own = slice(start, stop, _STRIDE)
        points, areas, variances = tree.points[own], samples.areas[own], samples.variances[own]
        rows, reach = nearest(tree, points, _AROUND)
        normals, offsets = np.empty((2, len(rows), 3))
        spreads = np.empty(len(rows))
        _describe(tree.points, samples.normals, rows, normals, offsets, spreads)
        # On a cylinder of curvature κ, normals have a variance of (κ·reach)²/4 and heights one of
        # (κ·reach²)²/64. Heights also show a low step, which is too narrow to turn the normals.
        spacings, reach = np.sqrt(areas), reach + 1e-100
        turns = 1 - dots(normals, normals)
        bends = np.maximum(turns, 16 * (spreads - 2 * variances) / reach**2)
        sags = np.sqrt(bends.clip(1e-12)) / (4 * reach) * areas
        # An error counts by the root of its face's width, as in the simplifier.
        sizes = (_CHORD * allowed_errors(_EXACT * areas, variances, 0.0, _FEW) / sags) ** 0.4
        sizes = np.minimum(sizes, _WIDEST) * (turns < _ROUGH)
        if samples.colors is not None:
            shades = samples.colors.take(rows, axis=0).astype(np.float32).var(axis=1).sum(axis=1)
            sizes = np.minimum(sizes, even_reach(shades))

        wide = np.flatnonzero(sizes > _BY_RIM)
        points, normals, far = points[wide], unit(normals[wide]), _WIDEST * spacings[wide]
        for way in normals, -normals:
            found, gaps = nearest(tree, points + far[:, None] * way, 1)
            # No cell may reach past the middle of a wall, or of the gap to the next one.
            middles = np.abs(dots(tree.points[found[:, 0]] - points, way)) / (2 * spacings[wide])
            sizes[wide] = np.minimum(sizes[wide], np.where(gaps < 0.75 * far, middles, np.inf))
        # By a rim the neighbours all lie to one side, and there are no samples on the other.
        outward = unit(dots(offsets[wide], normals)[:, None] * normals - offsets[wide])
        by_rim = wide[nearest(tree, points + far[:, None] * outward, 1)[1] > 0.6 * far]
        sizes[by_rim] = sizes[by_rim].clip(max=_BY_RIM)
        return (thrift(count) * spacings * sizes).repeat(_STRIDE)[: stop - start]

    return np.concatenate(map_blocks(probe, len(tree.points), 4096 * _STRIDE))


@uncounted
def _describe(
    points: np.ndarray,
    normals: np.ndarray,
    rows: np.ndarray,
    means: np.ndarray,
    offsets: np.ndarray,
    spreads: np.ndarray,
) -> None:
    """Each row's mean normal, its mean offset from its first, and the variance of its heights."""
    share = 1 / rows.shape[1]
    for i in range(len(rows)):
        first, mean, offset = row(points, rows[i, 0]), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
        for k in range(rows.shape[1]):
            mean = plus_scaled(mean, share, row(normals, rows[i, k]))
            offset = plus_scaled(offset, share, minus(row(points, rows[i, k]), first))
        spreads[i] = -(dot(offset, mean) ** 2)
        for k in range(rows.shape[1]):
            spreads[i] += share * dot(minus(row(points, rows[i, k]), first), mean) ** 2
        for axis in range(3):
            means[i, axis], offsets[i, axis] = mean[axis], offset[axis]
