"""Arithmetic on the rows of (n, 3) arrays."""

import numpy as np

from surfrecon._support.parallel import map_blocks

_BLOCK = 1 << 16  # rows that one thread takes at a time
GOLDEN = 0.6180339887  # multiples of it, modulo 1, spread evenly and fall in step with no pattern


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1. A zero row points up."""
    lengths = np.sqrt(dots(vectors, vectors))
    result = vectors / np.where(lengths > 0, lengths, 1)[:, None]
    result[lengths == 0, 2] = 1
    return result


def plane_axes(normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each unit normal, two unit vectors that complete it to a right-handed frame."""
    first = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    return first, np.cross(normals, first)


def spread_rows(count: int, most: int) -> slice:
    """Evenly spaced rows: all of them, or between half of `most` and `most`."""
    return slice(None, None, -(-count // most))


def taken(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`, several times faster, and on all threads."""
    if not values.flags.c_contiguous:  # `take` would copy all of it for each block
        return values[rows]
    if len(rows) <= _BLOCK:
        return values.take(rows, axis=0)
    result = np.empty((*rows.shape, *values.shape[1:]), values.dtype)
    # With "wrap", `take` writes straight into the result, without a buffer.
    map_blocks(lambda a, b: values.take(rows[a:b], 0, result[a:b], "wrap"), len(rows), _BLOCK)
    return result


def follow(places: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """`moves[places]`, where -1 stays -1."""
    return taken(np.append(moves.astype(np.int32, copy=False), np.int32(-1)), places)


def inverse(order: np.ndarray) -> np.ndarray:
    """The permutation that undoes `order`."""
    rows = np.empty(len(order), np.int32)
    rows[order] = np.arange(len(order), dtype=np.int32)
    return rows


def renumbered(kept: np.ndarray) -> np.ndarray:
    """Each row's number among the `kept` ones, or -1."""
    return np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, -1)
