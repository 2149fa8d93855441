"""A sinogram to problems on the prior's scale, and back."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ddfire_med.io.ct.sinogram import Sinogram
from ddfire_med.io.volume import Volume
from ddfire_med.likelihoods import Likelihood, PoissonTransmission, Shifted
from ddfire_med.prepare.batch import Batch, Plan, slices_that_fit
from ddfire_med.prepare.ct.defects import faulty, mended, stripes
from ddfire_med.prepare.ct.detector import read_row
from ddfire_med.prepare.ct.noise import noise_curve
from ddfire_med.prepare.ct.survey import Survey, survey
from ddfire_med.problem import Problem
from ddfire_operators import ConeBeam, Projector
from ddfire_operators.batch import centre, per_sample
from ddfire_operators.ct.fbp import filtered_back_projection

# No image of square pixels fits real projections exactly. This is the error allowed in each ray, in
# pixels of water; without it the rays through air, whose noise is tiny, outweigh all the others.
# Inconsistent data is allowed more, up to the second figure.
MODEL_ERROR = 0.3, 2.0
MARGIN = 2  # slices that a slab shares with each of its neighbours, and does not keep
FEWEST_NEIGHBOURS = 8  # slices that make a picture when seen from the side


def plan(scan: Sinogram, rows: Sequence[int] | None = None) -> Plan:
    """`rows` limits the survey, for a quick look."""
    found = survey(scan, rows)
    geometry, counts = found.scan.geometry, found.scan.counts
    findings: dict[str, Any] = {"centre": round(geometry.centre, 2), "grid": list(found.grid.image_shape)}
    findings["arc_deg"] = round(float(np.ptp(geometry.angles_deg)), 2)
    findings["inconsistency"] = round(found.model_error, 5)
    findings["wander_pixels"] = round(found.wander, 2)
    if counts:
        findings |= {"units_per_photon": counts.units_per_photon, "electronic_noise": counts.electronic_noise}
    neighbours = scan.slice_spacing_mm is not None and len(scan) >= FEWEST_NEIGHBOURS
    return Plan(_blank_volume(scan), partial(_batches, found, neighbours), neighbours, findings, "ct")


def _blank_volume(scan: Sinogram) -> Volume:
    """In the geometry's own coordinates. Without a slice spacing, voxels are taken to be cubes."""
    image, mm = np.zeros((len(scan), *scan.image_size), np.float32), scan.geometry.pixel_mm
    if "lengths" in scan.unknown:
        return Volume(image, "1/pixel", modality="ct")
    depth = scan.slice_spacing_mm or mm
    affine = np.diag([mm, -mm, depth, 1])
    affine[:3, 3] = -np.diag(affine)[:3] * (np.array(image.shape[::-1]) - 1) / 2
    affine[2, 3] *= isinstance(scan.geometry, ConeBeam)
    return Volume(image, "1/mm" if scan.water_mu_per_mm is None else "HU", (depth, mm, mm), affine, "ct")


def _batches(found: Survey, neighbours: bool, device: torch.device, size: int | None) -> Iterator[Batch]:
    """A cone whole, neighbours in overlapping slabs, or runs of slices that the projector traces together."""
    scan, grid = found.scan, found.grid
    unit = scan.water_mu_per_mm
    if unit is None and scan.slice_spacing_mm:
        unit = float(_typical_attenuation(found, [found.fullest]))
    if isinstance(grid, ConeBeam):
        yield _batch(found, range(grid.detector_rows), range(len(scan)), unit, device)
        return
    slice_bytes = 120 * math.prod(grid.image_size) + 80 * math.prod(grid.sinogram_shape)
    fitting = slices_that_fit(slice_bytes, device, cpu_bytes=2**31 if neighbours else 2**30)
    size = size or min(fitting, 32 if neighbours or device.type == "cuda" else 8)
    if neighbours:
        slabs = _slabs(len(scan), max(size, FEWEST_NEIGHBOURS))
    else:
        slabs = [(run := range(len(scan))[first : first + size], run) for first in range(0, len(scan), size)]
    for rows, kept in slabs:
        yield _batch(found, rows, kept, unit, device)


def _slabs(count: int, size: int) -> list[tuple[range, range]]:
    """The slices that each slab solves, and those that it keeps. Slabs are even, so that none is thin."""
    slabs = max(math.ceil((count - 2 * MARGIN) / (size - 2 * MARGIN)), 1)
    cuts = [0, *(MARGIN + (count - 2 * MARGIN) * n // slabs for n in range(1, slabs)), count]
    return [(range(max(a - MARGIN, 0), min(b + MARGIN, count)), range(a, b)) for a, b in pairwise(cuts)]


def _batch(found: Survey, rows: range, kept: range, common: float | None, device: torch.device) -> Batch:
    """`common` is the attenuation that the prior takes for water; without it each slice has its own."""
    scan, grid, cone = found.scan, found.grid, isinstance(found.grid, ConeBeam)
    unit = (_typical_attenuation(found, rows) if common is None else torch.tensor([common])).to(device)
    y, likelihood = _measurements(scan, rows, lambda x: (x[None, None] if cone else x[:, None]).to(device))
    projector, pixel = Projector(grid).to(device), grid.pixel_mm * unit
    error = (found.model_error / pixel).clamp(*MODEL_ERROR) * pixel
    if likelihood:
        problem = Problem(projector.weighted(per_sample(unit, y)), y, error, likelihood)
        variance = problem.approximation()[1]
    else:
        variance = noise_curve(y.flatten(0, -3)).view_as(y)
        weights = (variance + per_sample(error, y) ** 2).rsqrt_()
        problem = Problem(projector.weighted(weights * per_sample(unit, y)), weights * y, 1.0)
    window: Any = [centre(*sizes) for sizes in zip(grid.image_shape, scan.geometry.image_shape, strict=True)]

    def to_image(x: Tensor) -> Tensor:
        x = (1000 * (x - 1) if scan.water_mu_per_mm else x * per_sample(unit, x))[:, 0][(..., *window)]
        return x[0] if cone else x[kept.start - rows.start :][: len(kept)]

    return Batch(
        list(kept), problem, to_image, variance.flatten(1).mean(1).sqrt(), [0] if cone else list(rows)
    )


def _measurements(
    scan: Sinogram, rows: Sequence[int], as_batch: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Likelihood | None]:
    """Photons with their likelihood, or else line integrals, cleared of the detector's defects."""
    y, beams = np.empty((len(rows), *scan.values.shape[1:]), np.float32), []
    axis = scan.geometry.centre
    for index, values in zip(rows, y, strict=True):
        row = read_row(scan, index)
        dead = faulty(row.integrals, axis)
        integrals = mended(row.integrals, dead)
        if row.transmission is None or row.beam is None:
            values[:] = integrals - stripes(integrals, axis)
        else:
            values[:] = mended(row.transmission, dead) * np.exp(stripes(integrals, axis)) * row.beam
            beams.append(row.beam)
    if not (scan.counts and (gain := scan.counts.units_per_photon)):
        return as_batch(torch.from_numpy(y)), None

    y /= gain
    beam = as_batch(torch.from_numpy(np.stack(np.broadcast_arrays(*beams)))) / gain
    noise, incident = (scan.counts.electronic_noise or 0) / gain, float(beam.max())
    poisson = PoissonTransmission(incident, scan.counts.background / gain, noise)
    return as_batch(torch.from_numpy(y)), Shifted(poisson, (incident / beam).log())


def _typical_attenuation(found: Survey, rows: Sequence[int]) -> Tensor:
    """The value of the bulk of the object in each of these rows, which the prior will take for water.

    A median weighted by mass ignores both the air around a small object and specks of metal.
    """
    integrals = torch.from_numpy(np.stack([read_row(found.scan, index).integrals for index in rows]))
    images = filtered_back_projection(integrals[:, None], found.grid.plane())
    values = F.adaptive_avg_pool2d(images, 64).flatten(1).clamp(min=0).sort(1).values
    mass = values.cumsum(1)
    return values.gather(1, torch.searchsorted(mass, mass[:, -1:] / 2))[:, 0].clamp(min=1e-12)
