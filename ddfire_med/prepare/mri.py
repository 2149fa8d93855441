"""Cartesian k-space to a SENSE problem with white noise, and back."""

import math
from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor

from ddfire_med.io.scan import KSpace
from ddfire_med.io.volume import Volume
from ddfire_med.prepare.batch import Batch, slices_that_fit
from ddfire_med.prepare.espirit import calibration_block, espirit, root_sum_of_squares
from ddfire_med.prepare.noise import noise_covariance, whitening
from ddfire_med.problem import Problem
from ddfire_operators import LinearOperator, MaskedFourier, Sense
from ddfire_operators.batch import centre, per_sample
from ddfire_operators.mri.fourier import fft, ifft

VIRTUAL_COILS = 16
SUPPORT = 0.85  # the ESPIRiT eigenvalue below which a pixel is outside the object
SMALLEST_NOISE = 0.001  # on the prior's scale: coil maps are never exact, even for noise-free data


def blank_volume(scan: KSpace) -> Volume:
    return Volume(np.zeros((len(scan), *scan.image_size), np.float32), "magnitude", scan.voxel_mm)


def batches(scan: KSpace, device: torch.device, size: int | None) -> Iterator[Batch]:
    """Runs of up to `size` slices with the same sampling. Slices without data are left out."""
    size = size or slices_that_fit(80 * math.prod(scan.samples.shape[1:]), device, cpu_bytes=2**25)
    slices = ((index, scan.read(index)) for index in range(len(scan)))
    for _, run in groupby(slices, key=lambda item: _sampling(item[1]).tobytes()):
        while chunk := list(islice(run, size)):
            if (mask := torch.from_numpy(_sampling(chunk[0][1])).to(device)).any():
                kspace = torch.stack([torch.from_numpy(samples).to(device) for _, samples in chunk])
                yield _prepare([index for index, _ in chunk], kspace, mask, scan.image_size)


def _sampling(samples: np.ndarray) -> np.ndarray:
    """Where a slice was measured. Zero padding was not, but a stray zero within a measured line was."""
    nonzero = np.asarray(samples.any(0))
    lines = np.outer(nonzero.any(1), nonzero.any(0))
    return lines if nonzero.sum() >= 0.98 * lines.sum() else nonzero


def _prepare(slices: list[int], kspace: Tensor, mask: Tensor, image_size: tuple[int, int]) -> Batch:
    # Raw units differ by many powers of ten, and their squares would leave the range of float32.
    peak = per_sample(torch.view_as_real(kspace).abs().flatten(1).amax(1), kspace)
    kspace, mask = _crop_readout(kspace / peak, mask, image_size[0])

    whiten, unwhiten, noise_sigma = whitening(noise_covariance(kspace, mask))
    kspace, to_coils = _compress(_mix(whiten, kspace), unwhiten)
    scale = root_sum_of_squares(ifft(kspace)).flatten(1).quantile(0.99, dim=1).clamp(min=1e-12)
    operator, gain = _encoding(kspace, mask, noise_sigma, to_coils)
    gain = gain * peak * per_sample(scale, peak)
    rows, columns = map(centre, mask.shape, image_size)

    problem = Problem(
        operator, kspace / per_sample(scale, kspace), (noise_sigma / scale).clamp(min=SMALLEST_NOISE)
    )
    return Batch(
        slices, problem, lambda x: (x.abs() * gain)[:, 0, rows, columns], noise_sigma * peak.flatten()
    )


def _encoding(
    kspace: Tensor, mask: Tensor, noise_sigma: Tensor, to_coils: Tensor
) -> tuple[LinearOperator, Tensor | float]:
    """The operator, and the root sum of squares that the real coils give for an image of ones."""
    if kspace.shape[1] == 1:
        return MaskedFourier(mask), 1.0
    maps, eigenvalues = espirit(kspace[..., *calibration_block(mask)], mask.shape, noise_sigma)
    maps *= _without_holes(eigenvalues > SUPPORT)
    return Sense(maps, mask), root_sum_of_squares(_mix(to_coils, maps))


def _without_holes(support: Tensor) -> Tensor:
    """Adds each pixel that has support on all four sides: dark anatomy has low eigenvalues too."""
    enclosed = torch.ones_like(support)
    for axis in (-2, -1):
        before = support.cumsum(axis)
        enclosed &= (before > 0) & (before < before.amax(axis, keepdim=True))
    return support | enclosed


def _crop_readout(kspace: Tensor, mask: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """Remove readout oversampling, which loses nothing if every line is complete."""
    if rows == len(mask) or (mask != mask[0]).any():
        return kspace, mask
    return fft(ifft(kspace, [-2])[..., centre(len(mask), rows), :], [-2]), mask[:rows]


def _compress(kspace: Tensor, to_coils: Tensor) -> tuple[Tensor, Tensor]:
    """Keep the strongest `VIRTUAL_COILS` principal components, and extend the way back to the real coils."""
    if kspace.shape[1] <= VIRTUAL_COILS:
        return kspace, to_coils
    samples = kspace.flatten(2)
    basis = torch.linalg.eigh(samples @ samples.mH).eigenvectors[..., -VIRTUAL_COILS:]
    return _mix(basis.mH, kspace), to_coils @ basis


def _mix(matrix: Tensor, coils: Tensor) -> Tensor:
    return (matrix @ coils.flatten(2)).unflatten(2, coils.shape[2:])
