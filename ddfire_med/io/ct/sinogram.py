"""CT projections as the readers hand them over."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.ct.stack import Stack
from ddfire_med.io.limits import check_held, check_size, finite
from ddfire_operators import ConeBeam, Geometry

MAX_CONE_SAMPLES = 2**30  # of its rays, and of its voxels: a cone-beam scan is solved in one piece


@dataclass(frozen=True, eq=False, kw_only=True)
class Counts:
    """What is known of a detector, in its own units. Preparation estimates what is None."""

    incident: float | None = None
    flats: Stack | None = None
    darks: Stack | None = None
    units_per_photon: float | None = None
    electronic_noise: float | None = None
    background: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Sinogram:
    """Projections, (slices or detector rows, views, detectors): line integrals, unless there are `counts`."""

    modality: ClassVar[str] = "ct"
    across: ClassVar[int] = 0
    volumes: ClassVar[tuple[dict[str, int], ...]] = ({},)
    format: str
    values: Stack
    geometry: Geometry
    counts: Counts | None = None
    water_mu_per_mm: float | None = None
    slice_spacing_mm: float | None = None
    """Given only where the slices are neighbours."""
    unknown: Collection[str] = ()
    """What the geometry only pretends to know: `angles`, `centre` or `lengths`."""

    def __post_init__(self) -> None:
        shape, expected = self.values.shape, self.geometry.sinogram_shape
        check_size(len(self), self.image_size, shape[1:])
        if shape[1:] != expected[-2:]:
            raise InputError(
                f"the data has {shape[1]} views of {shape[2]} detectors, but its geometry has "
                f"{expected[-2]} of {expected[-1]}; --axes names another order"
            )
        if isinstance(self.geometry, ConeBeam):
            check_held(shape, MAX_CONE_SAMPLES)
            check_held(self.geometry.image_shape, MAX_CONE_SAMPLES)
        seen = 2 * float(self.geometry.rays()[1].abs().max())
        if seen < (wide := min(self.image_size) * self.geometry.pixel_mm) / 16:
            raise InputError(
                f"the detector sees {seen:.3g} mm of an image {wide:.3g} mm wide; are both in millimetres?"
            )

    def check(self) -> None:
        """Read everything, so that a fault is found before the work and not after it."""
        rows = range(self.values.shape[0])
        spans = np.array([np.nanpercentile(self.read(index), [0.5, 99.5]) for index in rows])
        self._check_values(spans[:, 0].min(), spans[:, 1].max())

    def __len__(self) -> int:
        return self.geometry.slices if isinstance(self.geometry, ConeBeam) else self.values.shape[0]

    @property
    def image_size(self) -> tuple[int, int]:
        return self.geometry.image_size

    def read(self, index: int) -> np.ndarray:
        """One sinogram, (views, detectors). A few dead detectors may be NaN in every view."""
        values = self.values[index]
        dead = ~np.isfinite(values).any(0)
        values[:, dead] = np.nan
        finite(values[:, ~dead] if dead.mean() < 0.5 else values, index)
        return values

    def _check_values(self, low: float, high: float) -> None:
        """Counts taken for line integrals, or the reverse, would give a plausible but wrong image."""
        if low == high == 0:
            raise InputError("the sinogram is empty: its values are zero")
        if self.counts is None:
            if -low > high:
                raise InputError(
                    "the line integrals are mostly negative; they must be -log(counts / incident)"
                )
            # Line integrals in arbitrary units are fine without a water value, but they are small in air.
            if high > 50 and (self.water_mu_per_mm is not None or brightest_at_the_ends(self.values)):
                raise InputError(
                    f"values reach {high:.4g}, too much for line integrals of attenuation; are they counts?"
                )
        elif incident := self.counts.incident:
            variance = (
                incident * (self.counts.units_per_photon or 1) + (self.counts.electronic_noise or 0) ** 2
            )
            if not self.counts.darks and high > 1.25 * incident + self.counts.background + 5 * variance**0.5:
                raise InputError(
                    f"counts reach {high:.4g}, far more than the incident_counts of {incident:g}"
                )
            if high < 0.02 * incident:
                raise InputError(
                    f"counts reach only {high:.4g} of {incident:g} incident; are they line integrals?"
                )


def brightest_at_the_ends(values: Stack) -> bool:
    """As counts are, where the rays pass beside the object."""
    profile = np.ma.masked_invalid(values[values.shape[0] // 2]).mean(0).compressed()
    ends = len(profile) // 20 + 1
    return bool(np.median(profile[:ends]) + np.median(profile[-ends:]) > 2 * profile.mean())
