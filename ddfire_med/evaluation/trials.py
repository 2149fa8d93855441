"""One reference under one task, and what each method makes of it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddfire_med.case import Case
from ddfire_med.errors import InputError, naming
from ddfire_med.evaluation.methods import Method
from ddfire_med.evaluation.references import Reference, beside, read_any, square
from ddfire_med.evaluation.tasks import PhaseRetrieval, Task
from ddfire_med.io.destination import read_record
from ddfire_med.io.formats import SUFFIXES
from ddfire_med.io.hints import Hints
from ddfire_med.io.readers import open_scan
from ddfire_med.likelihoods import Shifted
from ddfire_med.problem import Problem
from ddfire_med.settings import choose_device
from ddfire_med.solvers import Noise
from ddfire_med.solvers.hio import HIO
from ddfire_operators import OversampledFourier


class Attempt(NamedTuple):
    """`image` is on the reference's scale."""

    label: str
    reference: Reference
    image: np.ndarray
    calls: int | None
    seconds: float | None


@dataclass(frozen=True, eq=False)
class Natural:
    """Of `runs` results, the one that fits the measurements best counts."""

    name: str
    task: Task
    methods: Sequence[Method]
    side: int
    runs: int

    def __call__(self, name: str, path: Path, number: int) -> Iterator[Attempt]:
        if (reference := Reference.of(read_any(path))).modality != "rgb":
            raise InputError(f"the task {self.name} takes pictures")
        reference, shared = (
            replace(reference, image=square(reference.image, self.side)),
            self.methods[0].settings,
        )
        truth = 2 * torch.from_numpy(reference.image)[None].to(choose_device(shared.device)) - 1
        problem, phase = self.task.measure(truth, shared.seed + number), isinstance(self.task, PhaseRetrieval)
        for method in self.methods:
            solver = method.settings.make_solver(self.name)
            if solver.modality or (not getattr(solver, "glm", False) if phase else isinstance(solver, HIO)):
                continue
            prior, started = method.settings.prior_for("rgb", self.name), time.perf_counter()
            runs = [
                solver(problem, prior, Noise(shared.seed, [number], truth.device, n))
                for n in range(self.runs)
            ]
            x = min(runs, key=lambda x: _misfit(problem, x)) if self.runs > 1 else runs[0]
            if isinstance(problem.operator, OversampledFourier):  # no method could know which way is up
                x = _upright(x, truth)
            image = (x[0].clamp(-1, 1).cpu().numpy() + 1) / 2
            yield Attempt(
                method.label,
                reference,
                image,
                self.runs * solver.network_calls,
                time.perf_counter() - started,
            )


@dataclass(frozen=True, eq=False)
class Raw:
    """Reconstructs raw data that has its reference beside it, or that `simulate` makes from a reference."""

    methods: Sequence[Method]
    simulate: Callable[[Path, Path], Path] | None

    def __call__(self, name: str, path: Path, number: int) -> Iterator[Attempt]:
        with TemporaryDirectory() as folder:
            scan = self.simulate(path, Path(folder)) if self.simulate else path
            reference = Reference.of(read_any(beside(scan)))
            with naming(scan), open_scan(scan, Hints(), check=False) as opened:
                modality = opened.modality
            for method in self.methods:
                solver = method.settings.make_solver(modality)
                if solver.modality in (None, modality) and not isinstance(solver, HIO):
                    method.settings.prior_for(modality, modality)  # loading it is not timed
                    result, _ = (
                        Case(scan, Hints(), name).open(method.settings, None).solve(lambda planes: None)
                    )
                    image = reference.scaled(result)
                    yield Attempt(
                        method.label, reference, image, solver.network_calls, result.record["seconds"]
                    )


@dataclass(frozen=True, eq=False)
class Finished:
    """Each folder holds one method's results, under the references' names."""

    folders: Sequence[Path]

    def __call__(self, name: str, path: Path, number: int) -> Iterator[Attempt]:
        reference = Reference.of(truth := read_any(path))
        for folder in self.folders:
            suffixes = (*SUFFIXES.values(), ".nii", ".jpeg", ".tiff")
            if len(found := [file for end in suffixes if (file := folder / f"{name}{end}").exists()]) != 1:
                raise InputError(f"{folder} holds {len(found)} results named {name}, and not one")
            with naming(found[0]):
                result = read_any(found[0])
            if not (
                truth.affine is None
                or result.affine is None
                or np.allclose(truth.affine, result.affine, atol=0.01)
            ):
                raise InputError(f"{found[0]} lies on another grid")
            record = read_record(folder / f"{name}.json")
            calls = record["solver"]["settings"].get("nfe", 0) * record.get("samples", 1) if record else None
            yield Attempt(str(folder), reference, reference.scaled(result), calls, record.get("seconds"))


def _upright(x: Tensor, truth: Tensor) -> Tensor:
    return min(x, x.flip(-2, -1), key=lambda each: float((each - truth).square().sum()))


def _misfit(problem: Problem, x: Tensor) -> float:
    if isinstance(problem.likelihood, Shifted):
        return float(((problem.operator(x) + problem.likelihood.offset).abs() - problem.y).square().sum())
    return float(problem.gaussian.misfit(x))
