"""Filtered back-projection for parallel and fan beams, with any list of angles."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ddfire_operators.ct.geometry import Geometry

_CHUNK = 2**22  # interpolated values held at a time


def filtered_back_projection(sinogram: Tensor, geometry: Geometry) -> Tensor:
    """Line integrals (batch, 1, views, detectors) to attenuation in 1/mm, (batch, 1, rows, columns)."""
    tilt, _ = geometry.rays()
    weights = (_ray_shares(geometry.angles, tilt) * tilt.cos()).float().to(sinogram.device, non_blocking=True)
    # The filter's tails reach past the detector, and pixels in the image's corners need them.
    filtered = _ramp_filter(sinogram[:, 0] * weights, margin=geometry.detectors // 2)
    at_axis = float(geometry.magnification(torch.zeros(())))
    return _back_project(filtered, geometry) / (geometry.detector_spacing_mm * at_axis)


def _ray_shares(angles: Tensor, tilt: Tensor) -> Tensor:
    """The angle that each ray stands for, (views, detectors), halved where its line is measured twice."""
    if not tilt.any():
        return _arcs(angles, math.pi)[0][:, None]
    arcs, start, span = _arcs(angles, 2 * math.pi)
    if span > 2 * math.pi - 1e-6:
        return arcs[:, None] / 2

    def coverage(angle: Tensor) -> Tensor:
        """1 inside the scanned arc, falling smoothly to 0 at its ends: Parker's idea for any arc."""
        along = (angle - start) % (2 * math.pi)
        return (torch.minimum(along, span - along) / 0.3).clamp(0, 1).mul(math.pi / 2).sin() ** 2

    own, opposite = coverage(angles[:, None]), coverage(angles[:, None] + math.pi + 2 * tilt)
    return arcs[:, None] * (own / (own + opposite)).nan_to_num(1)


def _arcs(angles: Tensor, period: float) -> tuple[Tensor, float, float]:
    """The arc nearest to each angle, then the start and the length of the range that they cover.

    A gap much wider than all the others is a range that was not scanned, and belongs to no view.
    """
    ordered, order = (angles % period).sort()
    gaps = ordered.diff(append=ordered[:1] + period)
    widest = int(gaps.argmax())
    if len(gaps) > 2 and gaps[widest] > 3 * (usual := gaps.topk(2).values[1]) > 0:
        gaps[widest] = usual
    start = ordered[(widest + 1) % len(gaps)] - gaps[widest] / 2
    return ((gaps + gaps.roll(1)) / 2)[order.argsort()], float(start), float(gaps.sum())


def _ramp_filter(views: Tensor, margin: int) -> Tensor:
    """Ram-Lak filtering at unit spacing. The kernel is sampled in space, which keeps the mean right."""
    # A view that the detector cuts off fades out, since a step would filter into a bright rim.
    fade = (1 - torch.arange(1, margin + 1, device=views.device) / (0.5 * margin + 1)).clamp(min=0)
    views = torch.cat([views[..., :1] * fade.flip(0), views, views[..., -1:] * fade], dim=-1)
    length = 2 * views.shape[-1]
    lag = torch.arange(length, device=views.device)
    lag = torch.minimum(lag, length - lag)
    kernel = torch.where(lag % 2 == 1, -1 / (math.pi * lag) ** 2, (lag == 0) / 4)
    spectrum = torch.fft.rfft(views, length) * torch.fft.rfft(kernel).real
    return torch.fft.irfft(spectrum, length)[..., : views.shape[-1]]


def _back_project(views: Tensor, geometry: Geometry) -> Tensor:
    """Sum each pixel's interpolated value over (batch, views, detectors), times its magnification squared.

    The projector's adjoint would do this only up to a moire pattern, and without that weight.
    """
    rows, columns = geometry.image_size
    y, x = ((torch.arange(n, device=views.device) - (n - 1) / 2) * geometry.pixel_mm for n in (rows, columns))
    y = -y[:, None]
    half_width = views.shape[-1] * geometry.detector_spacing_mm / 2
    angles = geometry.angles.float().to(views.device, non_blocking=True).view(-1, 1, 1)
    image = views.new_zeros(len(views), rows, columns)
    step = max(2, _CHUNK * (16 if views.is_cuda else 1) // image.numel())
    for angle, chunk in zip(angles.split(step), views.transpose(0, 1).split(step), strict=True):
        magnification = geometry.magnification(y * angle.cos() - x * angle.sin())
        grid = views.new_zeros(len(angle), rows, columns, 2)
        grid[..., 0] = (x * angle.cos() + y * angle.sin()) * (magnification / half_width)
        values = F.grid_sample(chunk[:, :, None], grid, align_corners=False)
        image += values.mul_(magnification.square().expand_as(grid[..., 0])[:, None]).sum(0)
    return image[:, None]
