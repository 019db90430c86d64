"""A kernel against a fixed set of samples, evaluated in pieces."""

from collections.abc import Callable

import numpy as np

from surfrecon._support.arguments import Floats
from surfrecon._support.memory import BLOCK_ENTRIES
from surfrecon._support.parallel import map_blocks
from surfrecon.kernels.base import Kernel, Rows
from surfrecon.kernels.inputs import Samples, matching
from surfrecon.kernels.rows import fill_rows, panels_of, radial_gram

# Entries of a block that is multiplied while it is still in the processor's cache.
_CACHED_ENTRIES = 1 << 17


class Gram:
    """The matrix k(X, samples) for any X. Solvers ask it for rows, blocks and products.

    `samples` and every X come from `kernel.samples`. The work on `samples` is done once.
    """

    def __init__(self, kernel: Kernel, samples: Samples) -> None:
        self.kernel, self.samples = kernel, samples
        with np.errstate(over="ignore", invalid="ignore"):
            self._rows = self._prepare()

    def _prepare(self) -> Rows:
        return self.kernel._against(self.samples)

    def block(self, X: Samples) -> Floats:
        """Return k(X, samples)."""
        with np.errstate(over="ignore", invalid="ignore"):
            values = self._rows(matching(X, self.samples))
        return self.kernel._checked(values, (len(X), len(self.samples)))

    def row(self, index: int, out: Floats) -> None:
        """Write k(samples[index], samples) into `out`."""
        out[:] = self.block(self.samples[index : index + 1])[0]

    def reduce(self, X: Samples, function: Callable[[Floats, Samples], Floats]) -> Floats:
        """Stack `function(k(part, samples), part)` over parts of X that keep memory bounded."""
        size = max(1, BLOCK_ENTRIES // max(1, len(self.samples)))
        first = function(self.block(X[:size]), X[:size])
        if len(X) <= size:
            return first
        result = np.empty((len(X), *first.shape[1:]))
        result[:size] = first
        for start in range(size, len(X), size):
            part = X[start : start + size]
            result[start : start + size] = function(self.block(part), part)
        return result

    def product(self, X: Samples, weights: Floats) -> Floats:
        """Return k(X, samples) @ weights, without holding the matrix."""
        return self.reduce(X, lambda K, _: K @ weights)

    def dense(self) -> Floats:
        """Return k(samples, samples). A composite's intermediates stay the size of a block."""
        return self.reduce(self.samples, lambda K, _: K)


class _CompiledGram(Gram):
    """For a sum of products of radial kernels, which finds each distance once."""

    def _prepare(self) -> Rows:
        program = self.kernel.program(self.samples.shape[1])
        assert program is not None
        points, count = np.require(self.samples, requirements=["C", "W"]), len(self.samples)
        panels = panels_of(points)
        self._operands = program, points, panels
        return lambda X: radial_gram(program, X, panels, count)

    def row(self, index: int, out: Floats) -> None:
        program, points, panels = self._operands
        fill_rows(program, points[index : index + 1], panels, out[None])

    def product(self, X: Samples, weights: Floats) -> Floats:
        def part(start: int, stop: int) -> Floats:
            return self.block(X[start:stop]) @ weights

        size = max(1, _CACHED_ENTRIES // max(1, len(self.samples)))
        return np.concatenate([part(0, 0), *map_blocks(part, len(X), size)])


def gram_of(kernel: Kernel, samples: Samples) -> Gram:
    """Return the fastest `Gram` that this kernel allows."""
    compiled = samples.ndim == 2 and kernel._terms(samples.shape[1]) is not None
    return (_CompiledGram if compiled else Gram)(kernel, samples)
