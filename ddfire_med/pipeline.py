"""The one path from raw data to images: read, prepare, solve, write."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ddfire_med.errors import InputError, SolverError, naming
from ddfire_med.io.destination import Destination
from ddfire_med.io.hints import Hints, Source, path_of
from ddfire_med.io.readers import Scan, open_scan
from ddfire_med.io.volume import Volume
from ddfire_med.prepare import prepare
from ddfire_med.priors import Prior, load_prior
from ddfire_med.priors.volumes import Slicewise
from ddfire_med.record import make_record
from ddfire_med.solvers import Noise, Solver, make_solver

_BAR = {"bar_format": "{l_bar}{bar}| {n:.1f}/{total} slices [{elapsed}<{remaining}]", "mininterval": 0.5}

FilePath = str | PathLike[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class Reconstruction(Volume):
    """A volume with the record of how it was made, and its file if one was written."""

    record: dict[str, Any]
    path: Path | None


def reconstruct(
    source: Source,
    out: FilePath | None = None,
    *,
    solver: str | Solver = "fire",
    prior: FilePath | Prior | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
    batch_size: int | None = None,
    format: str = "nifti",
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> Reconstruction:
    """Reconstruct a raw file or an array, and write the result into the folder `out` if one is given.

    The prior defaults to the bundled one for the modality. `options` describe a plain array (`mask`,
    `maps`, `trajectory`, `axes`, `image_size`, `variable`, `geometry`), or go to a solver that is given
    by name (`nfe`, `preset` and so on). Raises `InputError` or `SolverError`, naming the file.
    """
    started = time.perf_counter()
    hints = Hints(**{field.name: options.pop(field.name, None) for field in fields(Hints)})
    if isinstance(solver, str):
        solver = make_solver(solver, **options)
    elif options:
        raise InputError(
            f"{', '.join(options)}: give options to the solver itself, or give the solver by name"
        )
    if seed < 0 or (batch_size is not None and batch_size < 1):
        raise InputError("the seed must be 0 or more, and the batch size 1 or more")
    device = choose_device(device)
    path = path_of(source)

    with naming(path), open_scan(source, hints) as scan:
        if solver.modality not in (None, scan.modality):
            raise InputError(
                f"{type(solver).__name__} is for {solver.modality}, and this is {scan.modality} data"
            )
        if not solver.network_calls:
            prior = None
        elif not callable(prior):
            prior = load_prior(scan.modality if prior is None else prior, device)
        destination = None if out is None else Destination(Path(out), path, format, overwrite)
        with (
            _explaining_memory(),
            tqdm(total=len(scan), desc=path and path.name, disable=not progress, **_BAR) as bar,
        ):
            volume, figures = _solve(scan, solver, prior, seed, device, batch_size, bar)

    record = make_record(path, scan, volume, solver, prior, device)
    record |= {
        "hints": hints.described(),
        "seed": seed,
        **figures,
        "seconds": round(time.perf_counter() - started, 3),
    }
    if destination:
        destination.write(volume, record)
    return Reconstruction(**vars(volume), record=record, path=destination.image if destination else None)


@contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise SolverError("the GPU ran out of memory; try a smaller --batch-size") from error


def choose_device(name: str | torch.device) -> torch.device:
    """`auto` is CUDA where there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    known = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    known += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if str(name) not in known:
        raise InputError(f"the device {str(name)!r} is not available; there is: auto, {', '.join(known)}")
    return torch.device(name)


def _solve(
    scan: Scan,
    solver: Solver,
    prior: Prior | None,
    seed: int,
    device: torch.device,
    batch_size: int | None,
    bar: tqdm,
) -> tuple[Volume, dict[str, Any]]:
    """The volume, and the record's figures for each slice."""

    def counted(noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        assert prior is not None
        bar.update(min(len(batch.slices) / solver.network_calls, len(scan) - bar.n))
        return prior(noisy, sigma)

    noise_sigma, residual = np.zeros((2, len(scan)))
    done = 0
    # Freeing one large block makes glibc reuse blocks up to that size, and not fetch fresh pages from
    # the kernel for every temporary. That is a fifth of the time on a CPU.
    torch.empty(31 << 20, dtype=torch.uint8)
    with torch.no_grad(), torch.autocast(device.type, enabled=False):
        plan = prepare(scan)
        for batch in plan.batches(device, batch_size):
            noise = Noise(seed, batch.samples or batch.slices, device)
            x = solver(batch.problem, None if prior is None else Slicewise(counted, plan.neighbours), noise)
            plan.volume.fill(batch.slices, batch.to_image(x).cpu().numpy(), scan.across)
            noise_sigma[batch.slices] = batch.by_slice(batch.noise_sigma)
            problem = batch.problem.gaussian
            ratio = problem.misfit(x) / (problem.measurements * problem.noise_variance)
            residual[batch.slices] = batch.by_slice(ratio.sqrt())
            done += len(batch.slices)
            bar.update(done - bar.n)
    bar.update(len(scan) - bar.n)
    figures = {"noise_sigma": noise_sigma, "data_residual": residual}
    rounded = {name: [float(f"{value:.4g}") for value in values] for name, values in figures.items()}
    return plan.volume, {"found": plan.findings, **rounded}
