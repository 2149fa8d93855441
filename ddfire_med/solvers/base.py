"""The solver interface, which built-in and third-party plugins share."""

import math
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args, get_origin, get_type_hints

import torch
from torch import Tensor

from ddfire_med import plugins
from ddfire_med.errors import InputError, SolverError
from ddfire_med.priors import Prior
from ddfire_med.problem import Problem
from ddfire_med.solvers.noise import Noise

Tunings = Mapping[str, Mapping[str, Any]]
TUNINGS: Mapping[str, Tunings] = tomllib.loads(Path(__file__).with_name("tunings.toml").read_text("utf-8"))


def option(default: Any, help: str, low: float = -math.inf, high: float = math.inf) -> Any:
    """A solver's field, with the help text of its flag and, for a number, the range that it may take."""
    return field(default=default, metadata={"help": help, "range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Solver(ABC):
    """A frozen dataclass of options. Each field becomes a command-line flag."""

    presets: ClassVar[Tunings] = {}
    tunings: ClassVar[Tunings] = {}
    """Other defaults for `mri`, `ct` or a natural-image task. A preset sets them aside."""
    modality: ClassVar[str | None] = None
    """`mri` or `ct` for a solver that makes sense for only one of them."""
    compacts: ClassVar[bool] = False
    """Whether it takes the problem in its cheapest form, whose operator and data may be of another kind."""

    def __post_init__(self) -> None:
        kinds = get_type_hints(type(self))
        for each in fields(self):
            value, kind = getattr(self, each.name), kinds[each.name]
            if get_origin(kind) is Literal and value not in get_args(kind):
                raise InputError(f"{each.name} must be one of {', '.join(get_args(kind))}, not {value!r}")
            low, high = each.metadata.get("range", (-math.inf, math.inf))
            if kind in (int, float) and not (isinstance(value, int | kind) and low <= value <= high):
                number = "a whole number" if kind is int else "a number"
                raise InputError(f"{each.name} must be {number} from {low:g} to {high:g}, not {value!r}")

    @classmethod
    def preset(cls, name: str, **options: Any) -> Self:
        """The solver with a named set of options, which `options` override."""
        if name not in cls.presets:
            raise InputError(
                f"{cls.__name__} has no preset {name!r}; it has: {', '.join(cls.presets) or 'none'}"
            )
        return cls(**{**cls.presets[name], **options})

    @property
    def network_calls(self) -> int:
        """How often one solve calls the prior. With 0, no prior is loaded."""
        return getattr(self, "nfe", 0)

    def bundled_prior(self, modality: str, task: str | None) -> str:
        """The prior that it takes by default."""
        return modality

    @abstractmethod
    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        """The images, (batch, *image_shape). Draw all random numbers from `noise`.

        The problem is Gaussian, unless the solver has a field `glm` that is true.
        """

    def __call__(self, problem: Problem, prior: Prior | None = None, seed: int | Noise = 0) -> Tensor:
        """Solve in full precision and without gradients, and refuse a result that is not finite."""
        device = problem.y.device
        noise = seed if isinstance(seed, Noise) else Noise(seed, range(len(problem.y)), device)
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            problem = problem if getattr(self, "glm", False) else problem.gaussian
            problem = problem.compact() if self.compacts else problem
            images = self.solve(problem, _no_prior if prior is None else prior, noise)
        if not images.isfinite().all():
            raise SolverError(
                f"{type(self).__name__} gave NaN or infinity; is the image on the prior's scale?"
            )
        return images


def _no_prior(noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    raise InputError("this solver needs a prior")


def make_solver(name: str, preset: str | None = None, task: str | None = None, **options: Any) -> Solver:
    """The solver that is registered under `name`, with these options on top of those for the task."""
    found = plugins.load(plugins.SOLVERS, name, Solver)
    known = [each.name for each in fields(found)]
    if unknown := sorted(options.keys() - known):
        raise InputError(
            f"the solver {name!r} has no option {unknown[0]!r}; it has: {', '.join(known) or 'none'}"
        )
    if preset is not None:
        return found.preset(preset, **options)
    tuned = dict(found.tunings.get(task or "", {}))
    if options.get("sigma_end", 0) > tuned.get("sigma_start", math.inf):
        del tuned["sigma_start"]
    return found(**tuned | options)
