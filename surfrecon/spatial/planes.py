"""The plane that best fits each neighbourhood, by principal components."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.triples import Vector, minus, plus_scaled, row

Covariance = tuple[float, float, float, float, float, float]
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
    masses = np.empty(0) if masses is None else masses
    covariances = np.empty((0, 6)) if covariances is None else covariances

    def fit(start: int, stop: int) -> None:
        part = np.ascontiguousarray(rows[start:stop])
        _fit(points, masses, covariances, part, *(array[start:stop] for array in planes))

    map_blocks(fit, len(rows), 16384)
    return planes


@inner
def tangents(x: float, y: float, z: float) -> tuple[float, float, float, float, float, float]:
    """Two unit vectors at right angles to a unit normal and to each other."""
    ux, uy, uz = (-y, x, 0.0) if abs(x) > abs(z) else (0.0, -z, y)
    length = np.sqrt(ux * ux + uy * uy + uz * uz)
    ux, uy, uz = ux / length, uy / length, uz / length
    return ux, uy, uz, y * uz - z * uy, z * ux - x * uz, x * uy - y * ux


@inner
def principal_axes(covariance: Covariance) -> tuple[Vector, Vector]:
    """The direction of least variance, and the three variances, ascending."""
    xx, xy, xz, yy, yz, zz = covariance
    trace = xx + yy + zz + 1e-300
    xx, xy, xz, yy, yz, zz = xx / trace, xy / trace, xz / trace, yy / trace, yz / trace, zz / trace
    low, middle, high = _eigenvalues(xx, xy, xz, yy, yz, zz)
    normal = _null_vector(xx - low, xy, xz, yy - low, yz, zz - low)
    return normal, (max(low * trace, 0.0), max(middle * trace, 0.0), max(high * trace, 0.0))


@inner
def plus_outer(sums: Covariance, weight: float, step: Vector) -> Covariance:
    """sums + weight · step stepᵀ."""
    x, y, z = step
    u, v, w = weight * x, weight * y, weight * z
    xx, xy, xz, yy, yz, zz = sums
    return xx + u * x, xy + u * y, xz + u * z, yy + v * y, yz + v * z, zz + w * z


@uncounted
def _fit(
    points: np.ndarray,
    masses: np.ndarray,
    own: np.ndarray,
    rows: np.ndarray,
    normals: np.ndarray,
    spreads: np.ndarray,
) -> None:
    for i in range(len(rows)):
        first, total = row(points, rows[i, 0]), 1e-300
        moment, sums = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        for k in range(rows.shape[1]):
            j = rows[i, k]
            mass, step = masses[j] if len(masses) else 1.0, minus(row(points, j), first)
            total, moment = total + mass, plus_scaled(moment, mass, step)
            sums = plus_outer(sums, mass, step)
            if len(own):
                sums = (
                    sums[0] + mass * own[j, 0], sums[1] + mass * own[j, 1],
                    sums[2] + mass * own[j, 2], sums[3] + mass * own[j, 3],
                    sums[4] + mass * own[j, 4], sums[5] + mass * own[j, 5],
                )  # fmt: skip
        normal, variances = principal_axes(plus_outer(sums, -1 / total, moment))
        for axis in range(3):
            normals[i, axis], spreads[i, axis] = normal[axis], np.sqrt(variances[axis] / total)


@inner
def _eigenvalues(
    xx: float, xy: float, xz: float, yy: float, yz: float, zz: float
) -> tuple[float, float, float]:
    """Of a symmetric matrix, ascending, by the trigonometric solution of its cubic."""
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    size = np.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6) + 1e-50
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angle = np.arccos(min(max(determinant / (2 * size * size * size), -1.0), 1.0)) / 3
    high, low = 2 * size * np.cos(angle), 2 * size * np.cos(angle + 2 * np.pi / 3)
    return mean + low, mean - low - high, mean + high


@inner
def _null_vector(
    xx: float, xy: float, xz: float, yy: float, yz: float, zz: float
) -> tuple[float, float, float]:
    """Of a singular semi-definite matrix: the longest row of its adjugate."""
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    ab, ac, bc = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - yz * xx
    x, y, z = (a, ab, ac) if a >= max(b, c) else (ab, b, bc) if b >= c else (ac, bc, c)
    length = np.sqrt(x * x + y * y + z * z)
    return (x / length, y / length, z / length) if length > 0 else (0.0, 0.0, 1.0)
