"""MRI and CT reconstruction with a diffusion prior. For research, not diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ddfire_med.errors import InputError, SolverError
    from ddfire_med.io.plugin import Reader
    from ddfire_med.likelihoods import Likelihood
    from ddfire_med.pipeline import Reconstruction, reconstruct, restore
    from ddfire_med.priors import Prior, PriorPlugin, load_prior
    from ddfire_med.problem import Problem
    from ddfire_med.solvers import FIRE, DDfire, Solver

__all__ = [
    "FIRE",
    "DDfire",
    "InputError",
    "Likelihood",
    "Prior",
    "PriorPlugin",
    "Problem",
    "Reader",
    "Reconstruction",
    "Solver",
    "SolverError",
    "load_prior",
    "reconstruct",
    "restore",
]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts without torch."""
    if name in __all__:
        for module in ("errors", "io.plugin", "problem", "priors", "solvers", "pipeline"):
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
