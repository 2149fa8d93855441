"""A sinogram to a weighted least-squares problem, and back."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ddfire_med.errors import InputError
from ddfire_med.io.limits import MAX_SIDE
from ddfire_med.io.sinogram import Sinogram
from ddfire_med.io.volume import Volume
from ddfire_med.prepare.batch import Batch, slices_that_fit
from ddfire_med.problem import Problem
from ddfire_operators import Geometry, Projector
from ddfire_operators.batch import centre, per_sample
from ddfire_operators.ct.fbp import filtered_back_projection

# No image of square pixels fits real projections exactly. This is the error allowed in each ray, in
# pixels of water; without it the rays through air, whose noise is tiny, outweigh all the others.
MODEL_ERROR = 0.3


def blank_volume(scan: Sinogram) -> Volume:
    """In the geometry's own coordinates. It gives no slice spacing, so voxels are taken to be cubes."""
    (rows, columns), mm = scan.image_size, scan.geometry.pixel_mm
    affine = np.diag([mm, -mm, mm, 1])
    affine[:2, 3] = -mm * (columns - 1) / 2, mm * (rows - 1) / 2
    unit = "1/mm" if scan.water_mu_per_mm is None else "HU"
    return Volume(np.zeros((len(scan), rows, columns), np.float32), unit, (mm, mm, mm), affine)


def batches(scan: Sinogram, device: torch.device, size: int | None) -> Iterator[Batch]:
    """Runs of up to `size` slices, which the projector traces together."""
    grid = covering_grid(scan)
    slice_bytes = 120 * math.prod(grid.image_size) + 60 * math.prod(scan.values.shape[1:])
    size = size or min(
        slices_that_fit(slice_bytes, device, cpu_bytes=2**30), 32 if device.type == "cuda" else 8
    )
    for first in range(0, len(scan), size):
        slices = list(range(first, min(first + size, len(scan))))
        yield _prepare(slices, *_line_integrals(scan, slices, device), scan, grid)


def _prepare(slices: list[int], integrals: Tensor, variance: Tensor, scan: Sinogram, grid: Geometry) -> Batch:
    water = scan.water_mu_per_mm
    unit = water or _typical_attenuation(filtered_back_projection(integrals, grid))
    weights = (variance / unit**2 + (MODEL_ERROR * grid.pixel_mm) ** 2).rsqrt()
    problem = Problem(Projector(grid, weights), weights * integrals / unit, 1.0)
    rows, columns = map(centre, grid.image_size, scan.image_size)

    def to_image(x: Tensor) -> Tensor:
        return (1000 * (x - 1) if water else x * unit)[:, 0, rows, columns]

    return Batch(slices, problem, to_image, variance.flatten(1).mean(1).sqrt())


def _line_integrals(scan: Sinogram, slices: list[int], device: torch.device) -> tuple[Tensor, Tensor]:
    """The integrals and their noise variance, each (batch, 1, views, detectors)."""
    values = torch.from_numpy(np.stack([scan.read(index) for index in slices])).to(device)[:, None]
    if scan.incident_counts is None:
        return values, _noise_curve(values)
    # A ray's own count would give more weight to the rays whose noise happens to be positive.
    return -(values.clamp(min=0.5) / scan.incident_counts).log(), 1 / _smooth(values).clamp(min=0.5)


def covering_grid(scan: Sinogram) -> Geometry:
    """The geometry, with its image widened if the object reaches beyond it.

    Attenuation that has no pixel to go to would pile up as a bright rim.
    """
    geometry = scan.geometry
    shadow = torch.zeros(scan.values.shape[1:], dtype=torch.bool)
    for index in range(len(scan)):
        integrals, variance = _line_integrals(scan, [index], torch.device("cpu"))
        shadow |= (_smooth(integrals) > 0.02 * integrals.max() + 3 * variance.sqrt())[0, 0]

    tilt, distance = geometry.rays()
    angle, (rows, columns) = geometry.angles[:, None] + tilt, geometry.image_size
    image_edge = ((columns * angle.cos().abs() + rows * angle.sin().abs()) / 2 + 1) * geometry.pixel_mm
    truncated = shadow[:, [0, -1]].float().mean() > 0.01
    if not truncated and (shadow & (distance.abs() > image_edge)).float().mean() < 0.001:
        return geometry
    radius = float(distance[shadow.any(0)].abs().max())
    if (ratio := 2 * radius / geometry.pixel_mm / max(rows, columns)) > 16:
        raise InputError(
            f"the object is {ratio:.0f} times wider than the image; are all lengths in millimetres?"
        )
    radius = min(
        radius * (1.5 if truncated else 1.05), 0.7 * getattr(geometry, "source_to_axis_mm", math.inf)
    )
    rows, columns = (n + 2 * max(int(radius / geometry.pixel_mm - n / 2), 0) for n in (rows, columns))
    if max(rows, columns) > MAX_SIDE:
        raise InputError(
            f"covering the object takes {max(rows, columns)} pixels a side, past the limit of {MAX_SIDE}"
        )
    return replace(geometry, image_size=(rows, columns))


def _smooth(values: Tensor) -> Tensor:
    """The mean over three neighbouring detectors."""
    return F.avg_pool2d(F.pad(values, (1, 1, 0, 0), "replicate"), (1, 3), stride=1)


def _noise_curve(integrals: Tensor) -> Tensor:
    """The noise variance of each ray, from the roughness of the rays with about the same integral.

    Noise grows with attenuation in measured data and is often constant in simulated data.
    """
    roughness = F.pad(integrals, (1, 1, 0, 0), "replicate").diff(n=2).abs().flatten(1)
    order = _smooth(_smooth(integrals)).flatten(1).argsort(dim=1, stable=True)
    groups = roughness.gather(1, order).tensor_split(min(8, order.shape[1]), dim=1)
    # The median of |N(0, 1)| is 0.6745, and a second difference has 6 times the variance.
    curve = torch.stack([group.median(1).values for group in groups], dim=1) ** 2 / (0.6745**2 * 6)
    by_rank = F.interpolate(curve[:, None], order.shape[1], mode="linear")[:, 0]
    return torch.empty_like(by_rank).scatter_(1, order, by_rank).view_as(integrals)


def _typical_attenuation(images: Tensor) -> Tensor:
    """The value of the bulk of each object, which the prior will take for water.

    A median weighted by mass ignores both the air around a small object and specks of metal.
    """
    coarse = F.adaptive_avg_pool2d(images, 64)
    values = coarse.flatten(1).clamp(min=0).sort(1).values
    mass = values.cumsum(1)
    median = values.gather(1, torch.searchsorted(mass, mass[:, -1:] / 2))
    return per_sample(median.clamp(min=1e-12), images)
