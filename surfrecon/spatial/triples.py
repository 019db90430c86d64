"""Three-vectors as tuples, which compiled loops keep in registers."""

from typing import Any

import numpy as np

from surfrecon._support.compiled import inner
from surfrecon._support.lanes import WIDTH, load, splat

Vector = tuple[float, float, float]


@inner
def unsigned(index: Any) -> Any:
    """An index that is known not to be negative, which spares the test for wrapping around."""
    return np.uint32(index)


@inner
def row(points: np.ndarray, index: int) -> Vector:
    return points[index, 0], points[index, 1], points[index, 2]


@inner
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inner
def plus_scaled(a: Vector, factor: float, b: Vector) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inner
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner
def face_normal(vertices: np.ndarray, a: int, b: int, c: int) -> Vector:
    """Twice as long as the face with these corners is large."""
    first = row(vertices, a)
    return cross(minus(row(vertices, b), first), minus(row(vertices, c), first))


@inner
def in_lanes(values: np.ndarray, index: int, column: int) -> Vector:
    """Three columns of one row, each in every lane."""
    own = values[unsigned(index)]
    return splat(own[column]), splat(own[column + 1]), splat(own[column + 2])


@inner
def eight_rows(points: np.ndarray, first: int, work: np.ndarray) -> Vector:
    """A row from `first` on in each lane, by way of (3, 8) `work`. The last fills spare lanes."""
    for lane in range(WIDTH):
        for axis in range(3):
            work[axis, lane] = points[min(first + lane, len(points) - 1), axis]
    return load(work, 0), load(work, WIDTH), load(work, 2 * WIDTH)
