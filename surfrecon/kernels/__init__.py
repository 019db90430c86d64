"""Kernels, and the rules that combine them. `k(X, Y=None)` is the Gram matrix."""

from surfrecon.kernels.base import Kernel
from surfrecon.kernels.check import check_kernel
from surfrecon.kernels.discrete import Pairwise, SetIntersection, Spectrum, WeisfeilerLehman
from surfrecon.kernels.distance import Gaussian, Matern, Polyharmonic, Wendland, radial
from surfrecon.kernels.dot import ExponentialDot, Linear, Polynomial
from surfrecon.kernels.windows import (
    Cosine,
    Epanechnikov,
    GaussianDensity,
    Quartic,
    Triangle,
    Triweight,
    Uniform,
)

__all__ = [
    "Cosine",
    "Epanechnikov",
    "ExponentialDot",
    "Gaussian",
    "GaussianDensity",
    "Kernel",
    "Linear",
    "Matern",
    "Pairwise",
    "Polyharmonic",
    "Polynomial",
    "Quartic",
    "SetIntersection",
    "Spectrum",
    "Triangle",
    "Triweight",
    "Uniform",
    "WeisfeilerLehman",
    "Wendland",
    "check_kernel",
    "radial",
]
