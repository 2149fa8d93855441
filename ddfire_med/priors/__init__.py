"""Denoisers that also report their own error: the diffusion priors."""

from ddfire_med.priors.base import Prior
from ddfire_med.priors.files import BUNDLED, load_prior
from ddfire_med.priors.trained import Description, TrainedPrior

__all__ = ["BUNDLED", "Description", "Prior", "TrainedPrior", "load_prior"]
