"""The tiles of a picture as measurements of a better one, with black at -1 and white at 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.io.images.picture_scan import PictureScan
from ddfire_med.likelihoods import Likelihood, PoissonEmission, Quantised
from ddfire_med.prepare.batch import Batch, Plan
from ddfire_med.prepare.images.levels import COARSE_SHARE
from ddfire_med.prepare.images.noise import picture_sigma
from ddfire_med.problem import Problem
from ddfire_operators import Convolution, Diagonal, LinearOperator, Separable
from ddfire_operators.images import bicubic

SMALLEST_NOISE = 0.005
DITHER = 0.1  # of a step between levels: the noise that a quantised picture is taken to have had
MAX_LEVELS = 4096


@dataclass(frozen=True, eq=False)
class _Model:
    """The prior sees `(value - grey) / unit`."""

    grey: float
    unit: float
    sigma: float
    likelihood: Likelihood | None


def plan(scan: PictureScan) -> Plan:
    volume, model, task = scan.volume.blank((1, scan.factor, scan.factor)), _model(scan), _task(scan)
    if scan.holes is not None:
        np.copyto(volume.image, scan.volume.image, where=~scan.holes)
    options: dict[str, Any] = {}
    if task == "denoise":
        options = {"nfe": 4, "sigma_start": round(model.sigma, 5), "sigma_end": round(model.sigma, 5)}
    return Plan(volume, partial(_batches, scan, model), task=task, solver_options=options)


def _task(scan: PictureScan) -> str:
    """The benchmark task that is most like it, and whose settings suit it."""
    if scan.holes is not None:
        return "random-inpaint"
    if scan.wanted.task == "deblur":
        return "gaussian-blur" if scan.wanted.blur else "motion-blur"
    return "poisson" if scan.wanted.photons else scan.wanted.task


def _model(scan: PictureScan) -> _Model:
    """Pictures of more than 8 bits seldom use their whole range, so their own brightest pixel is white."""
    image, wanted = scan.volume.image, scan.wanted
    black = min(float(image.min()), 0)
    white = 255 if getattr(scan.volume.header, "dtype", None) == np.uint8 else float(image.max())
    unit = (white - black) / 2 or 1
    grey, given = black + unit, wanted.noise and wanted.noise / unit
    if wanted.photons:
        if black < 0 or given:
            raise InputError("photons needs values from 0 up, and takes the place of noise")
        return _Model(grey, unit, 0, PoissonEmission(wanted.photons * unit, wanted.photons * unit))
    if wanted.task == "dequantise":
        levels = (np.unique(image).astype(float) - grey) / unit
        if not 2 <= len(levels) <= MAX_LEVELS:
            raise InputError(f"dequantise takes from 2 to {MAX_LEVELS} levels, and it has {len(levels)}")
        sigma = given or max(DITHER * float(np.median(np.diff(levels))), SMALLEST_NOISE)
        return _Model(grey, unit, sigma, Quantised(((levels[1:] + levels[:-1]) / 2).tolist()))
    if not given:
        usable = (
            (image > black).all(0) & (image < white).all(0) & (True if scan.holes is None else ~scan.holes)
        )
        finest = wanted.task != "denoise"  # blur and shrinking leave detail at all other frequencies
        share = {"superresolve": COARSE_SHARE, "inpaint": 0}.get(wanted.task, 1)
        given = (
            share and share * picture_sigma(torch.from_numpy(image), torch.from_numpy(usable), finest) / unit
        )
    return _Model(grey, unit, max(given, SMALLEST_NOISE), None)


def _batches(scan: PictureScan, model: _Model, device: torch.device, size: int | None) -> Iterator[Batch]:
    for number in range(len(scan)):
        yield _batch(scan, model, number, device)


def _batch(scan: PictureScan, model: _Model, number: int, device: torch.device) -> Batch:
    tile = scan.tiles[number]
    values = torch.from_numpy(scan.volume.image[:, *tile.window]).to(device).contiguous()[None]
    y = scan.wanted.photons * values if scan.wanted.photons else (values - model.grey) / model.unit
    known = torch.ones_like(y)
    if scan.holes is not None:
        known *= torch.from_numpy(~scan.holes[tile.window]).to(device)
    A: LinearOperator
    if scan.kernel is not None:
        A = Convolution(torch.from_numpy(scan.kernel).to(device), y.shape[1:])
    elif scan.factor > 1:
        A = Separable(bicubic(y.shape[2], scan.factor), bicubic(y.shape[3], scan.factor), y.shape[1]).to(
            device
        )
    else:
        A = Diagonal(known)

    def to_image(x: Tensor) -> Tensor:
        image = (A.inside(x) if isinstance(A, Convolution) else x) * model.unit + model.grey
        return image if scan.holes is None else image.where(known == 0, values)

    def store(total: np.ndarray, images: np.ndarray) -> None:
        tile.add(total, images[0] if scan.holes is None else images[0] * scan.holes[tile.window])

    problem = Problem(A, known * y, model.sigma, model.likelihood)
    return Batch([number], problem, to_image, torch.tensor([model.sigma * model.unit]), store=store)
