"""Checks on the numbers that callers pass."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surfrecon.errors import InputError

Floats = NDArray[np.float64]


def number(name: str, value: Any, *, zero: bool = False) -> float:
    """Return `value` as a finite float above 0, or from 0 if `zero`."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and (value > 0 or (zero and value == 0))):
        limit = "of at least 0" if zero else "above 0"
        raise InputError(f"{name} must be a finite number {limit}, not {value!r}")
    return float(value)


def whole(name: str, value: Any, *, least: int = 1) -> int:
    """Return `value` as an int of at least `least`."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and value == int(value) and value >= least):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def floats(name: str, values: Any) -> Floats:
    """Return `values` as a contiguous array of finite float64."""
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is sparse, which is not supported: pass {name}.toarray()")
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = np.array(array.tolist())
        if array.dtype.kind not in "biuf":
            found = {"c": "complex numbers", "O": "other objects"}.get(array.dtype.kind, "text")
            raise ValueError(f"it holds {found}")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity")
    return np.asarray(array, dtype=np.float64, order="C")
