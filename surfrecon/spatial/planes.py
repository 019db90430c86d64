"""The plane that best fits each neighbourhood, by principal components."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.lanes import (
    WIDTH,
    Lanes,
    greater,
    if_below,
    lesser,
    load,
    root,
    splat,
    store,
)
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.triples import Vector, minus, plus_scaled, unsigned

Covariance = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]
"""The entries xx, xy, xz, yy, yz and zz of a symmetric matrix."""


class Planes(NamedTuple):
    normals: np.ndarray  # (n, 3) unit, of either sign
    spreads: np.ndarray  # (n, 3) standard deviations: across the plane, then along its two axes

    @property
    def roughness(self) -> np.ndarray:
        """0 for a flat neighbourhood, near 1 for a ball or a line of points."""
        return (self.spreads[:, 0] + 1e-300) / (self.spreads[:, 1] + 1e-300)

    @property
    def breadth(self) -> np.ndarray:
        """0 for a line of points, and 1 for a disc or a ball."""
        return self.spreads[:, 1] / (self.spreads[:, 2] + 1e-300)


def fit_planes(
    points: np.ndarray,
    rows: np.ndarray,
    masses: np.ndarray | None = None,
    covariances: np.ndarray | None = None,
) -> Planes:
    """Fit a plane to `points[row]` for each row of `rows`.

    A point may stand for a cluster, with that cluster's mass and its (n, 6) covariance.
    """
    planes = Planes(np.empty((len(rows), 3)), np.empty((len(rows), 3)))
    masses = np.empty((0, 1)) if masses is None else masses.reshape(-1, 1)
    covariances = np.empty((0, 6)) if covariances is None else covariances

    def fit(start: int, stop: int) -> None:
        part, work = np.ascontiguousarray(rows[start:stop]), np.ones((rows.shape[1], 10, WIDTH))
        normals, spreads = (array[start:stop] for array in planes)
        _fit(points, masses, covariances, part, normals, spreads, work)

    map_blocks(fit, len(rows), 8192)
    return planes


def planes_of(covariances: np.ndarray) -> Planes:
    """The planes of (n, 3, 3) covariances."""
    count, packed = len(covariances), covariances.reshape(-1, 9).take([0, 1, 2, 4, 5, 8], axis=1)
    return fit_planes(np.zeros((count, 3)), np.arange(count, dtype=np.int32)[:, None], None, packed)


@inner
def tangents(x: float, y: float, z: float) -> tuple[float, float, float, float, float, float]:
    """Two unit vectors at right angles to a unit normal and to each other."""
    ux, uy, uz = (-y, x, 0.0) if abs(x) > abs(z) else (0.0, -z, y)
    length = np.sqrt(ux * ux + uy * uy + uz * uz)
    ux, uy, uz = ux / length, uy / length, uz / length
    return ux, uy, uz, y * uz - z * uy, z * ux - x * uz, x * uy - y * ux


@inner
def plus_outer(sums: Covariance, weight: Lanes, step: Vector) -> Covariance:
    """sums + weight · step stepᵀ, for numbers or for lanes."""
    x, y, z = step
    u, v, w = weight * x, weight * y, weight * z
    xx, xy, xz, yy, yz, zz = sums
    return xx + u * x, xy + u * y, xz + u * z, yy + v * y, yz + v * z, zz + w * z


@inner
def gather(
    values: np.ndarray, columns: int, rows: np.ndarray, first: int, work: np.ndarray, at: int
) -> None:
    """Copy the `values` of eight neighbourhoods, from `first` on, to `work[neighbour, at:, lane]`.

    The last one fills the spare lanes. A constant count of `columns` lets the compiler unroll.
    """
    for lane in range(WIDTH):
        own = min(first + lane, len(rows) - 1)
        for k in range(rows.shape[1]):
            j = unsigned(rows[own, k])
            for column in range(columns):
                work[k, unsigned(at + column), lane] = values[j, column]


@inner
def vectors_at(work: np.ndarray, neighbour: int, at: int) -> Vector:
    """Three columns that `gather` has filled."""
    first = (neighbour * work.shape[1] + at) * WIDTH
    return load(work, first), load(work, first + WIDTH), load(work, first + 2 * WIDTH)


@uncounted
def _fit(
    points: np.ndarray,
    masses: np.ndarray,
    own: np.ndarray,
    rows: np.ndarray,
    normals: np.ndarray,
    spreads: np.ndarray,
    work: np.ndarray,
) -> None:
    zero = splat(0.0)
    for first in range(0, len(rows), WIDTH):
        gather(points, 3, rows, first, work, 0)
        if len(masses):
            gather(masses, 1, rows, first, work, 3)
        if len(own):
            gather(own, 6, rows, first, work, 4)
        origin, total = vectors_at(work, 0, 0), splat(1e-300)
        moment, sums = (zero, zero, zero), (zero, zero, zero, zero, zero, zero)
        for k in range(rows.shape[1]):
            mass, step = vectors_at(work, k, 3)[0], minus(vectors_at(work, k, 0), origin)
            total, moment = total + mass, plus_scaled(moment, mass, step)
            sums = plus_outer(sums, mass, step)
            if len(own):
                upper = plus_scaled(sums[:3], mass, vectors_at(work, k, 4))
                sums = upper + plus_scaled(sums[3:], mass, vectors_at(work, k, 7))
        normal, variances = principal_axes(plus_outer(sums, splat(-1.0) / total, moment))
        for axis in range(3):
            store(work, axis * WIDTH, normal[axis])
            store(work, (4 + axis) * WIDTH, root(variances[axis] / total))
        for lane in range(min(WIDTH, len(rows) - first)):
            for axis in range(3):
                normals[first + lane, axis] = work[0, axis, lane]
                spreads[first + lane, axis] = work[0, 4 + axis, lane]


@inner
def principal_axes(covariance: Covariance) -> tuple[Vector, Vector]:
    """In each lane: the direction of least variance, and the three variances, ascending."""
    xx, xy, xz, yy, yz, zz = covariance
    trace, zero = xx + yy + zz + splat(1e-300), splat(0.0)
    xx, xy, xz, yy, yz, zz = xx / trace, xy / trace, xz / trace, yy / trace, yz / trace, zz / trace
    low, middle, high = _eigenvalues(xx, xy, xz, yy, yz, zz)
    variances = (
        greater(low * trace, zero),
        greater(middle * trace, zero),
        greater(high * trace, zero),
    )
    return _null_vector(xx - low, xy, xz, yy - low, yz, zz - low), variances


@inner
def _eigenvalues(xx: Lanes, xy: Lanes, xz: Lanes, yy: Lanes, yz: Lanes, zz: Lanes) -> Vector:
    """Of a symmetric matrix, ascending, by the trigonometric solution of its cubic."""
    one, two, three = splat(1.0), splat(2.0), splat(3.0)
    mean = (xx + yy + zz) / three
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    squares = xx * xx + yy * yy + zz * zz + two * (xy * xy + xz * xz + yz * yz)
    size = root(squares / splat(6.0)) + splat(1e-50)
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    cosine = _trisected(lesser(greater(determinant / (two * size * size * size), splat(-1.0)), one))
    aside = root(three * greater(one - cosine * cosine, splat(0.0)))
    return (
        mean - size * (cosine + aside),
        mean - size * (cosine - aside),
        mean + two * size * cosine,
    )


@inner
def _trisected(cosine: Lanes) -> Lanes:
    """cos(α/3) from cos α, by Newton's method, since lanes have no trigonometry.

    With h = cos(α/2) and q = cos(α/6), h = 4q³ − 3q. That cubic is steep for all α up to π.
    """
    one, two, three = splat(1.0), splat(2.0), splat(3.0)
    half = root((one + cosine) / two)
    sixth = splat(0.75**0.5) + half * splat(1 - 0.75**0.5)  # exact at both ends
    for _ in range(3):
        square = splat(4.0) * sixth * sixth
        sixth = sixth - (sixth * (square - three) - half) / (three * (square - one))
    return two * sixth * sixth - one


@inner
def _null_vector(xx: Lanes, xy: Lanes, xz: Lanes, yy: Lanes, yz: Lanes, zz: Lanes) -> Vector:
    """Of a singular semi-definite matrix: the longest row of its adjugate, or else the z axis."""
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy + splat(1e-100)
    ab, ac, bc = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - yz * xx
    x, y, z = if_below(a, b, ab, a), if_below(a, b, b, ab), if_below(a, b, bc, ac)
    most = greater(a, b)
    x, y, z = if_below(most, c, ac, x), if_below(most, c, bc, y), if_below(most, c, c, z)
    length, zero = root(x * x + y * y + z * z), splat(0.0)
    return (
        if_below(zero, length, x / length, zero),
        if_below(zero, length, y / length, zero),
        if_below(zero, length, z / length, splat(1.0)),
    )
