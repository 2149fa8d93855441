"""Where the rays of a 2D scan run.

The convention is ASTRA's. Columns run along +x and rows along -y, centred on the axis of rotation.
At angle `a` the detector index grows along `(cos a, sin a)`, and rays travel along `(-sin a, cos a)`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Geometry(ABC):
    """What every beam shares. `image_size` is (rows, columns), and lengths are millimetres."""

    angles_deg: Sequence[float]
    detectors: int
    detector_spacing_mm: float
    image_size: tuple[int, int]
    pixel_mm: float

    def __post_init__(self) -> None:
        if len(self.angles_deg) == 0 or not self.angles.isfinite().all():
            raise ValueError("angles_deg must list one or more finite angles")
        sizes = (self.detectors, self.detector_spacing_mm, *self.image_size, self.pixel_mm)
        if not all(0 < size < math.inf for size in sizes):
            raise ValueError("detectors, detector_spacing_mm, image_size and pixel_mm must be positive")

    @property
    def angles(self) -> Tensor:
        """The angle of each view in radians."""
        return torch.as_tensor(self.angles_deg, dtype=torch.float64).deg2rad()

    @property
    def offsets(self) -> Tensor:
        """The distance of each detector from the middle one."""
        index = torch.arange(self.detectors, dtype=torch.float64)
        return (index - (self.detectors - 1) / 2) * self.detector_spacing_mm

    @abstractmethod
    def rays(self) -> tuple[Tensor, Tensor]:
        """For each detector, `(tilt, distance)`: at view `a` its ray is the line
        `x cos(a + tilt) + y sin(a + tilt) = distance`."""

    @abstractmethod
    def magnification(self, depth: Tensor) -> Tensor:
        """How much larger a thing appears on the detector when it lies `depth` beyond the axis."""


@dataclass(frozen=True, kw_only=True)
class ParallelBeam(Geometry):
    """Parallel rays."""

    def rays(self) -> tuple[Tensor, Tensor]:
        return torch.zeros_like(self.offsets), self.offsets

    def magnification(self, depth: Tensor) -> Tensor:
        return depth.new_ones(())


@dataclass(frozen=True, kw_only=True)
class FanBeam(Geometry):
    """A point source at `source_to_axis_mm * (sin a, -cos a)` and a flat detector."""

    source_to_axis_mm: float
    source_to_detector_mm: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.source_to_axis_mm <= self.source_to_detector_mm < math.inf:
            raise ValueError("source_to_detector_mm must be at least source_to_axis_mm")
        if self.source_to_axis_mm <= math.hypot(*self.image_size) * self.pixel_mm / 2:
            raise ValueError(
                f"source_to_axis_mm of {self.source_to_axis_mm:g} puts the source inside the image"
            )

    def rays(self) -> tuple[Tensor, Tensor]:
        fan = torch.atan(self.offsets / self.source_to_detector_mm)
        return -fan, self.source_to_axis_mm * fan.sin()

    def magnification(self, depth: Tensor) -> Tensor:
        return self.source_to_detector_mm / (self.source_to_axis_mm + depth)
