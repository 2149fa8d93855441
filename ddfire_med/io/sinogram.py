"""CT projections as the readers hand them over."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_size, finite
from ddfire_med.io.stored import Stored
from ddfire_operators import Geometry


@dataclass(frozen=True, eq=False)
class Sinogram:
    """Projections, (slices, views, detectors): counts if `incident_counts` is given, or line integrals."""

    modality: ClassVar[str] = "ct"
    format: ClassVar[str] = "sinogram"
    across: ClassVar[int] = 0
    volumes: ClassVar[tuple[dict[str, int], ...]] = ({},)
    values: Stored
    geometry: Geometry
    incident_counts: float | None = None
    water_mu_per_mm: float | None = None

    def __post_init__(self) -> None:
        shape, expected = self.values.shape, (len(self.geometry.angles_deg), self.geometry.detectors)
        if len(shape) != 3 or self.values.dtype.kind not in "uif":
            raise InputError(
                f"a sinogram must be real, (slices, views, detectors), not {self.values.dtype} {shape}"
            )
        check_size(shape[0], self.image_size, shape[1:])
        if shape[1:] != expected:
            raise InputError(
                f"the data has {shape[1]} views of {shape[2]} detectors, "
                f"but its geometry has {expected[0]} of {expected[1]}"
            )
        seen, wide = 2 * float(self.geometry.rays()[1].max()), min(self.image_size) * self.geometry.pixel_mm
        if seen < wide / 16:
            raise InputError(
                f"the detector sees {seen:.3g} mm of an image {wide:.3g} mm wide; are both in millimetres?"
            )

    def check(self) -> None:
        """Read everything, so that a fault is found before the work and not after it."""
        spans = np.array([np.percentile(finite(self.read(i), i), [0.5, 99.5]) for i in range(len(self))])
        self._check_values(spans[:, 0].min(), spans[:, 1].max())

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def image_size(self) -> tuple[int, int]:
        return self.geometry.image_size

    def read(self, index: int) -> np.ndarray:
        """One slice, (views, detectors)."""
        return np.array(self.values[index], np.float32, order="C")

    def _check_values(self, low: float, high: float) -> None:
        """Counts taken for line integrals, or the reverse, would give a plausible but wrong image."""
        incident = self.incident_counts
        if low == high == 0:
            raise InputError("the sinogram is empty: its values are zero")
        if incident is None:
            if -low > high:
                raise InputError(
                    "the line integrals are mostly negative; they must be -log(counts / incident)"
                )
            # Line integrals in arbitrary units are fine without a water value, but they are small in air.
            if high > 50 and (self.water_mu_per_mm is not None or self._brightest_at_the_ends()):
                raise InputError(
                    f"values reach {high:.4g}, too much for line integrals of attenuation; are they counts?"
                )
        elif high > 1.25 * incident + 5 * incident**0.5:
            raise InputError(f"counts reach {high:.4g}, far more than the incident_counts of {incident:g}")
        elif high < 0.02 * incident:
            raise InputError(
                f"counts reach only {high:.4g} of {incident:g} incident; are they line integrals?"
            )

    def _brightest_at_the_ends(self) -> bool:
        profile = self.read(len(self) // 2).mean(0)
        return bool(min(profile[0], profile[-1]) > profile.mean())
