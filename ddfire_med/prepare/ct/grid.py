"""The grid that a scan is solved on. Attenuation that had no pixel to go to would pile up as a bright rim."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from ddfire_med.errors import InputError
from ddfire_med.io.ct.sinogram import MAX_CONE_SAMPLES
from ddfire_med.io.limits import MAX_SIDE, check_held
from ddfire_operators import ConeBeam, Geometry


def covering_grid(geometry: Geometry, shadow: Tensor, shaded_rows: Tensor) -> Geometry:
    """The geometry, with its image grown evenly if the object reaches beyond it.

    `shadow`, (views, detectors), marks the rays that meet the object in any of the `shaded_rows`.
    """
    shadow = F.max_pool1d(shadow.float(), 3, stride=1, padding=1) > 0  # its fringe is lost in the noise
    tilt, distance = geometry.rays()
    angle, (rows, columns) = geometry.angles[:, None] + tilt, geometry.image_size
    image_edge = ((columns * angle.cos().abs() + rows * angle.sin().abs()) / 2 + 1) * geometry.pixel_mm
    radius = float((distance.abs() * shadow.any(0)).max())
    # An offset detector cuts the object off on its near side, but sees the rest half a turn later.
    far_side = distance[[0, -1]].abs() > 0.8 * distance.abs().max()
    truncated = shadow[:, [0, -1]][:, far_side].float().mean() > 0.01
    if truncated or (shadow & (distance.abs() > image_edge)).float().mean() >= 0.001:
        if (ratio := 2 * radius / geometry.pixel_mm / max(rows, columns)) > 16:
            raise InputError(
                f"the object is {ratio:.0f} times wider than the image; are all lengths in millimetres?"
            )
        reach = 0.7 * getattr(geometry, "source_to_axis_mm", math.inf)
        radius = min(radius * (1.5 if truncated else 1.05), reach)
        rows, columns = (_grown(n, radius / geometry.pixel_mm) for n in (rows, columns))
        if max(rows, columns) > MAX_SIDE:
            raise InputError(
                f"covering the object takes {max(rows, columns)} pixels a side, past the limit of {MAX_SIDE}"
            )
        geometry = replace(geometry, image_size=(rows, columns))
    return _taller(geometry, radius, shaded_rows) if isinstance(geometry, ConeBeam) else geometry


def _taller(cone: ConeBeam, radius: float, shaded_rows: Tensor) -> ConeBeam:
    """An object that the outer rows see may go on as far as their rays do, up to its far side."""
    seen = float((cone.heights.abs() * shaded_rows).max()) / cone.source_to_detector_mm
    depth = cone.source_to_axis_mm + (radius if torch.any(shaded_rows[[0, -1]]) else 0)
    cone = replace(cone, slices=_grown(cone.slices, seen * depth / cone.slice_spacing_mm + 1))
    check_held(cone.image_shape, MAX_CONE_SAMPLES)
    return cone


def _grown(count: int, radius: float) -> int:
    return count + 2 * max(int(radius - count / 2), 0)
