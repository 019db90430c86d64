"""Where samples lie on two or three planes that meet: a crease or a corner (Ohtake et al. 2003).

The samples around a place are shared out among the planes by k-means, and the planes are fitted to
them in turn. The wedge is accepted if it fits within the noise, and better than a smooth bend.
Arrays run over places, then planes or samples. Lengths are in spacings, from each place.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.spatial.vectors import dots, unit

_BLUNTEST = np.cos(np.radians(30))  # between two normals. θ follows a blunter edge well enough
_SHARPEST = np.cos(np.radians(150))  # where planes that are nearly parallel meet is too unsure
_FEWEST = 1.0  # samples on each plane, by weight
_MISFIT = 0.04  # that a wedge may have beyond the noise, since its sides are seldom quite flat
_NOISE = 1.3  # times the noise: the most that a few dozen samples show by chance
_MARGIN = 1.15  # how many times worse a smooth bend must predict a further sample than the wedge
_TILT = 0.05  # the weight of the samples' normals against their places, in a plane's slope
_FACING = 0.05  # and against their squared distances, in which plane they belong to
_WIDTH, _WIDENING = 1.5, 8.0  # of the samples' weights, and more for each spacing of noise
_PAIRS = np.array([[1, 2], [2, 0], [0, 1]])  # the two planes other than each


class Wedges(NamedTuple):
    """Three planes at each place. On a crease, the third is a copy of the second."""

    normals: np.ndarray  # (n, 3, 3)
    offsets: np.ndarray  # (n, 3) of the planes along their normals
    convex: np.ndarray  # (n, 2) +1 or -1: between plane 0 and the others, and between those two

    def select(self, rows: np.ndarray) -> "Wedges":
        return Wedges(*(part[rows] for part in self))

    def heights(self, points: np.ndarray) -> np.ndarray:
        """(n, 3, k): how far each of (n, k, 3) points lies in front of each plane."""
        return self.normals @ points.swapaxes(1, 2) - self.offsets[..., None]

    def sides(self, heights: np.ndarray) -> np.ndarray:
        """(n, k): the plane that each point lies over. At a convex edge, that is the highest."""
        third = self.convex[:, 1:] * (heights[:, 2] - heights[:, 1]) > 0
        rival = np.where(third, heights[:, 2], heights[:, 1])
        return (self.convex[:, :1] * (rival - heights[:, 0]) > 0) * (1 + third)


def fit_wedges(
    points: np.ndarray, normals: np.ndarray, variances: np.ndarray
) -> tuple[Wedges, np.ndarray]:
    """The wedge of each group of (n, k, 3) samples, and a mask of those that are accepted."""
    # The noisier the samples, the more of them are needed.
    widths = _WIDTH + _WIDENING * np.sqrt(variances)
    weights = np.exp(-dots(points, points) / (2 * widths[:, None] ** 2))
    points, normals, weights = (part.astype(np.float32) for part in (points, normals, weights))
    wedges, misfits = _fit(points, normals, weights, 2)
    noise = _NOISE**2 * variances
    rows = np.flatnonzero((misfits > noise + _MISFIT**2 / 100) & np.isfinite(misfits))
    corners, fewer = _fit(points[rows], normals[rows], weights[rows], 3)
    better = fewer < misfits[rows] / 2  # A third plane always helps a little.
    for whole, part in zip((*wedges, misfits), (*corners, fewer), strict=True):
        whole[rows[better]] = part[better]
    found = misfits < noise + _MISFIT**2
    smooth = _bend_misfits(points[found], normals[found], weights[found], wedges.normals[found])
    found[found] = smooth + variances[found] > _MARGIN**2 * (misfits + variances)[found]
    return wedges, found


def _fit(
    points: np.ndarray, normals: np.ndarray, weights: np.ndarray, count: int
) -> tuple[Wedges, np.ndarray]:
    """Wedges of `count` planes, and their mean squared misfits: infinite if they make no sense."""
    facing, centres, totals = _planes(points, normals, weights, count)
    last = np.minimum(np.arange(3), count - 1)
    facing, centres = facing[:, last].astype(float), centres[:, last]
    (a, b), (p, q) = (np.moveaxis(part[:, _PAIRS], 2, 0) for part in (facing, centres))
    convex, cosines = np.where(dots(a - b, p - q) > 0, 1, -1), dots(a, b)[:, 3 - count :]
    # Plane 0 becomes one that meets both others in the same way. Of three, one always does.
    first = (convex[:, _PAIRS[:, 0]] == convex[:, _PAIRS[:, 1]]).argmax(axis=1)
    order = np.arange(len(first))[:, None], (first[:, None] + np.arange(3)) % 3
    wedges = Wedges(facing[order], dots(facing, centres)[order], convex[order][:, 1::-1])

    heights = wedges.heights(points)
    misses = np.take_along_axis(heights, wedges.sides(heights)[:, None], axis=1)[:, 0]
    sensible = ((cosines < _BLUNTEST) & (cosines > _SHARPEST)).all(axis=1)
    sensible &= (totals > _FEWEST).all(axis=1)
    return wedges, np.where(sensible, dots(weights, misses**2) / weights.sum(axis=1), np.inf)


def _planes(
    points: np.ndarray, normals: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The normals, centres and weights of `count` planes through each group of samples."""
    directions, columns = (part.swapaxes(1, 2).copy() for part in (normals, points))
    # Start from normals that are as unlike the mean one, and each other, as can be.
    starts, taken = [], weights[:, None] @ normals
    for _ in range(count):
        starts.append(
            normals[np.arange(len(points)), (taken @ directions).max(axis=1).argmin(axis=1)]
        )
        taken = np.stack(starts, axis=1)
    squares = points[..., [0, 1, 2, 0, 0, 1]] * points[..., [0, 1, 2, 1, 2, 2]]
    terms = np.concatenate([np.ones_like(weights)[..., None], normals, points, squares], axis=2)
    facing, misses = taken, np.zeros(1, points.dtype)
    for step in range(3):
        scores = _FACING * (facing @ directions) - misses**2
        sums = (weights[:, None] * (scores == scores.max(axis=1, keepdims=True))) @ terms
        means = sums.astype(float) / (sums[..., :1] + 1e-9)
        facing, centres = means[..., 1:4], means[..., 4:7]
        if step:  # The first goes by the normals alone.
            facing = _least_spread(centres, means[..., 7:], facing)
        facing = _units(facing).astype(points.dtype)
        misses = bool(step) * (
            facing @ columns - dots(facing, centres)[..., None].astype(points.dtype)
        )
    return facing, centres, sums[..., 0]


def _least_spread(centres: np.ndarray, squares: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Two steps of inverse iteration, from `start` towards the axis of least spread."""
    x, y, z = np.moveaxis(centres, 2, 0)
    xx, yy, zz, xy, xz, yz = np.moveaxis(squares, 2, 0) - [x * x, y * y, z * z, x * y, x * z, y * z]
    xx, yy, zz = xx + _TILT, yy + _TILT, zz + _TILT
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    ab, ac, bc = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    u, v, w = np.moveaxis(start, 2, 0)
    for _ in range(2):
        u, v, w = a * u + ab * v + ac * w, ab * u + b * v + bc * w, ac * u + bc * v + c * w
    return np.stack([u, v, w], axis=2)


def _units(vectors: np.ndarray) -> np.ndarray:
    return unit(vectors.reshape(-1, 3)).reshape(vectors.shape)


def _bend_misfits(
    points: np.ndarray, normals: np.ndarray, weights: np.ndarray, planes: np.ndarray
) -> np.ndarray:
    """The mean squared misfit of a paraboloid that faces the same way as the wedge of `planes`."""
    creases = (planes[:, 1] == planes[:, 2]).all(axis=1)
    up = unit(planes.sum(axis=1) - creases[:, None] * planes[:, 2])
    across = unit(np.cross(up, planes[:, 0]))
    x, y, heights = (dots(points, axis[:, None]) for axis in (across, np.cross(up, across), up))
    powers = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=1)
    # A height counts for less on a slope, since misfits are taken at right angles to the surface.
    slanted = weights * dots(normals, up[:, None]) ** 2
    gram = slanted[:, None] * powers @ powers.swapaxes(1, 2) + 1e-6 * np.eye(6)
    terms = np.linalg.solve(gram, powers @ (slanted * heights)[..., None])
    return dots(slanted, (heights - (terms * powers).sum(axis=1)) ** 2) / weights.sum(axis=1)
