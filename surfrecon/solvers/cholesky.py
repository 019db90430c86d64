"""Cholesky factorisation of eight matrices at once, stored as (rows, columns, lanes)."""

import numpy as np

from surfrecon._support.compiled import inner
from surfrecon._support.lanes import WIDTH, load, root, splat, store

ROW_BLOCK = 4  # rows that advance together, so that each earlier row is read once for four


@inner
def factorise(matrix: np.ndarray, columns: int) -> None:
    """Overwrite the lower triangle of the first `columns` rows with L, its diagonal inverted.

    Each later row b becomes L⁻¹b. The row count is a multiple of ROW_BLOCK. A matrix that is not
    positive definite gives NaN in its own lane.
    """
    stride = matrix.shape[1] * WIDTH
    for i in range(0, len(matrix), ROW_BLOCK):
        for j in range(min(i + ROW_BLOCK, columns)):
            at = i * stride + j * WIDTH
            a, b = load(matrix, at), load(matrix, at + stride)
            c, d = load(matrix, at + 2 * stride), load(matrix, at + 3 * stride)
            for k in range(j):
                shared, left = load(matrix, j * stride + k * WIDTH), i * stride + k * WIDTH
                a = a - shared * load(matrix, left)
                b = b - shared * load(matrix, left + stride)
                c = c - shared * load(matrix, left + 2 * stride)
                d = d - shared * load(matrix, left + 3 * stride)
            diagonal = j * stride + j * WIDTH
            if j < i:
                inverse = load(matrix, diagonal)
            else:
                pivot = a if j == i else b if j == i + 1 else c if j == i + 2 else d
                inverse = splat(1.0) / root(pivot)
            store(matrix, at, a * inverse)
            store(matrix, at + stride, b * inverse)
            store(matrix, at + 2 * stride, c * inverse)
            store(matrix, at + 3 * stride, d * inverse)
            store(matrix, diagonal, inverse)


@inner
def back_substitute(matrix: np.ndarray, columns: int, row: int) -> None:
    """Overwrite `row` of a factorised matrix, b, with L⁻ᵀb."""
    stride = matrix.shape[1] * WIDTH
    for j in range(columns - 1, -1, -1):
        solved = load(matrix, row * stride + j * WIDTH) * load(matrix, j * stride + j * WIDTH)
        store(matrix, row * stride + j * WIDTH, solved)
        for k in range(j):
            at = row * stride + k * WIDTH
            store(matrix, at, load(matrix, at) - solved * load(matrix, j * stride + k * WIDTH))


@inner
def log_determinant(matrix: np.ndarray, columns: int, lane: int) -> float:
    """log |LLᵀ| of one lane of a factorised matrix."""
    result, product = 0.0, 1.0
    for j in range(columns):
        product *= matrix[j, j, lane]
        if j == columns - 1 or not 1e-100 < product < 1e100:
            result, product = result - 2 * np.log(product), 1.0
    return result
