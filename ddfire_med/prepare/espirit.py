"""ESPIRiT coil maps (Uecker et al., 2014) for a batch of slices."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_operators.batch import per_sample

SMALLEST_BLOCK = 6
LARGEST_BLOCK = 40


def calibration_block(mask: Tensor) -> tuple[slice, slice]:
    """The largest fully sampled rectangle around the centre of k-space, up to `LARGEST_BLOCK` a side."""
    sampled = mask.cpu().numpy()
    bounds = [[n // 2, n // 2 + 1] for n in sampled.shape]
    for _ in range(LARGEST_BLOCK):
        for axis, side in ((0, 0), (1, 0), (0, 1), (1, 1)):
            trial = [pair.copy() for pair in bounds]
            trial[axis][side] += 1 if side else -1
            low, high = trial[axis]
            fits = low >= 0 and high <= sampled.shape[axis] and high - low <= LARGEST_BLOCK
            if fits and sampled[slice(*trial[0]), slice(*trial[1])].all():
                bounds = trial
    height, width = (high - low for low, high in bounds)
    if min(height, width) < SMALLEST_BLOCK:
        raise InputError(
            f"coil maps need a fully sampled centre of {SMALLEST_BLOCK} x {SMALLEST_BLOCK} or more, "
            f"and this k-space has {height} x {width}"
        )
    return slice(*bounds[0]), slice(*bounds[1])


def espirit(
    calibration: Tensor,
    size: Sequence[int],
    noise_sigma: Tensor | float = 0.0,
    threshold: float = 0.01,
    kernel_width: int = 6,
    iterations: int = 6,
) -> tuple[Tensor, Tensor]:
    """Unit-norm maps (batch, coils, *size) and their eigenvalues (batch, 1, *size), which are near 1
    wherever there is signal.

    `calibration` is fully sampled k-space, (batch, coils, rows, columns). Singular values count as
    signal above `threshold` times the largest, and above what `noise_sigma` alone would give. The
    maps take the phase of a low-resolution image, which leaves little phase in the image itself.
    """
    kernel = [min(kernel_width, (n + 1) // 2) for n in calibration.shape[-2:]]
    lags = _lag_correlation(_signal_projector(calibration, kernel, noise_sigma, threshold), kernel)
    row_waves, column_waves = (_waves(n, 2 * k - 1, lags.device) for n, k in zip(size, kernel, strict=True))
    lags = (lags @ column_waves.T).movedim(-2, 1).flatten(2)
    maps = _low_resolution(calibration, size)
    batch, coils, _, columns = maps.shape

    # Each pixel has a coils x coils matrix. A few rows of them at a time stay in the cache.
    step = max(1, (2**26 if maps.is_cuda else 2**18) // (batch * coils**2 * columns))
    eigenvalues = []
    for waves, vectors in zip(row_waves.split(step), maps.split(step, dim=2), strict=True):
        matrices = (waves @ lags).unflatten(2, (coils, coils, columns)).movedim(1, 3).contiguous()
        for _ in range(iterations):  # the power method, from a start that is already close
            vectors.copy_((matrices * vectors[:, None]).sum(2))
            lengths = root_sum_of_squares(vectors)
            vectors /= lengths.clamp(min=1e-20)
        eigenvalues.append(lengths)
    return maps, torch.cat(eigenvalues, dim=2)


def _signal_projector(
    calibration: Tensor, kernel: list[int], noise_sigma: Tensor | float, threshold: float
) -> Tensor:
    """The projector onto the span of k-space's patches, (batch, coils * taps, coils * taps)."""
    patches = calibration.unfold(2, kernel[0], 1).unfold(3, kernel[1], 1)
    patches = patches.permute(0, 1, 4, 5, 2, 3).flatten(1, 3).flatten(2)
    powers, basis = torch.linalg.eigh(patches @ patches.mH)
    # The largest singular value of a matrix of pure noise, by Marchenko and Pastur.
    noise_edge = torch.as_tensor(noise_sigma, device=powers.device) * sum(
        math.sqrt(2 * n) for n in patches.shape[1:]
    )
    largest = powers[:, -1:]
    cutoff = torch.maximum(threshold**2 * largest, per_sample(noise_edge, powers) ** 2)
    return (basis * (powers >= torch.minimum(cutoff, largest))[:, None]) @ basis.mH


def _lag_correlation(projector: Tensor, kernel: list[int]) -> Tensor:
    """The projector's mean over tap pairs with one offset, (batch, coils, coils, 2 k0 - 1, 2 k1 - 1).

    Its Fourier series is each pixel's matrix, which spares transforming every kernel to image size.
    """
    height, width = kernel
    pairs = projector.unflatten(2, (-1, *kernel)).unflatten(1, (-1, *kernel)).movedim(4, 2)
    lags = pairs.new_zeros(*pairs.shape[:3], 2 * height - 1, 2 * width - 1)
    for row in range(height):
        for column in range(width):
            lags[..., height - 1 - row :, width - 1 - column :][..., :height, :width] += pairs[
                ..., row, column
            ]
    return lags / (height * width)


def _low_resolution(calibration: Tensor, size: Sequence[int]) -> Tensor:
    """Coil images from the tapered calibration block."""
    rows, columns = (
        _waves(n, m, calibration.device) * torch.hann_window(m + 2, False, device=calibration.device)[1:-1]
        for n, m in zip(size, calibration.shape[-2:], strict=True)
    )
    return rows @ calibration @ columns.T


def _waves(pixels: int, frequencies: int, device: torch.device) -> Tensor:
    """The centred inverse DFT from the lowest frequencies, (pixels, frequencies), without its scale."""
    position, frequency = (torch.arange(n, device=device) - n // 2 for n in (pixels, frequencies))
    return torch.exp(2j * math.pi / pixels * position[:, None] * frequency)


def root_sum_of_squares(coils: Tensor) -> Tensor:
    return (coils * coils.conj()).sum(1, keepdim=True).real.sqrt()
