"""Machines on the kernel core. They follow scikit-learn's estimator protocol without needing it."""

from surfrecon.learn.bayesian import BayesianLinearRegression
from surfrecon.learn.clustering import SpectralClustering
from surfrecon.learn.components import KernelCCA, KernelPCA
from surfrecon.learn.fisher import KernelFisher
from surfrecon.learn.local import LocalKernelRidge
from surfrecon.learn.ridge import GaussianProcess, KernelRidge
from surfrecon.learn.smoother import NadarayaWatson
from surfrecon.learn.svm import SVC, SVR, OneClassSVM

__all__ = [
    "SVC",
    "SVR",
    "BayesianLinearRegression",
    "GaussianProcess",
    "KernelCCA",
    "KernelFisher",
    "KernelPCA",
    "KernelRidge",
    "LocalKernelRidge",
    "NadarayaWatson",
    "OneClassSVM",
    "SpectralClustering",
]
