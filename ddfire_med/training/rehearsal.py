"""Random scans of training crops, prepared as real ones are."""

import math
from typing import Any

import numpy as np
import torch
from sigpy.mri import birdcage_maps
from torch import Tensor
from torch.nn import functional as F

from ddfire_med.evaluation import sampling, simulate
from ddfire_med.likelihoods import PoissonTransmission
from ddfire_med.prepare.ct.problems import MODEL_ERROR
from ddfire_med.prepare.mri.coil_maps import SUPPORT
from ddfire_med.prepare.mri.espirit import Espirit
from ddfire_med.problem import Problem
from ddfire_operators import FanBeam, NonCartesianSense, ParallelBeam, Projector, Sense
from ddfire_operators.batch import centre
from ddfire_operators.mri.fourier import fft


def random_scan(crops: Tensor, rng: np.random.Generator) -> tuple[Problem, Tensor]:
    """A problem with a random sampling and noise level, and its true images. MRI crops have two channels."""
    return (_mri if crops.shape[1] == 2 else _ct)(crops, rng)


def _mri(crops: Tensor, rng: np.random.Generator) -> tuple[Problem, Tensor]:
    side, seed = crops.shape[-1], int(rng.integers(2**31))
    x = torch.complex(*crops.unbind(1))[:, None] * (_outline(crops, rng) if rng.random() < 0.7 else 1)
    coils = int(rng.choice([1, 4, 6, 8, 8, 8, 12]))
    maps = _coils(coils, side, rng).to(x)
    acceleration, noise = _spread(rng, *((1.5, 4) if coils == 1 else (2.5, 10))), _spread(rng, 0.003, 0.04)
    if rng.random() < 0.12:
        acceleration, noise = max(acceleration / 3, 1), _spread(rng, 0.001, 0.15)
    central = max(min(round(side * rng.uniform(0.06, 0.12)), int(0.6 * side / acceleration)), 8)
    images = maps * x
    if coils > 1 and rng.random() < 0.9:
        block = _noisy(fft(images), noise, seed)[..., centre(side, 24), centre(side, max(central, 12))]
        found, eigenvalues = Espirit(block, noise).maps((side, side))
        estimated = found[:, 0] * ((eigenvalues > SUPPORT) | (F.avg_pool2d(x.abs(), 9, 1, 4) > 0.05))
    else:
        estimated = maps

    pattern = [
        lambda: sampling.equispaced_lines(side, acceleration, central),
        lambda: sampling.random_lines(side, acceleration, central, seed),
        lambda: sampling.poisson_disc((side, side), 1.5 * acceleration, central, seed),
        lambda: sampling.radial(side, 1.7 * acceleration),
    ][rng.choice(4, p=[0.35, 0.35, 0.12, 0.18])]()
    if pattern.dtype == bool and rng.random() < 0.1:  # partial Fourier
        pattern[..., : round(side * rng.uniform(0.1, 0.35))] = False
    encoding = Sense if pattern.dtype == bool else NonCartesianSense
    A = encoding(estimated, torch.from_numpy(pattern))
    y = _noisy(A.fourier(images), noise, seed + 1)
    y = y * torch.from_numpy(pattern).to(y.device) if pattern.dtype == bool else y
    return Problem(A, y, noise * rng.uniform(0.9, 1.2)), (estimated.conj() * images).sum(1, keepdim=True)


def _coils(count: int, side: int, rng: np.random.Generator) -> Tensor:
    """A ring of coils, each with a smooth random gain and phase of its own. Their squares sum to 1."""
    ring = torch.from_numpy(birdcage_maps((count, side, side), rng.uniform(1.2, 1.8)))
    coarse = torch.from_numpy(rng.normal(0, rng.uniform(0, 0.6), (2, count, 3, 3)))
    maps = ring * torch.complex(*F.interpolate(coarse, side, mode="bicubic", align_corners=True)).exp()
    return maps / maps.norm(dim=0)


def _ct(crops: Tensor, rng: np.random.Generator) -> tuple[Problem, Tensor]:
    side, fan = crops.shape[-1], rng.random() < 0.4
    if rng.random() < 0.08:  # a made object: even, with holes
        crops = (F.avg_pool2d(crops, 9, 1, 4) > rng.uniform(0.5, 1.05)) * rng.uniform(0.85, 1.1)
    fine = F.interpolate(crops, scale_factor=2, mode="bicubic").clamp(min=0)
    fine = fine * _outline(fine, rng)
    whole, kind = 360 if fan else 180, rng.choice(["sparse", "arc", "faint"], p=[0.55, 0.2, 0.25])
    views = side * (_spread(rng, 0.06, 0.4) if kind == "sparse" else _spread(rng, 0.35, 1.2))
    arc = rng.uniform(90, 160) if kind == "arc" else whole
    photons = _spread(rng, 400, 2e5) if kind == "faint" else _spread(rng, 2e4, 1e6)
    angles = rng.uniform(0, 360) * (rng.random() < 0.6) + np.arange(round(views)) * arc / round(views)
    shared: dict[str, Any] = {
        "angles_deg": angles,
        "detectors": round(1.2 * side),
        "image_size": (side, side),
        "pixel_mm": 1,
    }
    geometry = (
        FanBeam(**shared, detector_spacing_mm=2, source_to_axis_mm=2 * side, source_to_detector_mm=4 * side)
        if fan
        else ParallelBeam(**shared, detector_spacing_mm=1)
    )
    water = rng.uniform(0.018, 0.035) * min(160 / side, 1)
    integrals = simulate.line_integrals(water * fine[:, 0].cpu().numpy(), geometry)
    y = torch.from_numpy(simulate.photon_counts(integrals, photons, int(rng.integers(2**31))))[:, None]
    A = Projector(geometry).weighted(torch.tensor(water)).to(crops.device)
    problem = Problem(A, y.to(crops.device), MODEL_ERROR[0] * water, PoissonTransmission(photons))
    return problem if kind == "faint" else problem.gaussian, F.avg_pool2d(fine, 2)


def _outline(crops: Tensor, rng: np.random.Generator) -> Tensor:
    """An ellipse inside the crop, since a scanned object ends."""
    position = torch.linspace(-1, 1, crops.shape[-1], device=crops.device)
    radius = torch.hypot(position[:, None] / rng.uniform(0.8, 1), position / rng.uniform(0.8, 1))
    return torch.sigmoid((0.98 - radius) * crops.shape[-1])


def _noisy(samples: Tensor, sigma: float, seed: int) -> Tensor:
    return torch.from_numpy(simulate.with_noise(samples.cpu().numpy(), sigma, [seed])).to(samples.device)


def _spread(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
