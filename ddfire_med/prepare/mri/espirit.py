"""ESPIRiT coil maps (Uecker et al., 2014) for a batch of slices."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ddfire_med.prepare.mri.noise import noise_edge, patches
from ddfire_operators.batch import per_sample


class Espirit:
    """Calibrates on fully sampled k-space, (batch, coils, rows, columns).

    Singular values count as signal above `threshold` times the largest, and above what `noise_sigma`
    alone would give. Kernels narrow to fit a small block.
    """

    def __init__(
        self,
        calibration: Tensor,
        noise_sigma: Tensor | float = 0.0,
        threshold: float = 0.01,
        kernel_width: int = 6,
    ) -> None:
        kernel = [min(kernel_width, (n + 1) // 2) for n in calibration.shape[-2:]]
        self._calibration = calibration
        self._lags = _lag_correlation(_signal_projector(calibration, kernel, noise_sigma, threshold), kernel)

    def low_resolution(self, size: Sequence[int]) -> Tensor:
        """Coil images from the tapered calibration block, (batch, coils, *size), at an arbitrary scale."""
        device = self._calibration.device
        rows, columns = (
            _waves(n, m, device) * torch.hann_window(m + 2, False, device=device)[1:-1]
            for n, m in zip(size, self._calibration.shape[-2:], strict=True)
        )
        return rows @ self._calibration @ columns.T

    def maps(self, size: Sequence[int], sets: int = 1) -> tuple[Tensor, Tensor]:
        """Orthonormal maps (batch, sets, coils, *size) and their eigenvalues (batch, sets, *size).

        An eigenvalue is near 1 where its set is needed. The first set takes the phase of the
        low-resolution image, which leaves little phase in the image itself.
        """
        row_waves, column_waves = (
            _waves(n, m, self._lags.device) for n, m in zip(size, self._lags.shape[-2:], strict=True)
        )
        lags = (self._lags @ column_waves.T).movedim(-2, 1).flatten(2)
        start = self.low_resolution(size)
        # What folds over comes from the opposite edge, and is seen by the coils that are strong there.
        maps = torch.stack([start, start.flip(-2, -1) + start.roll(1, 1) / 4][:sets], dim=1)
        batch, coils, _, columns = start.shape

        # Each pixel has a coils x coils matrix. A few rows of them at a time stay in the cache.
        step = max(1, (2**26 if maps.is_cuda else 2**18) // (batch * coils**2 * columns))
        eigenvalues = []
        for waves, vectors in zip(row_waves.split(step), maps.split(step, dim=3), strict=True):
            matrices = (waves @ lags).unflatten(2, (coils, coils, columns)).movedim(1, 3).contiguous()
            eigenvalues.append(
                torch.cat([_power_method(matrices, vectors, index) for index in range(sets)], 1)
            )
        return maps, torch.cat(eigenvalues, dim=2)


def _power_method(matrices: Tensor, vectors: Tensor, index: int) -> Tensor:
    """Turns set `index` of `vectors` into the next eigenvector, in place, and returns its eigenvalue."""
    vector = vectors[:, index]
    for _ in range(10 if index else 5):  # the first set starts close
        vector = (matrices * vector[:, None]).sum(2)
        for earlier in vectors[:, :index].unbind(1):
            vector -= earlier * (earlier.conj() * vector).sum(1, keepdim=True)
        length = root_sum_of_squares(vector)
        vector *= 1 / length.clamp(min=1e-20)
    vectors[:, index] = vector
    return length


def _signal_projector(
    calibration: Tensor, kernel: list[int], noise_sigma: Tensor | float, threshold: float
) -> Tensor:
    """The projector onto the span of k-space's patches, (batch, coils * taps, coils * taps)."""
    matrix = patches(calibration, kernel)
    powers, basis = torch.linalg.eigh(matrix @ matrix.mH)
    largest = powers[:, -1:]
    cutoff = torch.maximum(
        threshold**2 * largest,
        noise_edge(matrix) * per_sample(torch.as_tensor(noise_sigma, device=powers.device), powers) ** 2,
    )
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


def _waves(pixels: int, frequencies: int, device: torch.device) -> Tensor:
    """The centred inverse DFT from the lowest frequencies, (pixels, frequencies), without its scale."""
    position, frequency = (torch.arange(n, device=device) - n // 2 for n in (pixels, frequencies))
    return torch.exp(2j * math.pi / pixels * position[:, None] * frequency)


def root_sum_of_squares(coils: Tensor) -> Tensor:
    return (coils * coils.conj()).sum(1, keepdim=True).real.sqrt()
