"""Multicoil MRI: coil maps, then Fourier encoding."""

import math

import torch
from torch import Tensor

from ddfire_operators.batch import inner
from ddfire_operators.linear import LinearOperator, Map
from ddfire_operators.mri.cartesian import MaskedFourier
from ddfire_operators.mri.lines import Lines, row_coils
from ddfire_operators.mri.nonuniform import NonuniformFourier


class CoilEncoding(LinearOperator):
    """Takes images (batch, sets, rows, columns) to what `fourier` measures of each coil's image.

    `maps` is (coils, rows, columns), (batch, coils, rows, columns), or (batch, sets, coils, rows,
    columns). A second set of maps, with an image of its own, models anatomy that folds over.
    """

    maps: Tensor
    conjugate: Tensor
    diagonal: Tensor

    def __init__(self, maps: Tensor, fourier: LinearOperator) -> None:
        sets = maps.shape[1] if maps.ndim == 5 else 1
        super().__init__((sets, *maps.shape[-2:]), torch.complex64, maps.device)
        maps = maps.to(self.dtype).reshape(-1, sets, *maps.shape[-3:]).contiguous()
        self.fourier = fourier
        self.register_buffer("maps", maps)
        self.register_buffer("conjugate", maps.conj().resolve_conj())
        self.register_buffer(
            "diagonal", inner(maps, maps) * fourier.trace() / (2 * math.prod(maps.shape[-2:]))
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.fourier(self.coil_images(x))

    def adjoint(self, y: Tensor) -> Tensor:
        return self._combine(self.fourier.adjoint(y))

    def normal(self, x: Tensor) -> Tensor:
        return self._combine(self.fourier.normal(self.coil_images(x)))

    def direct_inverse(self, y: Tensor) -> Tensor:
        """The zero-filled or gridded image, with the coils combined by least squares."""
        power = (self.maps * self.conjugate).real.sum(2)
        return torch.where(power > 0, self._combine(self.fourier.direct_inverse(y)) / power, 0)

    def measurements(self) -> Tensor:
        return self.maps.shape[2] * self.fourier.measurements()

    def trace(self) -> Tensor:
        return 2 * self.diagonal

    def coil_images(self, x: Tensor) -> Tensor:
        images = self.maps * x[:, :, None]
        return images[:, 0] if self.image_shape[0] == 1 else images.sum(1)

    def _combine(self, coils: Tensor) -> Tensor:
        """May overwrite `coils`."""
        one_set = self.image_shape[0] == 1 and len(coils) >= len(self.maps)
        return (coils[:, None].mul_(self.conjugate) if one_set else self.conjugate * coils[:, None]).sum(2)


class Sense(CoilEncoding):
    """Cartesian MRI, equal to `sigpy.mri.linop.Sense(maps, weights=weights)` for each sample.

    K-space is (batch, coils, rows, columns). `weights`, usually a mask, broadcasts to (rows, columns).
    An operator that was already made from it may stand in for it.
    """

    def __init__(self, maps: Tensor, weights: Tensor | LinearOperator) -> None:
        if isinstance(weights, Tensor):
            weights = MaskedFourier(weights.to(maps.device).broadcast_to(maps.shape[-2:]))
        super().__init__(maps, weights)

    def compact(self, y: Tensor) -> tuple[LinearOperator, Tensor]:
        """Where whole lines are skipped, each row of the image is a problem of its own."""
        fourier = self.fourier
        if not isinstance(fourier, MaskedFourier) or fourier.axes != (-1,):
            return self, y
        lines = Lines(fourier.sampled[0, 0, 0].real, self.image_shape[1])
        maps, y = row_coils(self.maps, lines(fourier.direct_inverse(y)))
        return Sense(maps, lines), y

    def preconditioner(self, ridge: Tensor) -> Map:
        mean_diagonal = self.diagonal.view(-1, 1, 1, 1) / math.prod(self.image_shape[1:])
        inverse = (1 / (mean_diagonal + ridge)).to(self.dtype)
        return lambda x: inverse * x


class NonCartesianSense(CoilEncoding):
    """Radial or spiral MRI. `trajectory` is (..., 2) in cycles per pixel, and k-space (batch, coils, ...)."""

    def __init__(self, maps: Tensor, trajectory: Tensor | LinearOperator) -> None:
        if isinstance(trajectory, Tensor):
            trajectory = NonuniformFourier(trajectory.to(maps.device), maps.shape[-2:])
        super().__init__(maps, trajectory)

    def preconditioner(self, ridge: Tensor) -> Map:
        return self.fourier.preconditioner(ridge)
