"""The dense dual ridge solve.

    (K + Λ)a + Pb = t,    Pᵀa = 0

Without a tail P this is a = (K + Λ)⁻¹t. With one, A = K + Λ need only be definite where Pᵀa = 0.
One Cholesky factorisation serves both cases; `tail.py` says how, and defines Q, Π and s.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from surfrecon._support.arguments import Floats, floats
from surfrecon._support.memory import require_memory
from surfrecon.errors import InputError
from surfrecon.solvers.tail import deflate, orthonormal_basis, project


@dataclass(frozen=True)
class RidgeSolution:
    """The function k(x)ᵀ·weights + p(x)ᵀ·tail_weights, and what its factorisation tells.

    `residual` is ‖Aa + Pb − t‖/‖t‖. The weights have a column per target if the targets do.
    """

    weights: Floats
    tail_weights: Floats
    residual: float
    _targets: Floats
    _factor: Floats  # L, with LLᵀ = ΠAΠ + sQQᵀ
    _shift: float  # s
    _basis: Floats  # Q
    _image: Floats  # AQ
    _to_basis: Floats  # C, with PC = Q

    def variance(self, k_cross: Floats, k_diag: Floats, tail_rows: Floats | None = None) -> Floats:
        """Return the posterior variance at q points, without their own noise.

        `k_cross` is (q, n), `k_diag` is (q,) and `tail_rows` is (q, m). The tail has a flat prior.
        """
        if tail_rows is None and len(self._to_basis):
            raise InputError("this solve had a tail, so its variance needs tail_rows")
        Q = self._basis
        # u = Qc reproduces the tail. Its error, less what the rest of the data explain, remains.
        c = np.zeros((len(k_cross), 0)) if tail_rows is None else tail_rows @ self._to_basis
        error = k_diag + np.sum(c * (c @ (Q.T @ self._image) - 2 * k_cross @ Q), axis=1)
        rest = project(Q, k_cross.T - self._image @ c.T)
        explained = linalg.solve_triangular(self._factor, rest, lower=True, check_finite=False)
        return np.maximum(error - np.einsum("ij,ij->j", explained, explained), 0.0)

    def leave_one_out(self) -> Floats:
        """Return each target less its prediction from all the others: aᵢ/(A⁻¹)ᵢᵢ.

        It is NaN for a sample without which the tail is not determined. Costs another n³/3.
        """
        inverse, _ = linalg.lapack.dtrtri(self._factor, lower=True)
        diagonal = np.einsum("ij,ij->j", inverse, inverse)
        return _held_out(self.weights, diagonal, self._basis, self._shift)

    def precision(self) -> Floats:
        """Return the matrix that takes targets to weights: A⁻¹, without a tail. Costs 2n³/3."""
        lower, _ = linalg.lapack.dpotri(self._factor, lower=True)
        inverse = lower.T + lower
        inverse.flat[:: len(inverse) + 1] /= 2
        if self._basis.size:
            inverse -= self._basis @ (self._basis.T / self._shift)
        return inverse

    def log_marginal_likelihood(self) -> float:
        """Return log N(t; 0, K + Λ), summed over the targets.

        With a tail it is the restricted likelihood: that of the part of t orthogonal to P.
        """
        count, rank = self._basis.shape
        log_det = 2 * np.log(np.diag(self._factor)).sum() - rank * np.log(self._shift)
        constant = (log_det + (count - rank) * np.log(2 * np.pi)) * (self._targets.size // count)
        return float(-0.5 * (np.vdot(self._targets, self.weights) + constant))


def solve_ridge(
    K: Floats, noise: ArrayLike, targets: ArrayLike, *, tail: Floats | None = None
) -> RidgeSolution:
    """Solve the system above, in n³/3 operations and one more n × n array.

    K is (n, n). `noise` is Λ: a number, its (n,) diagonal or the (n, n) matrix. `targets` is (n,)
    or (n, k). `tail` is P, (n, m); if its columns are dependent, b is the shortest solution.
    """
    count = len(K)
    require_memory(count, count, task="the ridge solve", instead="Use fewer samples")
    K, noise, t = floats("K", K), floats("noise", noise), floats("targets", targets)
    P = np.empty((count, 0)) if tail is None else floats("tail", tail)
    if not count or K.shape != (count, count):
        raise InputError(f"K must be square and not empty, but has shape {K.shape}")
    if noise.shape not in ((), (count,), K.shape):
        raise InputError(f"noise has shape {noise.shape}, which does not go with K's {K.shape}")
    if t.shape[:1] != (count,) or t.ndim > 2 or P.ndim != 2 or len(P) != count:
        raise InputError(f"targets {t.shape} and tail {P.shape} must have K's {count} rows")

    A = K + noise if noise.ndim == 2 else K.copy()
    if noise.ndim < 2:
        A.flat[:: count + 1] += noise
    Q, to_basis = orthonormal_basis(P)
    image = A @ Q
    A, shift = deflate(A, Q, image)
    try:
        factor = linalg.cholesky(A, lower=True, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        raise InputError(
            "the Gram matrix plus its regularisation is not positive definite. Samples may "
            "coincide: raise the regularisation, or test the kernel with check_kernel"
        ) from None

    a = project(Q, linalg.cho_solve((factor, True), project(Q, t), check_finite=False))
    rest = t - K @ a - (noise @ a if noise.ndim == 2 else (noise * a.T).T)
    b = to_basis @ (Q.T @ rest)
    residual = float(np.linalg.norm(rest - P @ b) / (np.linalg.norm(t) or 1.0))
    return RidgeSolution(a, b, residual, t, factor, shift, Q, image, to_basis)


def leave_one_out_errors(K: Floats, alphas: Floats, targets: Floats, *, tail: Floats) -> Floats:
    """Return the sum of squared leave-one-out residuals for each Λ = αI. K is overwritten.

    One eigendecomposition serves every α. An α that rounding would swamp gets infinity.
    """
    Q, _ = orthonormal_basis(tail)
    A, shift = deflate(K, Q, K @ Q)
    values, V = linalg.eigh(A, overwrite_a=True, check_finite=False)
    rotated = V.T @ project(Q, targets)
    errors = np.full(len(alphas), np.inf)
    for index in np.flatnonzero(alphas + values[0] > 1e-13 * values[-1]):
        inverse = 1 / (values + alphas[index])
        weights = V @ (inverse * rotated.T).T
        diagonal = np.einsum("ij,ij,j->i", V, V, inverse)
        errors[index] = np.nansum(_held_out(weights, diagonal, Q, shift + alphas[index]) ** 2)
    return errors


def _held_out(weights: Floats, diagonal: Floats, Q: Floats, shift: float) -> Floats:
    """Leave-one-out residuals, given the `diagonal` of (ΠAΠ + sQQᵀ)⁻¹."""
    leverage = np.sum(Q**2, axis=1)
    return (weights.T / np.where(leverage < 1 - 1e-10, diagonal - leverage / shift, np.nan)).T
