"""Checks on the numbers and samples that callers hand to kernels and machines."""

import math
import numbers
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surfrecon.errors import InputError

Floats = NDArray[np.float64]
Samples = NDArray[Any]
"""An array with one sample per index of its first axis: rows of numbers, or any objects."""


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


def vectors(X: Any, name: str = "X") -> Floats:
    """Return `X` as an (n, dim) array of finite float64."""
    array = floats(name, X)
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(
            f"{name} must have shape (samples, features), not {array.shape}. Reshape your data: "
            f"{name}[:, None] is one feature and {name}[None] is one sample"
        )
    return array


def matching(X: Samples, Y: Samples) -> Samples:
    """Return `X`, unless both are tables of numbers and their widths differ."""
    tables = all(part.ndim == 2 and part.dtype.kind == "f" for part in (X, Y))
    if tables and X.shape[1] != Y.shape[1]:
        raise InputError(
            f"X has {X.shape[1]} features, but the samples it is compared with have {Y.shape[1]}"
        )
    return X


def objects(X: Any) -> Samples:
    """Return a sequence of any objects as an array, without looking inside them."""
    if hasattr(X, "__array__") and (array := np.asarray(X)).ndim:
        return array
    if isinstance(X, str | bytes | Set | Mapping) or not np.iterable(X):
        raise InputError(f"X must be a sequence of samples, not one {type(X).__name__}")
    return np.fromiter(X, dtype=object)


def vectors_or_objects(X: Any) -> Samples:
    """Return `X` as a numeric array if it is a list or table of numbers, else as objects."""
    samples = objects(X)
    numeric = numbers.Real | list | tuple | np.ndarray
    if samples.dtype == object and all(isinstance(x, numeric) for x in samples):
        try:
            table = np.array(samples.tolist())
        except ValueError:  # of different lengths
            return samples
        if table.ndim <= 2 and table.dtype.kind in "biuf":
            return table
    return samples
