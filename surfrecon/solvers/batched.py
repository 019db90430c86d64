"""Many small dual ridge solves at once.

Each system is [[K + cΛ, P], [Pᵀ, 0]] [a; β] = [t; 0], with P the polynomial tail, and its solution
is f(x) = k(x)ᵀa + p(x)ᵀβ. Sites have shape (systems, dimensions, n), with n a multiple of 8.
The tail is well conditioned only near the unit ball, so sites that lie elsewhere come with
`tail_sites`: the same points, shifted and scaled into it.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.lanes import WIDTH, load, root, splat, store
from surfrecon.kernels import Kernel
from surfrecon.kernels.program import RadialProgram, apply_profile, is_uneven
from surfrecon.solvers.cholesky import ROW_BLOCK, back_substitute, factorise, log_determinant
from surfrecon.solvers.tail import exponents

# Pᵀa = 0, so adding a multiple of PPᵀ to K leaves the solution as it is. This multiple of the
# typical |K|, over the sites' mean square, makes a conditionally definite K definite, so that
# Cholesky applies. The closer the sites, the smaller P's linear columns, and the more is needed.
_LIFT = 150.0
_MOST_LIFT = 1e6  # for sites that nearly lie on a quadric, which leaves a tail of degree 2 weak
_JITTER = 1e-14  # of the lift: the rounding error of the factorisation
_TAIL_JITTER = 1e-10  # settles tail terms that the sites leave free, as when they lie on a line


class BatchSolution(NamedTuple):
    """One entry for each system and each factor c. NaN where a matrix is not definite."""

    weights: np.ndarray  # (systems, factors, n + m): a, then β
    misfit: np.ndarray  # (systems, factors): tᵀa
    log_determinant: np.ndarray  # (systems, factors): of the system, up to its own constant


def solve_batch(
    kernel: Kernel,
    sites: np.ndarray,
    targets: np.ndarray,
    noise: np.ndarray,
    factors: np.ndarray,
    *,
    order: int,
    bases: np.ndarray | None = None,
    tail_sites: np.ndarray | None = None,
    lift: float = _LIFT,
) -> BatchSolution:
    """Solve each system once for each of its `factors` (systems, factors) on the diagonal `noise`.

    Row i observes f(siteᵢ), or f(siteᵢ) − f(siteⱼ) where j = bases[i] ≥ 0 is an earlier, plain
    row. That is the same as letting the two rows share the noise of row j. The tail holds the
    polynomials of degree below `order`, which is at least the kernel's own.
    """
    count, dimensions, size = sites.shape
    powers = exponents(dimensions, order).astype(np.int64)
    terms = len(powers)
    lanes = _interleave(sites)
    tail_lanes = lanes if tail_sites is None else _interleave(tail_sites)
    bases = np.full(size, -1) if bases is None else bases.astype(np.int64)
    shape = (len(lanes) * WIDTH, factors.shape[1])
    solution = BatchSolution(np.empty((*shape, size + terms)), np.empty(shape), np.empty(shape))
    extra = -(-(terms + 1) // ROW_BLOCK) * ROW_BLOCK
    _solve(
        _gram_blocks(kernel, lanes), tail_lanes, powers, bases,
        _interleave(targets), _interleave(noise), _interleave(factors),
        _aligned(size + extra, size), _aligned(size + extra, size), _aligned(extra, extra),
        lift, *solution,
    )  # fmt: skip
    solution = BatchSolution(*(part[:count] for part in solution))
    if lift < _MOST_LIFT and (failed := np.isnan(solution.misfit).any(axis=1)).any():
        again = solve_batch(
            kernel, sites[failed], targets[failed], noise[failed], factors[failed],
            order=order, bases=bases, lift=100 * lift,
            tail_sites=None if tail_sites is None else tail_sites[failed],
        )  # fmt: skip
        for whole, part in zip(solution, again, strict=True):
            whole[failed] = part
    return solution


def _interleave(array: np.ndarray) -> np.ndarray:
    """(systems, ...) as (groups, ..., lanes), filled up with copies of the last system."""
    if spare := -len(array) % WIDTH:
        array = np.concatenate([array, array[-1:].repeat(spare, axis=0)])
    grouped = array.reshape(-1, WIDTH, *array.shape[1:])
    return np.ascontiguousarray(np.moveaxis(grouped, 1, -1), np.float64)


def _aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros (rows, columns, lanes) in which no set of lanes straddles two cache lines."""
    flat = np.zeros((rows * columns + 1) * WIDTH)
    start = -flat.ctypes.data // flat.itemsize % WIDTH
    return flat[start : start + rows * columns * WIDTH].reshape(rows, columns, WIDTH)


def _gram_blocks(kernel: Kernel, lanes: np.ndarray) -> np.ndarray:
    """Each system's lower triangle, row after row: (groups, n(n + 1)/2 · lanes)."""
    dimensions, size = lanes.shape[1:3]
    if (program := kernel.program(dimensions)) is None:
        lower = np.tril_indices(size)
        blocks = [kernel(sites.T)[lower] for group in lanes for sites in np.moveaxis(group, -1, 0)]
        return _interleave(np.array(blocks)).reshape(len(lanes), -1)
    gram = np.empty((len(lanes), size * (size + 1) // 2 * WIDTH))
    _radial_blocks(program, lanes, gram, np.empty((2 + len(program.metrics)) * gram.shape[1]))
    return gram


@uncounted
def _radial_blocks(
    program: RadialProgram, lanes: np.ndarray, gram: np.ndarray, work: np.ndarray
) -> None:
    (groups, dimensions, size, _), metrics = lanes.shape, program.metrics
    uneven = is_uneven(metrics)
    for group in range(groups):
        at = 0
        for m in range(len(metrics)):
            for i in range(size):
                for j in range(i + 1):
                    squared = splat(0.0)
                    for axis in range(dimensions):
                        first = (group * dimensions + axis) * size * WIDTH
                        step = load(lanes, first + i * WIDTH) - load(lanes, first + j * WIDTH)
                        step = step * splat(metrics[m, axis]) if uneven else step
                        squared = squared + step * step
                    store(work, at, root(squared))
                    at += WIDTH
        apply_profile(program, work[:at], gram[group], work[at:])


@uncounted
def _solve(
    gram: np.ndarray,
    lanes: np.ndarray,
    powers: np.ndarray,
    bases: np.ndarray,
    targets: np.ndarray,
    noise: np.ndarray,
    factors: np.ndarray,
    system: np.ndarray,
    matrix: np.ndarray,
    small: np.ndarray,
    multiple: float,
    weights: np.ndarray,
    misfit: np.ndarray,
    log_determinants: np.ndarray,
) -> None:
    """`system` holds K, then the rows of Pᵀ, then t. Each factor works on a copy, `matrix`."""
    size, terms = len(bases), len(powers)
    stride, last = size * WIDTH, (size + terms) * size * WIDTH
    for group in range(len(gram)):
        lift = _assemble(gram[group], lanes[group], powers, bases, multiple, system)
        for i in range(size):
            store(system, last + i * WIDTH, load(targets, group * stride + i * WIDTH))
        for choice in range(factors.shape[1]):
            factor = load(factors, (group * factors.shape[1] + choice) * WIDTH)
            for i in range(len(matrix)):
                for at in range(i * stride, i * stride + min(i + 1, size) * WIDTH, WIDTH):
                    store(matrix, at, load(system, at))
            for i in range(size):
                ridge = factor * load(noise, group * stride + i * WIDTH) + lift * splat(_JITTER)
                at = i * stride + i * WIDTH
                store(matrix, at, load(matrix, at) + ridge)
            factorise(matrix, size)
            _eliminate_tail(matrix, small, size, terms, splat(_TAIL_JITTER) / lift)
            for lane in range(WIDTH):
                row, squares = group * WIDTH + lane, 0.0
                for i in range(size):
                    squares += matrix[size + terms, i, lane] ** 2
                misfit[row, choice] = squares
                log_determinants[row, choice] = log_determinant(
                    matrix, size, lane
                ) + log_determinant(small, terms, lane)
            back_substitute(matrix, size, size + terms)
            for lane in range(WIDTH):
                row = group * WIDTH + lane
                for i in range(size):
                    weights[row, choice, i] = matrix[size + terms, i, lane]
                for term in range(terms):
                    weights[row, choice, size + term] = small[terms, term, lane]
            _fold_differences(weights, bases, group, choice)


@inner
def _assemble(
    gram: np.ndarray,
    sites: np.ndarray,
    powers: np.ndarray,
    bases: np.ndarray,
    multiple: float,
    system: np.ndarray,
) -> float:
    """Fill in K + lift·PPᵀ and Pᵀ for the observed values and differences. Returns the lift."""
    size, terms = len(bases), len(powers)
    stride, tail = size * WIDTH, size * size * WIDTH
    squares, spread = splat(1e-300), splat(1e-3)  # not 0, since all sites can coincide
    for i in range(size):
        for axis in range(powers.shape[1]):
            value = load(sites, axis * stride + i * WIDTH)
            spread = spread + value * value
        for j in range(i + 1):
            value = load(gram, (i * (i + 1) // 2 + j) * WIDTH)
            store(system, i * stride + j * WIDTH, value)
            store(system, j * stride + i * WIDTH, value)
            squares = squares + value * value
        for term in range(terms):
            value = splat(1.0)
            for axis in range(powers.shape[1]):
                for _ in range(powers[term, axis]):
                    value = value * load(sites, axis * stride + i * WIDTH)
            store(system, tail + term * stride + i * WIDTH, value)
    for i in range(size):
        if bases[i] >= 0:
            for j in range(size + terms):
                at = j * stride + i * WIDTH
                store(system, at, load(system, at) - load(system, j * stride + bases[i] * WIDTH))
    for i in range(size):
        if bases[i] >= 0:
            for j in range(size):
                at = i * stride + j * WIDTH
                store(system, at, load(system, at) - load(system, bases[i] * stride + j * WIDTH))
    lift = splat(multiple) * root(squares) / spread
    for i in range(size):
        for term in range(tail, tail + terms * stride, stride):
            lifted = lift * load(system, term + i * WIDTH)
            for j in range(i + 1):
                at = i * stride + j * WIDTH
                store(system, at, load(system, at) + lifted * load(system, term + j * WIDTH))
    return lift


@inner
def _eliminate_tail(
    matrix: np.ndarray, small: np.ndarray, size: int, terms: int, jitter: float
) -> None:
    """Least squares for β, left in row `terms` of `small`. L⁻¹t becomes L⁻¹(t − Pβ)."""
    stride, across = size * WIDTH, len(small) * WIDTH
    for i in range(terms + 1):
        for j in range(i + 1):
            dot = jitter if i == j else splat(0.0)
            for k in range(size * stride, (size + 1) * stride, WIDTH):
                dot = dot + load(matrix, k + i * stride) * load(matrix, k + j * stride)
            store(small, i * across + j * WIDTH, dot)
    factorise(small, terms)
    back_substitute(small, terms, terms)
    for i in range(terms):
        weight = load(small, terms * across + i * WIDTH)
        for k in range(size * stride, (size + 1) * stride, WIDTH):
            at = k + terms * stride
            store(matrix, at, load(matrix, at) - weight * load(matrix, k + i * stride))


@inner
def _fold_differences(weights: np.ndarray, bases: np.ndarray, group: int, choice: int) -> None:
    """Turn the weights of observations into the weights of sites."""
    for row in range(group * WIDTH, (group + 1) * WIDTH):
        for i in range(len(bases)):
            if bases[i] >= 0:
                weights[row, choice, bases[i]] -= weights[row, choice, i]
