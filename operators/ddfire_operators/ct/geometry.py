"""Where the rays of a scan run. The projector and filtered back-projection both follow this description.

The convention is ASTRA's. Columns run along +x and rows along -y, centred on the axis of rotation.
At angle `a` the detector index grows along `(cos a, sin a)`, and rays travel along `(-sin a, cos a)`.
Slices and detector rows both run along +z, from the plane in which the source turns.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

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
    detector_offset_mm: float = 0.0
    """How far the detector's middle lies from the shadow of the axis, towards higher indices."""

    def __post_init__(self) -> None:
        if len(self.angles_deg) == 0 or not self.angles.isfinite().all():
            raise ValueError("angles_deg must list one or more finite angles")
        _require_positive(self, "detectors", "detector_spacing_mm", "image_size", "pixel_mm")
        if not abs(self.detector_offset_mm) < self.detectors * self.detector_spacing_mm / 2:
            raise ValueError("the axis of rotation must lie on the detector")

    @property
    def angles(self) -> Tensor:
        """The angle of each view in radians."""
        return torch.as_tensor(self.angles_deg, dtype=torch.float64).deg2rad()

    @property
    def offsets(self) -> Tensor:
        """The distance of each detector from the shadow of the axis, along the detector."""
        return centred(self.detectors, self.detector_spacing_mm) + self.detector_offset_mm

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.image_size

    @property
    def sinogram_shape(self) -> tuple[int, ...]:
        return len(self.angles_deg), self.detectors

    @property
    def centre(self) -> float:
        """The detector index on which the axis falls."""
        return (self.detectors - 1) / 2 - self.detector_offset_mm / self.detector_spacing_mm

    def with_centre(self, centre: float) -> Self:
        offset = ((self.detectors - 1) / 2 - centre) * self.detector_spacing_mm
        return replace(self, detector_offset_mm=offset)

    @property
    def magnification(self) -> float:
        """How much larger a thing on the axis appears on the detector."""
        return float(self.shadow(torch.zeros(()), torch.zeros(()))[1])

    @abstractmethod
    def rays(self) -> tuple[Tensor, Tensor]:
        """For each detector, `(tilt, distance)`: at view `a` its ray is the line
        `x cos(a + tilt) + y sin(a + tilt) = distance`."""

    @abstractmethod
    def shadow(self, across: Tensor, depth: Tensor) -> tuple[Tensor, Tensor]:
        """The offset at which a point appears on the detector, and its magnification.

        The point lies `across` beside the central ray and `depth` beyond the axis.
        """

    def plane(self) -> "Geometry":
        """The scan of the slice in which the source turns."""
        return self

    def slant(self) -> Tensor:
        """The length of each ray over its length seen from above. It broadcasts against a sinogram."""
        return torch.ones((), dtype=torch.float64)


@dataclass(frozen=True, kw_only=True)
class ParallelBeam(Geometry):
    """Parallel rays."""

    def rays(self) -> tuple[Tensor, Tensor]:
        return torch.zeros_like(self.offsets), self.offsets

    def shadow(self, across: Tensor, depth: Tensor) -> tuple[Tensor, Tensor]:
        return across, depth.new_ones(())


@dataclass(frozen=True, kw_only=True)
class FanBeam(Geometry):
    """A point source at `source_to_axis_mm * (sin a, -cos a)`. A curved detector is an arc around it."""

    source_to_axis_mm: float
    source_to_detector_mm: float
    curved: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.source_to_axis_mm <= self.source_to_detector_mm < math.inf:
            raise ValueError("source_to_detector_mm must be at least source_to_axis_mm")
        if self.source_to_axis_mm <= math.hypot(*self.image_size) * self.pixel_mm / 2:
            raise ValueError(
                f"source_to_axis_mm of {self.source_to_axis_mm:g} puts the source inside the image"
            )
        if self.curved and self.offsets.abs().max() > self.source_to_detector_mm:
            raise ValueError("a curved detector may reach at most 57 degrees from the central ray")

    def rays(self) -> tuple[Tensor, Tensor]:
        ratio = self.offsets / self.source_to_detector_mm
        fan = ratio if self.curved else ratio.atan()
        return -fan, self.source_to_axis_mm * fan.sin()

    def shadow(self, across: Tensor, depth: Tensor) -> tuple[Tensor, Tensor]:
        ahead, length = self.source_to_axis_mm + depth, self.source_to_detector_mm
        if self.curved:
            return length * (across / ahead).atan(), length / torch.hypot(across, ahead)
        return across * (length / ahead), length / ahead


@dataclass(frozen=True, kw_only=True)
class ConeBeam(FanBeam):
    """A circular orbit with many detector rows. Seen from above, the rays of each row are a fan's.

    Images are (slices, rows, columns), and sinograms (detector rows, views, detectors).
    """

    detector_rows: int
    detector_row_spacing_mm: float
    slices: int
    slice_spacing_mm: float
    detector_row_offset_mm: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(self, "detector_rows", "detector_row_spacing_mm", "slices", "slice_spacing_mm")

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.slices, *self.image_size

    @property
    def sinogram_shape(self) -> tuple[int, ...]:
        return self.detector_rows, len(self.angles_deg), self.detectors

    @property
    def heights(self) -> Tensor:
        """The z of each detector row."""
        return centred(self.detector_rows, self.detector_row_spacing_mm) + self.detector_row_offset_mm

    @property
    def reach(self) -> Tensor:
        """The distance from the source to each detector column, seen from above."""
        return torch.hypot(self.offsets * (not self.curved), torch.tensor(float(self.source_to_detector_mm)))

    def plane(self) -> FanBeam:
        return FanBeam(**{field.name: getattr(self, field.name) for field in fields(FanBeam)})

    def slant(self) -> Tensor:
        return (1 + (self.heights[:, None, None] / self.reach) ** 2).sqrt()


def centred(count: int, spacing: float) -> Tensor:
    """The positions of `count` evenly spaced points around zero."""
    return (torch.arange(count, dtype=torch.float64) - (count - 1) / 2) * spacing


def _require_positive(geometry: Geometry, *names: str) -> None:
    for name in names:
        values = torch.tensor(getattr(geometry, name), dtype=torch.float64)
        if not ((values > 0) & values.isfinite()).all():
            raise ValueError(f"{name} must be positive")
