"""Denoisers that also report their own error: the diffusion priors."""

from ddfire_med.priors.base import Prior, PriorPlugin
from ddfire_med.priors.files import BUNDLED
from ddfire_med.priors.loading import PriorSource, load_prior
from ddfire_med.priors.trained import Description, TrainedPrior

__all__ = ["BUNDLED", "Description", "Prior", "PriorPlugin", "PriorSource", "TrainedPrior", "load_prior"]
