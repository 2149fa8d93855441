"""The planes of an image as measurements of better ones."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.io.images.scan import ImageScan
from ddfire_med.likelihoods import Magnitude
from ddfire_med.prepare.batch import Batch, Plan, slices_that_fit
from ddfire_med.prepare.images.levels import CT_MARGIN, Levels, measure, outside
from ddfire_med.prepare.images.noise import colour
from ddfire_med.problem import Problem
from ddfire_operators import Diagonal, LinearOperator, Separable, Whitened
from ddfire_operators.images import FWHM, averaging, gaussian_blur


def plan(scan: ImageScan) -> Plan:
    levels, volume = measure(scan), scan.volume.blank(scan.factors)
    if scan.wanted.blur and scan.volume.voxel_mm is None:
        raise InputError("blur is in millimetres, and the image has no pixel size")
    numbers = np.arange(len(scan))
    if scan.holes is not None:  # planes without holes stay as they are
        volume.image[:] = scan.volume.image
        marked = np.moveaxis(scan.holes, scan.across, 0).sum((1, 2)) > 0
        numbers = numbers[marked[numbers % len(marked)]]
    batches = partial(_batches, scan, levels, numbers.tolist())
    return Plan(volume, batches, solver_options=_fire_options(scan, levels))


def _fire_options(scan: ImageScan, levels: Levels) -> dict[str, Any]:
    """Only holes need filling from noise. The other tasks start close, and stay quiet."""
    quick = {"nfe": 10, "quiet": 1.0}
    if scan.wanted.task != "denoise":
        return {} if scan.wanted.task == "inpaint" else quick | {"sigma_start": 0.15}
    sigma = levels.sigma * (CT_MARGIN if scan.modality == "ct" else 1)
    sigmas = {"sigma_start": round(2.3 * sigma, 5), "sigma_end": round(0.44 * sigma, 5)}
    return quick | sigmas | {"momentum": 0.0, "cg_iterations": 3, "output": "denoised"}


def _batches(
    scan: ImageScan, levels: Levels, numbers: list[int], device: torch.device, size: int | None
) -> Iterator[Batch]:
    planes = scan.volume.planes(scan.across)
    pixels = planes[0, 0].size * math.prod(scan.factors)
    size = size or slices_that_fit(200 * pixels, device, cpu_bytes=2**26)
    dtype = torch.complex64 if scan.modality == "mri" else torch.float32
    shared = _degradation(scan, planes.shape[2:], dtype).to(device)
    for first in range(0, len(numbers), size):
        chosen = numbers[first : first + size]
        values = planes[np.divmod(chosen, planes.shape[1])][:, None]
        if scan.holes is None:
            yield _batch(scan, levels, chosen, values, shared, None)
        else:
            marks = np.moveaxis(scan.holes, scan.across, 0)[np.mod(chosen, planes.shape[1]), None]
            holes = torch.from_numpy(marks).to(device)
            yield _batch(scan, levels, chosen, values, shared.weighted(~holes), holes)


def _degradation(scan: ImageScan, size: tuple[int, ...], dtype: torch.dtype) -> LinearOperator:
    axes = [axis for axis in range(3) if axis != scan.across]
    if scan.wanted.task in ("denoise", "inpaint"):
        return Diagonal(torch.ones(1, 1, *size, dtype=dtype))
    if scan.wanted.blur and (mm := scan.volume.voxel_mm):
        matrices = [
            gaussian_blur(n, scan.wanted.blur / FWHM / mm[a]) for n, a in zip(size, axes, strict=True)
        ]
    else:
        matrices = [averaging(n, scan.factors[a]) for n, a in zip(size, axes, strict=True)]
    return Separable(matrices[0], matrices[1], dtype=dtype)


def _batch(
    scan: ImageScan,
    levels: Levels,
    chosen: list[int],
    values: np.ndarray,
    A: LinearOperator,
    holes: Tensor | None,
) -> Batch:
    given, kept = (torch.from_numpy(x).to(A.device) for x in (values, outside(scan, values)))
    y = ((given - levels.zero) / levels.unit).masked_fill(kept if holes is None else kept | holes, 0)
    if scan.modality == "mri" and scan.wanted.task == "denoise":
        problem = Problem(A, y.clamp(min=0), levels.sigma, Magnitude())
    elif scan.modality == "mri":
        # A free phase could hide any detail from an average. So it is zero, and the noise floor comes off.
        problem = Problem(A, (y**2 - levels.sigma**2).clamp(min=0).sqrt().to(A.dtype), levels.sigma)
    elif levels.spectrum is None:
        problem = Problem(A, y, levels.sigma)
    else:
        level = CT_MARGIN * levels.sigma * levels.unevenness(y)
        whitened = Whitened(A, level, colour(levels.spectrum, y.shape[-2:]).to(y.device))
        problem = Problem(whitened, whitened.whiten(y), 1.0)

    def to_image(x: Tensor) -> Tensor:
        """What was outside the scan, or outside the holes, comes back as it was."""
        image = (x.abs() if x.is_complex() else x) * levels.unit + levels.zero
        unchanged, before = (
            torch.nn.functional.interpolate(each.float(), x.shape[-2:], mode="nearest-exact")
            for each in (kept if holes is None else ~holes, given)
        )
        return torch.where(unchanged > 0, before, image)[:, 0]

    return Batch(chosen, problem, to_image, torch.full((len(chosen),), levels.sigma * levels.unit))
