"""Line integrals along the rays of any geometry."""

from copy import copy
from typing import Self

import torch
from torch import Tensor

from ddfire_operators.batch import geometric_mean
from ddfire_operators.ct.bundle import Bundle
from ddfire_operators.ct.fbp import filtered_back_projection
from ddfire_operators.ct.geometry import Geometry
from ddfire_operators.linear import LinearOperator, Map


class Projector(LinearOperator):
    """Takes images (batch, 1, rows, columns) to (batch, 1, views, detectors).

    For a cone, both have another axis in front of those two: slices, and detector rows. An image in 1/mm
    gives dimensionless integrals. No matrix is stored. The adjoint visits the same pixels with the same
    weights.
    """

    lengths: Tensor
    gains: Tensor
    spectrum: Tensor

    def __init__(self, geometry: Geometry, weights: Tensor | None = None) -> None:
        """Positive `weights`, (batch or 1, *sinogram_shape), multiply the rays and choose the device."""
        super().__init__((1, *geometry.image_shape))
        self.geometry = geometry
        self.sinogram_shape = (1, *geometry.sinogram_shape)
        device = self.device if weights is None else weights.device
        self.steep, self.shallow = (Bundle(geometry, transposed, device) for transposed in (False, True))
        angle = geometry.angles[:, None] + geometry.rays()[0]
        step = geometry.pixel_mm / torch.maximum(angle.cos().abs(), angle.sin().abs())
        lengths = (step.float() * geometry.slant().float()).to(device)[None, None]
        if weights is not None:
            _require_shape(weights, self.sinogram_shape)
        self.register_buffer("lengths", lengths)
        self.register_buffer("gains", lengths if weights is None else weights * lengths)
        self.register_buffer("spectrum", _dense_spectrum(*geometry.image_size))
        self.to(device)
        # A sample's two interpolation weights sum to 1, and their squares to 2/3 on average, along each axis.
        self._overlap = (2 / 3) ** (len(geometry.image_shape) - 1)

    def forward(self, x: Tensor) -> Tensor:
        _require_shape(x, self.image_shape)
        stacks = self._stacks(x.float())
        sums = stacks.new_empty(len(x), *self.sinogram_shape)
        for images, values in zip(stacks, self._stacks(sums).flatten(2), strict=True):
            for bundle in (self.steep, self.shallow):
                values.index_copy_(1, bundle.members, bundle.project(images))
        return sums.mul_(self.gains) if len(sums) >= len(self.gains) else sums * self.gains

    def adjoint(self, y: Tensor) -> Tensor:
        _require_shape(y, self.sinogram_shape)
        stacks = self._stacks(self.gains * y.float()).flatten(2)
        images = stacks.new_zeros(max(len(y), len(self.gains)), *self.image_shape)
        for values, total in zip(stacks, self._stacks(images), strict=True):
            for bundle in (self.steep, self.shallow):
                total += bundle.back_project(values.index_select(1, bundle.members))
        return images

    def direct_inverse(self, y: Tensor) -> Tensor:
        return filtered_back_projection((y / self.gains).mul_(self.lengths), self.geometry)

    def weighted(self, weights: Tensor) -> Self:
        other = copy(self)
        other._buffers = self._buffers | {"gains": self.gains * weights}
        return other

    def variance(self, pixels: Tensor) -> Tensor:
        return self(self._overlap * pixels.expand(-1, *self.image_shape)).mul_(self.gains)

    def preconditioner(self, ridge: Tensor) -> Map:
        """A ramp filter between two diagonal scalings, after Fessler and Booth (1999)."""
        diagonal = self._overlap * self.adjoint(self.gains)
        scaling = (diagonal + ridge).rsqrt()
        ramp = 1 / (geometric_mean(diagonal + 0.01 * ridge) * self.spectrum + geometric_mean(ridge))
        size = self.geometry.image_size
        return lambda x: torch.fft.irfft2(torch.fft.rfft2(scaling * x).mul_(ramp), s=size).mul_(scaling)

    def _stacks(self, x: Tensor) -> Tensor:
        """What the kernels trace together: each volume of a cone, or all the slices of a batch."""
        return x[:, 0] if x.ndim == 5 else x.transpose(0, 1)


def _require_shape(x: Tensor, shape: tuple[int, ...]) -> None:
    """The kernels do not check bounds."""
    if x.shape[1:] != shape:
        raise ValueError(f"expected a batch of shape {shape}, got {tuple(x.shape)}")


def _dense_spectrum(rows: int, columns: int) -> Tensor:
    """`1 / |f|` with mean 1, laid out as by `rfft2`: the spectrum of `A'A` when views are dense."""
    frequency = torch.hypot(torch.fft.fftfreq(rows)[:, None], torch.fft.rfftfreq(columns))
    spectrum = 1 / frequency.clamp(min=0.5 / max(rows, columns))
    return spectrum / spectrum.mean()
