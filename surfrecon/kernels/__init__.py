"""Kernels, and the rules that combine them."""

from surfrecon.kernels.base import Kernel
from surfrecon.kernels.distance import Gaussian, Matern, Polyharmonic, Wendland, radial

__all__ = ["Gaussian", "Kernel", "Matern", "Polyharmonic", "Wendland", "radial"]
