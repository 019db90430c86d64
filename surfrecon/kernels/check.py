"""A test of whether a kernel is valid on given samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surfrecon._support.arguments import Floats, number
from surfrecon._support.memory import require_memory
from surfrecon.errors import InputError
from surfrecon.kernels.base import Kernel, require_kernel
from surfrecon.kernels.monomials import tail_like


@dataclass(frozen=True, eq=False)
class KernelCheck:
    """What `check_kernel` found. It is true if the kernel passed.

    `problems` has a sentence for each failed test. `witness` is a unit vector c with cᵀKc < 0,
    or None if the kernel passed or only lacks symmetry.
    """

    valid: bool
    min_eigenvalue: float
    problems: tuple[str, ...]
    witness: Floats | None

    def __bool__(self) -> bool:
        return self.valid


def check_kernel(kernel: Kernel, samples: Any, *, tolerance: float = 1e-10) -> KernelCheck:
    """Test K = kernel(samples) for symmetry, semi-definiteness and k(x,x′)² ≤ k(x,x)k(x′,x′).

    A failure is proof, and a pass speaks for these samples only. `tolerance` is relative. A kernel
    of order above 0 is tested on the vectors orthogonal to its tail, and is excused the last test.
    The cost is cubic in the number of samples.

    >>> from surfrecon.kernels import Uniform
    >>> check_kernel(Uniform(), [[0.0], [0.9], [1.8]]).valid
    False
    """
    from scipy.linalg import null_space

    X = require_kernel(kernel).samples(samples)
    tolerance = number("tolerance", tolerance, zero=True)
    require_memory(len(X), len(X), copies=6, task="check_kernel", instead="Check a subsample")
    if not len(X):
        raise InputError("check_kernel needs at least one sample")
    K = kernel(X)
    problems, witness = [], None

    i, j = _largest(np.abs(K - K.T))
    if abs(K[i, j] - K[j, i]) > tolerance * np.abs(K).max():
        problems.append(f"not symmetric: K[{i}, {j}] = {K[i, j]:g} but K[{j}, {i}] = {K[j, i]:g}")
    K = (K + K.T) / 2

    free = null_space(tail_like(X, X, kernel.order).T) if kernel.order else None
    values, vectors = np.linalg.eigh(K if free is None else free.T @ K @ free)
    if not len(values):
        raise InputError(f"{kernel!r} needs more than {len(X)} samples to test, given its tail")
    if values[0] < -tolerance * np.linalg.norm(K):
        problems.append(f"not positive semi-definite: K has the eigenvalue {values[0]:g}")
        witness = vectors[:, 0] if free is None else free @ vectors[:, 0]

    if free is None and (pair := _unbounded_pair(K, tolerance)):
        problems.append(f"k(x,x′)² ≤ k(x,x)k(x′,x′) or k(x,x) ≥ 0 fails for samples {pair}")
        if witness is None:
            # Entries far smaller than the largest can hide within the eigenvalues' tolerance.
            witness = np.zeros(len(K))
            witness[pair] = np.linalg.eigh(K[np.ix_(pair, pair)])[1][:, 0]
    return KernelCheck(not problems, float(values[0]), tuple(problems), witness)


def _unbounded_pair(K: Floats, tolerance: float) -> list[int]:
    """The samples that most break the Cauchy-Schwarz inequality, if any do."""
    diagonal = np.diag(K)
    if diagonal.min() < 0:
        return [int(diagonal.argmin())]
    roots = np.sqrt(diagonal)
    excess = np.abs(K) - (1 + tolerance + 1e-15) * np.outer(roots, roots)
    return sorted(_largest(excess)) if excess.max() > 0 else []


def _largest(matrix: Floats) -> tuple[int, int]:
    return divmod(int(matrix.argmax()), len(matrix))
