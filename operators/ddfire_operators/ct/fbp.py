"""Filtered back-projection for every beam and any list of angles. For a cone it is Feldkamp's, FDK."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ddfire_operators.ct.geometry import ConeBeam, FanBeam, Geometry, centred

_CHUNK = 2**22  # interpolated values held at a time


def filtered_back_projection(sinogram: Tensor, geometry: Geometry) -> Tensor:
    """Line integrals (batch, 1, *sinogram_shape) to attenuation in 1/mm, (batch, 1, *image_shape)."""
    spacing, device = geometry.detector_spacing_mm, sinogram.device
    # The filter's tails reach past the detector, and pixels in the image's corners need them.
    margin = geometry.detectors // 2 + int(2 * abs(geometry.detector_offset_mm) / spacing)
    weights = (_ray_shares(geometry) * geometry.rays()[0].cos()).float().to(device, non_blocking=True)
    upright = geometry.slant().reciprocal().float().to(device, non_blocking=True)
    ramp = _ramp(geometry, 2 * (geometry.detectors + 2 * margin)).to(device, non_blocking=True)
    angles = geometry.angles.float().to(device, non_blocking=True)

    image = sinogram.new_zeros(len(sinogram), *geometry.image_shape)
    step = max(2, _CHUNK * (16 if sinogram.is_cuda else 1) // image.numel())
    chunks = (angles.split(step), sinogram[:, 0].split(step, dim=-2), weights.split(step))
    for angle, views, weight in zip(*chunks, strict=True):
        filtered = _filter(views * weight * upright, ramp, margin)
        image += _back_project(filtered.movedim(-2, 0), angle.view(-1, 1, 1), geometry)
    return image[:, None] / (spacing * geometry.magnification)


def _ray_shares(geometry: Geometry) -> Tensor:
    """The angle that each ray stands for, (views, detectors), shared with the ray that runs back along it."""
    angles, offsets, (tilt, _) = geometry.angles, geometry.offsets, geometry.rays()
    arcs, start, span = _arcs(angles, 2 * math.pi)
    full_turn = span > 2 * math.pi - 1e-6
    if not (tilt.any() or (full_turn and geometry.detector_offset_mm)):
        return _arcs(angles, math.pi)[0][:, None]

    def coverage(angle: Tensor, offset: Tensor) -> Tensor:
        """1 where rays were measured, falling smoothly to 0 at the ends: Parker's idea, for any scan."""
        if full_turn:  # the ends are the detector's
            inside = torch.minimum(offset - offsets[0], offsets[-1] - offset) + geometry.detector_spacing_mm
            inside = (inside / (min(-offsets[0], offsets[-1]) / 2 + geometry.detector_spacing_mm))[None]
        else:
            along = (angle - start) % (2 * math.pi)
            inside = torch.minimum(along, span - along) / 0.3
        return inside.clamp(0, 1).mul(math.pi / 2).sin() ** 2

    own, opposite = (
        coverage(angles[:, None], offsets),
        coverage(angles[:, None] + math.pi + 2 * tilt, -offsets),
    )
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


def _ramp(geometry: Geometry, length: int) -> Tensor:
    """The spectrum of the Ram-Lak filter at unit spacing. Sampling it in space keeps the mean right."""
    lag = torch.arange(length)
    lag = torch.minimum(lag, length - lag)
    kernel = torch.where(lag % 2 == 1, -1 / (math.pi * lag) ** 2, (lag == 0) / 4)
    if isinstance(geometry, FanBeam) and geometry.curved:
        half_turns = lag * geometry.detector_spacing_mm / geometry.source_to_detector_mm / math.pi
        kernel /= half_turns.clamp(max=0.75).sinc() ** 2
    return torch.fft.rfft(kernel).real


def _filter(views: Tensor, ramp: Tensor, margin: int) -> Tensor:
    # A view that the detector cuts off fades out, since a step would filter into a bright rim.
    fade = (1 - torch.arange(1, margin + 1, device=views.device) / (0.5 * margin + 1)).clamp(min=0)
    views = torch.cat([views[..., :1] * fade.flip(0), views, views[..., -1:] * fade], dim=-1)
    length = 2 * views.shape[-1]
    return torch.fft.irfft(torch.fft.rfft(views, length) * ramp, length)[..., : views.shape[-1]]


def _back_project(views: Tensor, angle: Tensor, geometry: Geometry) -> Tensor:
    """Sum each pixel's interpolated value, times its magnification squared, over (views, batch, ...).

    The projector's adjoint would do this only up to a moire pattern, and without that weight.
    """
    y, x = (centred(n, geometry.pixel_mm).float().to(views.device) for n in geometry.image_size)
    y = -y[:, None]
    offset, magnification = geometry.shadow(
        x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    )
    across = (offset - geometry.detector_offset_mm) / (views.shape[-1] * geometry.detector_spacing_mm / 2)
    across, magnification = (each[:, None] for each in torch.broadcast_tensors(across, magnification))
    grid = views.new_zeros(len(views), math.prod(geometry.image_shape[:-2]), *geometry.image_size, 2)
    grid[..., 0] = across
    if isinstance(geometry, ConeBeam):
        z = centred(geometry.slices, geometry.slice_spacing_mm).float().to(views.device).view(-1, 1, 1)
        half_height = geometry.detector_rows * geometry.detector_row_spacing_mm / 2
        grid[..., 1] = (z * magnification - geometry.detector_row_offset_mm) / half_height
    detector = views.reshape(*views.shape[:2], -1, views.shape[-1])
    # Beyond the top and bottom rows, the object is taken to go on unchanged.
    values = F.grid_sample(detector, grid.flatten(1, 2), padding_mode="border", align_corners=False)
    values = values.unflatten(2, grid.shape[1:3]).mul_(magnification[:, None].square())
    return values.sum(0).view(-1, *geometry.image_shape)
