"""Checks on the numbers that callers pass."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surfrecon.errors import InputError

Floats = NDArray[np.float64]

# Lengths are cubed, and divided by one another. Within this range neither overflows.
_LEAST, _MOST = 1e-50, 1e50


def number(name: str, value: Any, *, zero: bool = False) -> float:
    """Return `value` as a float from 1e-50 to 1e50, or as 0 if `zero` allows that."""
    real = _real(value)
    if not (0 < real < math.inf or (zero and real == 0)):
        limit = "of at least 0" if zero else "above 0"
        raise InputError(f"{name} must be a finite number {limit}, not {value!r}")
    if real and not _LEAST <= real <= _MOST:
        raise InputError(f"{name} must lie between {_LEAST:g} and {_MOST:g}, not {value!r}")
    return float(real)


def whole(name: str, value: Any, *, least: int = 1) -> int:
    """Return `value` as an int of at least `least`."""
    real = _real(value)
    if not (least <= real < math.inf and real == int(real)):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if real >= 2**63:
        raise InputError(f"{name} must be less than 2⁶³, not {value!r}")
    return int(real)


def _real(value: Any) -> Any:
    """Return a Python or NumPy scalar as a Python number, and anything else as NaN."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    return value if isinstance(value, numbers.Real) and not isinstance(value, bool) else math.nan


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
