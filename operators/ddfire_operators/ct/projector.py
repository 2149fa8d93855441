"""Joseph's projector: follow each ray from row to row, and interpolate linearly within the row."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ddfire_operators.batch import geometric_mean
from ddfire_operators.ct.fbp import filtered_back_projection
from ddfire_operators.ct.geometry import Geometry
from ddfire_operators.linear import LinearOperator, Map

_HAS_TRITON = find_spec("triton") is not None


class Projector(LinearOperator):
    """Line integrals through images (batch, 1, rows, columns), as (batch, 1, views, detectors).

    An image in 1/mm gives dimensionless integrals. No matrix is stored: memory is a few numbers for
    each ray. The adjoint visits the same pixels with the same weights.
    """

    order: Tensor
    places: Tensor
    weights: Tensor
    gains: Tensor
    spectrum: Tensor

    def __init__(self, geometry: Geometry, weights: Tensor | None = None) -> None:
        """Positive `weights`, (batch or 1, 1, views, detectors), multiply the rays and choose the device."""
        super().__init__((1, *geometry.image_size))
        self.geometry = geometry
        self.sinogram_shape = (1, len(geometry.angles_deg), geometry.detectors)
        weights = torch.ones(1, *self.sinogram_shape) if weights is None else weights
        _require_shape(weights, self.sinogram_shape)
        rows, columns = geometry.image_size
        tilt, distance = (values.to(weights.device) for values in geometry.rays())
        angle = (geometry.angles.to(tilt.device)[:, None] + tilt).flatten()
        distance = (distance / geometry.pixel_mm).repeat(len(geometry.angles_deg))

        # In pixels from the centre, a ray is `cos * column - sin * row = distance`. Steep rays cross
        # every row, and the others every row of the transposed image.
        cos, sin = angle.cos(), angle.sin()
        steep = cos.abs() >= sin.abs()
        self.steep = _Bundle((distance / cos)[steep], (sin / cos)[steep], rows, columns)
        self.shallow = _Bundle((-distance / sin)[~steep], (cos / sin)[~steep], columns, rows)
        lengths = (geometry.pixel_mm / torch.maximum(cos.abs(), sin.abs())).float()
        self.register_buffer("order", torch.cat([steep.nonzero(), (~steep).nonzero()]).flatten())
        self.register_buffer("places", self.order.argsort())
        self.register_buffer("weights", weights)
        self.register_buffer("gains", weights * lengths.view(self.sinogram_shape))
        self.register_buffer("spectrum", _cone_spectrum(rows, columns))
        self.to(weights.device)

    def forward(self, x: Tensor) -> Tensor:
        _require_shape(x, self.image_shape)
        images = x[:, 0].float()
        sums = torch.cat([self.steep.project(images), self.shallow.project(images.mT)], dim=1)
        return self.gains * sums.index_select(1, self.places).unflatten(1, self.sinogram_shape)

    def adjoint(self, y: Tensor) -> Tensor:
        _require_shape(y, self.sinogram_shape)
        values = (self.gains * y.float()).flatten(1).index_select(1, self.order)
        steep, shallow = values.tensor_split([len(self.steep.rays)], dim=1)
        return (self.steep.back_project(steep).contiguous() + self.shallow.back_project(shallow).mT)[:, None]

    def direct_inverse(self, y: Tensor) -> Tensor:
        return filtered_back_projection(y / self.weights, self.geometry)

    def preconditioner(self, ridge: Tensor) -> Map:
        """A ramp filter between two diagonal scalings, after Fessler and Booth (1999)."""
        # A ray's two interpolation weights in a row sum to 1, and their squares to 2/3 on average.
        diagonal = 2 / 3 * self.adjoint(self.gains)
        scaling = (diagonal + ridge).rsqrt()
        ramp = 1 / (geometric_mean(diagonal + 0.01 * ridge) * self.spectrum + geometric_mean(ridge))
        return lambda x: torch.fft.irfft2(torch.fft.rfft2(scaling * x).mul_(ramp), s=x.shape[-2:]).mul_(
            scaling
        )


class _Bundle(nn.Module):
    """Rays that cross every row of a (rows, columns) image, at `middle + slope * row` from its centre.

    The kernels see an image with one column of zeros on the left and two on the right, and a table
    with, for each ray: its column at row 0, its slope, its first row and the row after its last.
    """

    rays: Tensor

    def __init__(self, middle: Tensor, slope: Tensor, rows: int, columns: int) -> None:
        super().__init__()
        self.rows, self.columns = rows, columns
        start = (middle - slope * (rows - 1) / 2 + (columns + 1) / 2).float().double()
        slope = slope.float().double()
        edges = torch.stack([-start, columns + 1 - start]) / torch.where(slope == 0, 1e-30, slope)
        first, stop = edges.aminmax(dim=0)
        first, stop = first.ceil().clamp(0, rows), stop.ceil().clamp(0, rows)
        self.register_buffer("rays", torch.stack([start, slope, first, stop], dim=1).float())

    def project(self, images: Tensor) -> Tensor:
        """(batch, rows, columns) to (batch, rays)."""
        return self._kernels().project(F.pad(images, (1, 2)), self.rays)

    def back_project(self, values: Tensor) -> Tensor:
        """(batch, rays) to (batch, rows, columns)."""
        return self._kernels().back_project(values, self.rays, self.rows, self.columns + 3)[..., 1:-2]

    def _kernels(self) -> ModuleType:
        on_gpu = self.rays.is_cuda and _HAS_TRITON
        return import_module(f"ddfire_operators.ct.trace_{'cuda' if on_gpu else 'cpu'}")


def _require_shape(x: Tensor, shape: tuple[int, ...]) -> None:
    """The kernels do not check bounds."""
    if x.shape[1:] != shape:
        raise ValueError(f"expected a batch of shape {shape}, got {tuple(x.shape)}")


def _cone_spectrum(rows: int, columns: int) -> Tensor:
    """`1 / |f|` with mean 1, laid out as by `rfft2`: the spectrum of `A'A` when views are dense."""
    frequency = torch.hypot(torch.fft.fftfreq(rows)[:, None], torch.fft.rfftfreq(columns))
    spectrum = 1 / frequency.clamp(min=0.5 / max(rows, columns))
    return spectrum / spectrum.mean()
