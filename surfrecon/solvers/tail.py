"""The polynomial tail that a conditionally definite kernel needs, and its removal from a solve.

Let Q be an orthonormal basis of the tail's columns and Π = I − QQᵀ. If A is positive definite
where Qᵀa = 0, then ΠAΠ + sQQᵀ is positive definite everywhere, for any s > 0.
"""

import numpy as np

from surfrecon._support.arguments import Floats
from surfrecon.kernels.monomials import exponents, monomials

__all__ = ["deflate", "exponents", "monomials", "orthonormal_basis", "project"]


def orthonormal_basis(P: Floats) -> tuple[Floats, Floats]:
    """Return Q, an orthonormal basis of the columns of P, and C with PC = Q."""
    U, singular, Vt = np.linalg.svd(P, full_matrices=False)
    kept = singular > singular.max(initial=0.0) * max(P.shape) * np.finfo(np.float64).eps
    return U[:, kept], Vt[kept].T / singular[kept]


def deflate(A: Floats, Q: Floats, image: Floats) -> tuple[Floats, float]:
    """Return ΠAΠ + sQQᵀ in Fortran order, and s. `image` is AQ, and A is overwritten."""
    from scipy.linalg.blas import dgemm

    if not Q.size:
        return A.T, 1.0
    # On the scale of A's entries, so that rounding harms neither part.
    shift = float(max(A.max(), -A.min())) or 1.0
    half = image - Q @ (Q.T @ image + shift * np.eye(Q.shape[1])) / 2
    left, right = np.hstack([Q, half]), np.hstack([half, Q])
    return dgemm(-1.0, left, right, 1.0, A.T, trans_b=True, overwrite_c=True), shift


def project(Q: Floats, values: Floats) -> Floats:
    """Return Π·values."""
    return values - Q @ (Q.T @ values)
