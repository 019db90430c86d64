"""The values of the solutions of `batched`: f(x) = k(x)ᵀa + p(x)ᵀβ."""

from functools import cache

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.lanes import WIDTH, load, root, splat, store, total
from surfrecon.kernels import Kernel
from surfrecon.kernels.program import RadialProgram, apply_profile, is_uneven
from surfrecon.solvers.tail import exponents

_RUN = 16  # queries for each call of a radial profile


def predict_batch(
    kernel: Kernel,
    sites: np.ndarray,
    weights: np.ndarray,
    systems: np.ndarray,
    queries: np.ndarray,
    *,
    order: int,
    tail_queries: np.ndarray | None = None,
) -> np.ndarray:
    """The value at each of the (q, dimensions) queries of the solution that `systems` names."""
    dimensions, size = sites.shape[1:]
    values = np.empty(len(queries))
    if (program := kernel.program(dimensions)) is not None:
        work = np.empty((3 + len(program.metrics)) * _RUN * size)
        _sum_profiles(program, sites, weights, systems, queries, values, work)
    elif len(systems):
        by_system = np.argsort(systems, kind="stable")
        for rows in np.split(by_system, np.flatnonzero(np.diff(systems[by_system])) + 1):
            system = systems[rows[0]]
            cross = kernel(queries[rows], sites[system].T.astype(np.float64))
            values[rows] = cross @ weights[system, :size]
    tail_queries = queries if tail_queries is None else tail_queries
    _add_tail(_factors(dimensions, order), weights, systems, tail_queries, values)
    return values


@cache
def _factors(dimensions: int, order: int) -> np.ndarray:
    """For each term of the tail, the axes whose coordinates it multiplies, then -1."""
    powers = exponents(dimensions, order)
    axes = np.full((len(powers), max(order - 1, 0)), -1)
    for row, power in zip(axes, powers, strict=True):
        row[: power.sum()] = np.repeat(np.arange(dimensions), power)
    return axes


@uncounted
def _sum_profiles(
    program: RadialProgram,
    sites: np.ndarray,
    weights: np.ndarray,
    systems: np.ndarray,
    queries: np.ndarray,
    values: np.ndarray,
    work: np.ndarray,
) -> None:
    (_, dimensions, size), metrics = sites.shape, program.metrics
    uneven = is_uneven(metrics)
    for start in range(0, len(systems), _RUN):
        stop, at = min(start + _RUN, len(systems)), 0
        for m in range(len(metrics)):
            for query in range(start, stop):
                first = systems[query] * dimensions * size
                for i in range(first, first + size, WIDTH):
                    squared = splat(0.0)
                    for axis in range(dimensions):
                        step = load(sites, i + axis * size) - splat(queries[query, axis])
                        step = step * splat(metrics[m, axis]) if uneven else step
                        squared = squared + step * step
                    store(work, at, root(squared))
                    at += WIDTH
        end = at + (stop - start) * size
        apply_profile(program, work[:at], work[at:end], work[end:])
        for query in range(start, stop):
            first, terms = systems[query] * weights.shape[1], splat(0.0)
            for i in range(first, first + size, WIDTH):
                terms = terms + load(weights, i) * load(work, at)
                at += WIDTH
            values[query] = total(terms)


@uncounted
def _add_tail(
    axes: np.ndarray,
    weights: np.ndarray,
    systems: np.ndarray,
    queries: np.ndarray,
    values: np.ndarray,
) -> None:
    first = weights.shape[1] - len(axes)
    for query in range(len(systems)):
        total = values[query]
        for term in range(len(axes)):
            value, k = weights[systems[query], first + term], 0
            while k < axes.shape[1] and axes[term, k] >= 0:
                value *= queries[query, axes[term, k]]
                k += 1
            total += value
        values[query] = total
