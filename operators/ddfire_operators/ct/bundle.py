"""Turns a geometry's rays into the kernels' table, and runs the kernel that suits the device."""

import math
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ddfire_operators.ct.geometry import ConeBeam, Geometry
from ddfire_operators.ct.joseph import Rays

_HAS_TRITON = find_spec("triton") is not None
_DRIFT = 0.3  # slices that the steepest ray of a cone may stray from the level of its band


class Bundle(nn.Module):
    """The rays that cross every row of the image, or with `transposed` those that cross every column."""

    members: Tensor
    table: Tensor
    heights: Tensor

    def __init__(self, geometry: Geometry, transposed: bool, device: torch.device) -> None:
        super().__init__()
        self.transposed = transposed
        self.size = rows, columns = geometry.image_size[:: -1 if transposed else 1]
        tilt, distance = (values.to(device) for values in geometry.rays())
        angle = (geometry.angles.to(device)[:, None] + tilt).flatten()
        members = ((angle.cos().abs() >= angle.sin().abs()) != transposed).nonzero()[:, 0]
        angle, detector = angle[members], members % geometry.detectors

        # In pixels from the centre, a ray is `cos * column - sin * row = distance`.
        cos, sin = (-angle.sin(), -angle.cos()) if transposed else (angle.cos(), angle.sin())
        slope = (sin / cos).float().double()
        column = distance[detector] / geometry.pixel_mm / cos - slope * (rows - 1) / 2  # in row 0
        start = (column + (columns + 1) / 2).float().double()
        edges = torch.stack([-start, columns + 1 - start]) / torch.where(slope == 0, 1e-30, slope)
        table = [start, slope, *(edge.ceil().clamp(0, rows) for edge in edges.aminmax(dim=0))]

        heights, self.band, self.layers = torch.empty(0), 1, None
        if isinstance(geometry, ConeBeam):
            # A ray climbs in proportion to how far it has come from the source.
            step = geometry.pixel_mm * (-1 if transposed else 1)
            path = geometry.source_to_axis_mm * tilt[detector].cos()
            path -= step * (sin * column - cos * (rows - 1) / 2)
            scale = geometry.reach.to(device)[detector] * geometry.slice_spacing_mm
            table += [path / scale, -step / cos / scale]
            heights, self.layers = geometry.heights, geometry.slices + 3
            steepest = heights.abs().max() * math.sqrt(2) * geometry.pixel_mm / geometry.source_to_detector_mm
            level_rows = 1 + 2 * _DRIFT * geometry.slice_spacing_mm / steepest
            self.band = 2 ** int(level_rows.clamp(max=8).log2())
        self.register_buffer("members", members)
        self.register_buffer("table", torch.stack(table, dim=1).float())
        self.register_buffer("heights", heights.float().to(device))

    def project(self, images: Tensor) -> Tensor:
        """(slices, rows, columns) to (slices or detector rows, members)."""
        padding = (1, 2, 0, 0, 1, 2) if self.layers else (1, 2)
        return self._kernels().project(F.pad(images.mT if self.transposed else images, padding), self.rays)

    def back_project(self, values: Tensor) -> Tensor:
        """The adjoint of `project`."""
        shape = (self.layers or len(values), self.size[0], self.size[1] + 3)
        images = self._kernels().back_project(values, self.rays, shape)[..., 1:-2]
        images = images[1:-2] if self.layers else images
        return images.mT if self.transposed else images

    @property
    def rays(self) -> Rays:
        return Rays(self.table, self.heights, self.band)

    def _kernels(self) -> ModuleType:
        on_gpu = self.table.is_cuda and _HAS_TRITON
        return import_module(f"ddfire_operators.ct.trace_{'cuda' if on_gpu else 'cpu'}")
