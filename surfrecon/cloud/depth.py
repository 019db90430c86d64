"""Points from a depth image."""

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats, number
from surfrecon.errors import InputError


def unproject(
    depth: ArrayLike, intrinsics: ArrayLike, pose: ArrayLike | None, unit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points of `PointCloud.from_depth`, their sensor, and a mask of their pixels."""
    image, unit = np.asarray(depth), number("unit", unit)
    if image.ndim != 2 or image.dtype.kind not in "iuf":
        raise InputError(
            f"depth must be numbers of shape (rows, columns), not {image.dtype} of {image.shape}"
        )
    camera = _matrix("intrinsics", intrinsics, 3)
    pose = np.eye(4) if pose is None else _matrix("pose", pose, 4)
    if (image[np.isfinite(image)] < 0).any():
        raise InputError("depth must not be negative: z is ahead, and 0 stands for no return")
    pixels = np.isfinite(image) & (image > 0)
    rows, columns = np.nonzero(pixels)
    rays = np.column_stack([columns, rows, np.ones(len(rows))])
    steps = rays @ (unit * pose[:3, :3] @ np.linalg.inv(camera)).T
    return steps * image[pixels, None] + pose[:3, 3], pose[:3, 3], pixels


def _matrix(name: str, given: ArrayLike, size: int) -> np.ndarray:
    """A homogeneous matrix that has an inverse."""
    matrix = floats(name, given)
    if matrix.shape != (size, size):
        raise InputError(f"{name} must have shape ({size}, {size}), not {matrix.shape}")
    if not np.allclose(matrix[-1], last := np.eye(size, dtype=int)[-1]):
        hint = "; transpose it" if np.allclose(matrix[:, -1], last) else ""
        raise InputError(f"the last row of {name} must be {last.tolist()}{hint}")
    if not np.linalg.det(matrix):
        raise InputError(f"{name} must have an inverse, but its determinant is 0")
    return matrix
