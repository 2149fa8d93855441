"""How a case is solved and written, whatever it is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from ddfire_med.errors import InputError
from ddfire_med.io.formats import SUFFIXES
from ddfire_med.priors import Prior, PriorSource, load_prior
from ddfire_med.solvers import Solver, make_solver

FilePath = str | PathLike[str]
MAX_SAMPLES = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    """`docs/usage.md` describes each. Making one finds every fault in them, before any file is opened."""

    solver: str | Solver | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    prior: PriorSource | None = None
    seed: int = 0
    device: str | torch.device = "auto"
    batch_size: int | None = None
    format: str | None = None
    samples: int | None = None
    keep_samples: bool = False
    phase: bool = False
    overwrite: bool = False
    _priors: dict[str | None, Prior] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.options and isinstance(self.solver, Solver):
            raise InputError(
                f"{', '.join(self.options)}: give options to the solver itself, or give the solver by name"
            )
        if self.seed < 0 or (self.batch_size is not None and self.batch_size < 1):
            raise InputError("the seed must be 0 or more, and the batch size 1 or more")
        if self.format not in (None, *SUFFIXES):
            raise InputError(f"format must be one of {', '.join(SUFFIXES)}, not {self.format!r}")
        if self.samples not in (None, *range(2, MAX_SAMPLES + 1)) or (self.keep_samples and not self.samples):
            raise InputError(f"samples must be from 2 to {MAX_SAMPLES}, and keep_samples needs it")
        if self.samples and not self.make_solver().network_calls:
            raise InputError("samples needs a solver that draws them, such as ddfire")
        choose_device(self.device)
        self.make_solver()

    def make_solver(self, task: str | None = None, suggested: Mapping[str, Any] | None = None) -> Solver:
        """`suggested` options suit a case better than the defaults of `fire`. The user's own come first."""
        if isinstance(self.solver, Solver):
            return self.solver
        name = self.solver or ("ddfire" if self.samples else "fire")
        plain = name == "fire" and not self.options.keys() & {"preset", "sigma_start", "sigma_end"}
        return make_solver(name, task=task, **{**(suggested or {} if plain else {}), **self.options})

    def prior_for(self, modality: str, task: str | None = None) -> Prior | None:
        if not (solver := self.make_solver(task)).network_calls:
            return None
        bundled = solver.bundled_prior(modality, task)
        if (key := bundled if self.prior is None else None) not in self._priors:
            source = bundled if self.prior is None else self.prior
            self._priors[key] = load_prior(source, choose_device(self.device))
        return self._priors[key]

    @property
    def parts(self) -> list[str]:
        """What is written besides the image, as `NAME.PART`."""
        drawn = [f"sample{n + 1}" for n in range(self.samples or 0)]
        return ["phase"] * self.phase + ["std"] * bool(drawn) + drawn * self.keep_samples

    @property
    def prior_files(self) -> list[Path]:
        named = [Path(self.prior)] if isinstance(self.prior, str | PathLike) else []
        return [file for path in named for file in (path, *sorted(path.rglob("*"))) if file.is_file()]


def choose_device(name: str | torch.device) -> torch.device:
    """`auto` is CUDA where there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    known = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    known += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if str(name) not in known:
        raise InputError(f"the device {str(name)!r} is not available; there is: auto, {', '.join(known)}")
    return torch.device(name)
