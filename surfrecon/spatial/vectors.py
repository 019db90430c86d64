"""Arithmetic on the rows of (n, 3) arrays."""

import numpy as np


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1. A zero row points up."""
    lengths = np.sqrt(dots(vectors, vectors))
    result = vectors / np.where(lengths > 0, lengths, 1)[:, None]
    result[lengths == 0, 2] = 1
    return result


def spread_rows(count: int, most: int) -> slice:
    """Evenly spaced rows: all of them, or between half of `most` and `most`."""
    return slice(None, None, -(-count // most))
