"""Measurements that are not `A x` plus Gaussian noise: the generalised linear model."""

from ddfire_med.likelihoods.base import Likelihood, Shifted
from ddfire_med.likelihoods.heavy_tailed import StudentT
from ddfire_med.likelihoods.magnitude import Magnitude
from ddfire_med.likelihoods.poisson import PoissonEmission, PoissonTransmission
from ddfire_med.likelihoods.quantised import Quantised

__all__ = [
    "Likelihood",
    "Magnitude",
    "PoissonEmission",
    "PoissonTransmission",
    "Quantised",
    "Shifted",
    "StudentT",
]
