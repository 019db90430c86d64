"""Checks on the samples that callers hand to kernels and machines."""

import numbers
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surfrecon._support.arguments import Floats, floats
from surfrecon.errors import InputError

Samples = NDArray[Any]
"""An array with one sample per index of its first axis: rows of numbers, or any objects."""


class _NotNumbersError(InputError, TypeError):
    """An array holds objects that are not numbers. scikit-learn expects a TypeError of that."""


def vectors(X: Any, name: str = "X") -> Floats:
    """Return `X` as an (n, dim) array of finite float64. The errors use scikit-learn's phrases."""
    if isinstance(X, np.ndarray) and X.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must be an array of real numbers")
    if isinstance(X, np.ndarray) and X.dtype == object:
        try:
            np.array(X.tolist(), np.float64)
        except (TypeError, ValueError) as error:
            raise _NotNumbersError(f"{name} must be an array of real numbers: {error}") from None
    array = floats(name, X)
    if array.ndim == 2 and array.shape[1] == 0:
        raise InputError(
            f"{name} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    if array.ndim != 2:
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
