"""The check of the arrays that a mesh is made from."""

import numpy as np
from numpy.typing import ArrayLike

from surfrecon.errors import InputError


def checked_array(
    name: str,
    values: ArrayLike,
    dtype: type,
    shape: tuple[int | None, ...],
    low: float = -np.inf,
    high: float = np.inf,
) -> np.ndarray:
    """`values` as the compiled loops need them. Those check no index, so this must."""
    array = np.asarray(values)
    if array.ndim != len(shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        raise InputError(f"{name} must have shape {shape}, not {array.shape}".replace("None", "n"))
    whole = np.issubdtype(dtype, np.integer)
    if array.size:
        if array.dtype.kind not in ("iu" if whole else "iuf"):
            raise InputError(
                f"{name} must be {'integers' if whole else 'numbers'}, not {array.dtype}"
            )
        least, most = float(array.min()), float(array.max())
        if not np.isfinite([least, most]).all():
            raise InputError(f"{name} must be finite")
        if least < low or most > high:
            raise InputError(f"{name} must lie in {low}..{high}, not {least:.10g}..{most:.10g}")
    return np.require(array, dtype, ["C", "W", "E"])
