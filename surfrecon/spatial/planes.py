"""The plane that best fits each neighbourhood, by principal components."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks


class Planes(NamedTuple):
    normals: np.ndarray  # (n, 3) unit, of either sign
    spreads: np.ndarray  # (n, 3) standard deviations: across the plane, then its two axes

    @property
    def roughness(self) -> np.ndarray:
        """0 for a flat neighbourhood, near 1 for a ball or a line of points."""
        return (self.spreads[:, 0] + 1e-300) / (self.spreads[:, 1] + 1e-300)

    def or_flatter(self, other: "Planes") -> "Planes":
        """For each neighbourhood, the flatter of the two planes."""
        flatter = (other.roughness < self.roughness)[:, None]
        return Planes(*(np.where(flatter, b, a) for a, b in zip(self, other, strict=True)))


def fit_planes(points: np.ndarray, rows: np.ndarray) -> Planes:
    """Fit a plane to `points[row]` for each row of `rows`."""
    planes = Planes(np.empty((len(rows), 3)), np.empty((len(rows), 3)))

    def fit(start: int, stop: int) -> None:
        _fit(points, rows[start:stop], *(part[start:stop] for part in planes))

    map_blocks(fit, len(rows), 16384)
    return planes


@inner
def tangents(x: float, y: float, z: float) -> tuple[float, float, float, float, float, float]:
    """Two unit vectors at right angles to a unit normal and to each other."""
    ux, uy, uz = (-y, x, 0.0) if abs(x) > abs(z) else (0.0, -z, y)
    length = np.sqrt(ux * ux + uy * uy + uz * uz)
    ux, uy, uz = ux / length, uy / length, uz / length
    return ux, uy, uz, y * uz - z * uy, z * ux - x * uz, x * uy - y * ux


@uncounted
def _fit(
    points: np.ndarray,
    rows: np.ndarray,
    normals: np.ndarray,
    spreads: np.ndarray,
) -> None:
    count = rows.shape[1]
    for i in range(len(rows)):
        first = rows[i, 0]
        mx = my = mz = xx = xy = xz = yy = yz = zz = 0.0
        for k in range(1, count):
            j = rows[i, k]
            x = points[j, 0] - points[first, 0]
            y = points[j, 1] - points[first, 1]
            z = points[j, 2] - points[first, 2]
            mx, my, mz = mx + x, my + y, mz + z
            xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
            yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
        mx, my, mz = mx / count, my / count, mz / count
        trace = (xx + yy + zz) / count - (mx * mx + my * my + mz * mz) + 1e-300
        xx, xy = (xx / count - mx * mx) / trace, (xy / count - mx * my) / trace
        xz, yy = (xz / count - mx * mz) / trace, (yy / count - my * my) / trace
        yz, zz = (yz / count - my * mz) / trace, (zz / count - mz * mz) / trace
        low, middle, high = _eigenvalues(xx, xy, xz, yy, yz, zz)
        x, y, z = _null_vector(xx - low, xy, xz, yy - low, yz, zz - low)
        normals[i, 0], normals[i, 1], normals[i, 2] = x, y, z
        spreads[i, 0] = np.sqrt(max(low, 0.0) * trace)
        spreads[i, 1] = np.sqrt(max(middle, 0.0) * trace)
        spreads[i, 2] = np.sqrt(max(high, 0.0) * trace)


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
