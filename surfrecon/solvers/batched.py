"""Many small dual ridge solves at once.

Each system is [[K + cΛ, P], [Pᵀ, 0]] [a; β] = [t; 0], with P the polynomial tail, and its solution
is f(x) = k(x)ᵀa + p(x)ᵀβ. Sites have shape (systems, dimensions, n), with n a multiple of 8.
The tail is well conditioned only near the unit ball, so sites that lie elsewhere come with
`tail_sites`: the same points, shifted and scaled into it.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.lanes import WIDTH, Lanes, load, root, splat, store
from surfrecon.kernels import Kernel
from surfrecon.kernels.program import RadialProgram, apply_profile, is_uneven
from surfrecon.solvers.cholesky import (
    back_substitute,
    entry,
    factorise,
    log_determinant,
    new_triangle,
    packed_entries,
)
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


class _Systems(NamedTuple):
    """The arguments of `solve_batch`, as (groups, ..., lanes): eight systems form a group."""

    tail_sites: np.ndarray
    targets: np.ndarray
    noise: np.ndarray
    factors: np.ndarray
    powers: np.ndarray  # (terms, dimensions) of the tail's monomials
    bases: np.ndarray
    lift: float


class _Work(NamedTuple):
    """Room for one group, which stays in the cache."""

    system: np.ndarray  # a packed triangle: K, then the rows of Pᵀ, then t
    factor: np.ndarray  # its Cholesky factor
    small: np.ndarray  # the normal equations of the tail
    diagonal: np.ndarray  # of K, without noise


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
    lanes, rows = _interleave(sites), size + len(powers) + 1
    bases = np.full(size, -1) if bases is None else bases.astype(np.int64)
    tail_lanes = lanes if tail_sites is None else _interleave(tail_sites)
    targets_noise_factors = map(_interleave, (targets, noise, factors))
    systems = _Systems._make((tail_lanes, *targets_noise_factors, powers, bases, lift))
    work = _Work._make((*map(new_triangle, (rows, rows, rows - size)), np.empty(size * WIDTH)))
    shape = (len(lanes) * WIDTH, factors.shape[1])
    solution = BatchSolution(np.empty((*shape, rows - 1)), np.empty(shape), np.empty(shape))
    entries = packed_entries(size)
    gram = work.system[: len(entries[0]) * WIDTH]
    if (program := kernel.program(dimensions)) is not None:
        radii = np.empty((2 + len(program.metrics)) * len(gram))
        _solve_radial(program, lanes, gram, radii, systems, work, solution)
    else:
        for group, own in enumerate(lanes):
            gram[:] = np.column_stack([kernel(places)[entries] for places in own.T]).ravel()
            _solve(group, systems, work, solution)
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
    return np.require(np.moveaxis(grouped, 1, -1), np.float64, ["C", "W"])


@uncounted
def _solve_radial(
    program: RadialProgram,
    sites: np.ndarray,
    gram: np.ndarray,
    radii: np.ndarray,
    systems: _Systems,
    work: _Work,
    solution: BatchSolution,
) -> None:
    """Fill in each group's `gram`, which is the start of `work.system`, and solve it."""
    (groups, dimensions, size, _), metrics = sites.shape, program.metrics
    uneven, stride = is_uneven(metrics), size * WIDTH
    for group in range(groups):
        own, at = sites[group], 0
        for metric in range(len(metrics)):
            for i in range(0, stride, 4 * WIDTH):
                for j in range(0, i + 4 * WIDTH, WIDTH):
                    a = b = c = d = splat(0.0)
                    for axis in range(dimensions):
                        first, other = axis * stride + i, load(own, axis * stride + j)
                        scale = splat(metrics[metric, axis])
                        a = _plus_square(a, load(own, first) - other, scale, uneven)
                        b = _plus_square(b, load(own, first + WIDTH) - other, scale, uneven)
                        c = _plus_square(c, load(own, first + 2 * WIDTH) - other, scale, uneven)
                        d = _plus_square(d, load(own, first + 3 * WIDTH) - other, scale, uneven)
                    for squared in (a, b, c, d):
                        store(radii, at, root(squared))
                        at += WIDTH
        apply_profile(program, radii[:at], gram, radii[at:])
        _solve(group, systems, work, solution)


@inner
def _plus_square(total: Lanes, step: Lanes, scale: Lanes, scaled: bool) -> Lanes:
    step = step * scale if scaled else step
    return total + step * step


@uncounted
def _solve(group: int, systems: _Systems, work: _Work, solution: BatchSolution) -> None:
    """Solve a group once for each factor. `work.system` starts with the kernel's values."""
    _, targets, noise, factors, powers, bases, multiple = systems
    (system, factor, small, diagonal), size, terms = work, len(bases), len(powers)
    last, first = size + terms, group * size * WIDTH
    lift = _assemble(systems.tail_sites[group], powers, bases, multiple, system)
    for i in range(size):
        store(system, entry(last, i), load(targets, first + i * WIDTH))
        store(diagonal, i * WIDTH, load(system, entry(i, i)) + lift * splat(_JITTER))
    for choice in range(factors.shape[1]):
        scale = load(factors, (group * factors.shape[1] + choice) * WIDTH)
        for i in range(size):
            ridge = scale * load(noise, first + i * WIDTH)
            store(system, entry(i, i), load(diagonal, i * WIDTH) + ridge)
        factorise(system, factor, last + 1, size)
        misfit = _eliminate_tail(factor, small, size, terms, splat(_TAIL_JITTER) / lift)
        store(small, entry(terms, terms), misfit)
        back_substitute(factor, size, last)
        for lane in range(WIDTH):
            own = group * WIDTH + lane
            solution.misfit[own, choice] = small[entry(terms, terms) + lane]
            logs = log_determinant(factor, size, lane) + log_determinant(small, terms, lane)
            solution.log_determinant[own, choice], weights = logs, solution.weights[own, choice]
            for term in range(terms):
                weights[size + term] = small[entry(terms, term) + lane]
            for i in range(size):
                weights[i] = factor[entry(last, i) + lane]
                if bases[i] >= 0:  # The weight of a difference goes to both of its sites.
                    weights[bases[i]] -= weights[i]


@inner
def _assemble(
    sites: np.ndarray, powers: np.ndarray, bases: np.ndarray, multiple: float, system: np.ndarray
) -> Lanes:
    """Make K + lift·PPᵀ and Pᵀ of the observed values and differences. Returns the lift."""
    size, terms = len(bases), len(powers)
    squares, spread = splat(1e-300), splat(1e-3)  # not 0, since all sites can coincide
    for at in range(0, entry(size, 0), WIDTH):
        squares = squares + load(system, at) * load(system, at)
    for at in range(0, sites.size, WIDTH):
        spread = spread + load(sites, at) * load(sites, at)
    for term in range(terms):
        for i in range(size):
            value = splat(1.0)
            for axis in range(powers.shape[1]):
                for _ in range(powers[term, axis]):
                    value = value * load(sites, (axis * size + i) * WIDTH)
            if bases[i] >= 0:
                value = value - load(system, entry(size + term, bases[i]))
            store(system, entry(size + term, i), value)
    _take_differences(system, bases)
    lift = splat(multiple) * root(squares) / spread
    for i in range(size):
        for term in range(size, size + terms):
            lifted = lift * load(system, entry(term, i))
            for j in range(i + 1):
                at = entry(i, j)
                store(system, at, load(system, at) + lifted * load(system, entry(term, j)))
    return lift


@inner
def _take_differences(system: np.ndarray, bases: np.ndarray) -> None:
    """Subtract from each row and column of K its base's, which comes earlier and changes later."""
    for i in range(len(bases) - 1, -1, -1):
        for j in range(i, -1, -1):
            if max(bases[i], bases[j]) < 0:
                continue
            value = load(system, entry(i, j))
            if bases[j] >= 0:
                value = value - _symmetric(system, i, bases[j])
            if bases[i] >= 0:
                value = value - _symmetric(system, bases[i], j)
            if min(bases[i], bases[j]) >= 0:
                value = value + _symmetric(system, bases[i], bases[j])
            store(system, entry(i, j), value)


@inner
def _symmetric(system: np.ndarray, i: int, j: int) -> Lanes:
    return load(system, entry(max(i, j), min(i, j)))


@inner
def _eliminate_tail(
    factor: np.ndarray, small: np.ndarray, size: int, terms: int, jitter: Lanes
) -> Lanes:
    """Least squares for β, left in row `terms` of `small`. L⁻¹t becomes L⁻¹(t − Pβ).

    Returns the square of that.
    """
    for i in range(terms + 1):
        for j in range(i + 1):
            product = _product(factor, size + i, size + j, size)
            store(small, entry(i, j), product + jitter if i == j else product)
    factorise(small, small, terms + 1, terms)
    back_substitute(small, terms, terms)
    for i in range(terms):
        weight = load(small, entry(terms, i))
        for k in range(size):
            at = entry(size + terms, k)
            store(factor, at, load(factor, at) - weight * load(factor, entry(size + i, k)))
    return _product(factor, size + terms, size + terms, size)


@inner
def _product(factor: np.ndarray, i: int, j: int, size: int) -> Lanes:
    """The dot product of two rows."""
    even = odd = splat(0.0)
    for k in range(0, size, 2):
        even = even + load(factor, entry(i, k)) * load(factor, entry(j, k))
        odd = odd + load(factor, entry(i, k + 1)) * load(factor, entry(j, k + 1))
    return even + odd
