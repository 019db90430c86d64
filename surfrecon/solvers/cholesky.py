"""Cholesky factorisation of eight matrices at once, one in each vector lane.

A lower triangle is packed in bands of four rows, so that a band's part of a column is read in one
piece. Each band runs to the end of its square on the diagonal.
"""

from functools import cache

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.lanes import WIDTH, Lanes, load, root, splat, store

Column = tuple[Lanes, Lanes, Lanes, Lanes]  # of a band


@cache
def packed_entries(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each entry of a packed triangle, in their order."""
    band, column, within = np.indices((bands := -(-rows // 4), 4 * bands, 4))
    kept = column < 4 * band + 4
    return (4 * band + within)[kept], column[kept]


def new_triangle(rows: int) -> np.ndarray:
    """Zeros for a packed triangle, in which no set of lanes straddles two cache lines."""
    flat = np.zeros((len(packed_entries(rows)[0]) + 1) * WIDTH)
    start = -flat.ctypes.data // flat.itemsize % WIDTH
    return flat[start : start + len(flat) - WIDTH]


@inner
def entry(row: int, column: int) -> int:
    """Where an entry's lanes start. The next column's start `4 · WIDTH` further on."""
    band = row >> 2
    return (8 * band * (band + 1) + 4 * column + (row & 3)) * WIDTH


@uncounted
def factorise(source: np.ndarray, factor: np.ndarray, rows: int, columns: int) -> None:
    """Fill in L for the first `columns` rows of `source`, with its diagonal inverted.

    Each later row b becomes L⁻¹b. `factor` may be `source`. A matrix that is not positive definite
    gives NaN in its own lane. Two columns advance together, so that eight sums are under way.
    """
    for i in range(0, rows, 4):
        for j in range(0, min(i + 4, columns), 2):
            own, other = entry(i, 0), entry(j, 0)
            left, right = _column(source, entry(i, j)), _column(source, entry(i, j + 1))
            for step in range(0, 4 * WIDTH * j, 4 * WIDTH):
                band = _column(factor, own + step)
                left = _less(left, load(factor, other + step), band)
                right = _less(right, load(factor, other + step + WIDTH), band)
            if j < i:
                first, between = load(factor, entry(j, j)), load(factor, entry(j + 1, j))
                second = load(factor, entry(j + 1, j + 1))
            else:
                first = splat(1.0) / root(left[0] if j == i else left[2])
                between = first * (left[1] if j == i else left[3])
                second = splat(1.0) / root((right[1] if j == i else right[3]) - between * between)
            left = _put(factor, entry(i, j), left, first)
            _put(factor, entry(i, j + 1), _less(right, between, left), second)
            store(factor, entry(j, j), first)
            store(factor, entry(j + 1, j + 1), second)


@inner
def _column(matrix: np.ndarray, at: int) -> Column:
    a, b = load(matrix, at), load(matrix, at + WIDTH)
    return a, b, load(matrix, at + 2 * WIDTH), load(matrix, at + 3 * WIDTH)


@inner
def _less(sums: Column, times: Lanes, other: Column) -> Column:
    a, b, c, d = other
    return sums[0] - times * a, sums[1] - times * b, sums[2] - times * c, sums[3] - times * d


@inner
def _put(matrix: np.ndarray, at: int, column: Column, times: Lanes) -> Column:
    """Store a multiple of a column, and return it."""
    for number, value in enumerate(column):
        store(matrix, at + number * WIDTH, times * value)
    return _column(matrix, at)


@uncounted
def back_substitute(factor: np.ndarray, columns: int, row: int) -> None:
    """Overwrite `row` of a factorised matrix, b, with L⁻ᵀb."""
    for j in range(columns - 1, -1, -1):
        solved = load(factor, entry(row, j)) * load(factor, entry(j, j))
        store(factor, entry(row, j), solved)
        for k in range(j):
            at = entry(row, k)
            store(factor, at, load(factor, at) - solved * load(factor, entry(j, k)))


@inner
def log_determinant(factor: np.ndarray, columns: int, lane: int) -> float:
    """log |LLᵀ| of one lane of a factorised matrix."""
    result, product = 0.0, 1.0
    for j in range(columns):
        product *= factor[entry(j, j) + lane]
        if j == columns - 1 or not 1e-100 < product < 1e100:
            result, product = result - 2 * np.log(product), 1.0
    return result
