"""Fourier encoding along any trajectory, through finufft, or cufinufft on CUDA."""

import math
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec

import torch
from torch import Tensor

from ddfire_operators.batch import geometric_mean
from ddfire_operators.linear import LinearOperator, Map

_HAS_CUFINUFFT = find_spec("cufinufft") is not None


class NonuniformFourier(LinearOperator):
    """Samples each channel's spectrum: (batch, channels, rows, columns) to (batch, channels, ...).

    `trajectory` is (..., 2), in cycles per pixel along rows and columns. On the grid it equals the
    centred, orthonormal FFT. Without cufinufft, CUDA tensors go through the host, except in `normal`.
    """

    trajectory: Tensor
    radians: Tensor
    toeplitz: Tensor
    circulant: Tensor

    def __init__(self, trajectory: Tensor, size: Sequence[int]) -> None:
        super().__init__((1, *size), torch.complex64, trajectory.device)
        self.size, self.sample_shape = tuple(size), trajectory.shape[:-1]
        self.register_buffer("trajectory", trajectory)
        self.register_buffer("radians", (2 * math.pi * trajectory).float().reshape(-1, 2).T.contiguous())
        # A'A is a convolution with this point spread, so two FFTs of twice the size apply it.
        ones = torch.ones(1, self.radians.shape[1], dtype=torch.complex128, device=self.device)
        spread = self._transform("nufft2d1", ones, tuple(2 * n for n in size))[0] / math.prod(size)
        self.register_buffer("toeplitz", _spectrum(spread).T.contiguous().to(self.dtype) / spread.numel())
        # Tapered and wrapped to the image's size, it is the closest circular convolution (T. Chan, 1988).
        self.register_buffer("circulant", _spectrum(spread * self._taper())[::2, ::2].clamp(min=0).float())

    def forward(self, x: Tensor) -> Tensor:
        samples = self._transform("nufft2d2", x.to(self.dtype).reshape(-1, *self.size))
        return samples.view(*x.shape[:2], *self.sample_shape) / math.prod(self.size) ** 0.5

    def adjoint(self, y: Tensor) -> Tensor:
        images = self._transform("nufft2d1", y.to(self.dtype).reshape(-1, self.radians.shape[1]), self.size)
        return images.view(*y.shape[:2], *self.size) / math.prod(self.size) ** 0.5

    def normal(self, x: Tensor) -> Tensor:
        rows, columns = self.size

        def convolve(images: Tensor) -> Tensor:
            # One axis at a time, so that the padding's rows of zeros are never transformed.
            spectrum = torch.fft.fft(torch.fft.fft(images, 2 * columns).mT, 2 * rows).mul_(self.toeplitz)
            kept = torch.fft.ifft(spectrum, norm="forward")[..., :rows]
            return torch.fft.ifft(kept.mT, norm="forward")[..., :columns]

        # A CPU is fastest with one image in its cache at a time.
        step = x.numel() if x.is_cuda else max(1, 2**17 // (rows * columns))
        return torch.cat([convolve(images) for images in x.flatten(0, 1).split(step)]).view(x.shape)

    def direct_inverse(self, y: Tensor) -> Tensor:
        """Gridding: the adjoint, with each sample weighted by the share of k-space that it stands for."""
        return self.adjoint(y * self._shares.to(y.device))

    def preconditioner(self, ridge: Tensor) -> Map:
        # Coils spread each sample over its neighbours, which fills the gaps between the readouts.
        diagonal = self.circulant.mean()
        gains = 1 / (self.circulant + 0.1 * diagonal + geometric_mean(ridge))
        scaling = (diagonal + ridge).rsqrt()
        return lambda x: torch.fft.ifft2(torch.fft.fft2(scaling * x).mul_(gains)).mul_(scaling)

    def measurements(self) -> Tensor:
        return torch.full((1,), 2 * self.radians.shape[1], device=self.device)

    def trace(self) -> Tensor:
        return self.measurements().float()

    @cached_property
    def _shares(self) -> Tensor:
        """Pipe and Menon's iteration (1999), on a grid of twice the size so that its kernel is positive."""
        window = self._taper() / math.prod(self.size)
        shares = torch.ones(1, self.radians.shape[1], dtype=self.dtype, device=self.device)
        for _ in range(4):
            spread = self._transform("nufft2d1", shares, tuple(window.shape))
            shares = shares / self._transform("nufft2d2", window * spread).abs()
        return shares.real.view(self.sample_shape)

    def _taper(self) -> Tensor:
        """A triangular window over twice the image's size."""
        rows, columns = (1 - torch.arange(-n, n, device=self.device).abs() / n for n in self.size)
        return rows[:, None] * columns

    def _transform(self, name: str, values: Tensor, *size: tuple[int, ...]) -> Tensor:
        """Type 1 takes samples to images of `size`, and type 2 the reverse, in the precision of `values`."""
        values, radians = values.resolve_conj().contiguous(), self.radians.to(values.real.dtype)
        # Rounding the coordinates limits the accuracy, and finufft refuses to aim beyond that.
        tolerance = max(1e-7, 4 * max(self.size) * torch.finfo(values.dtype).eps)
        options = {"eps": tolerance, "isign": 1 if name == "nufft2d1" else -1}
        if values.is_cuda and _HAS_CUFINUFFT:
            transform = getattr(import_module("cufinufft"), name)
            return transform(*radians, values, *size, **options, gpu_device_id=values.device.index)
        # Its threads would fight torch's for the cores.
        transform, arrays = (
            getattr(import_module("finufft"), name),
            (*radians.cpu().numpy(), values.numpy(force=True)),
        )
        return torch.from_numpy(transform(*arrays, *size, **options, nthreads=1)).to(values.device)


def _spectrum(centred: Tensor) -> Tensor:
    return torch.fft.fft2(torch.fft.ifftshift(centred)).real
