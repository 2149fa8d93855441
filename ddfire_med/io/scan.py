"""Raw data as the readers hand it over, checked against our limits before anything is allocated."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from ddfire_med.errors import InputError
from ddfire_operators import Geometry

MAX_SIDE = 4096
MAX_COILS = 256
MAX_SLICE_SAMPLES = 2**27
MAX_VOXELS = 2**32


class Stack(Protocol):
    """An array that may stay on disk, and is read one slice at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, index: int, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class KSpace:
    """Cartesian k-space, (slices, coils, readout, phase) or (slices, readout, phase), zero where unsampled.

    `mask` further limits the samples, and broadcasts to (readout, phase). Images are cropped to `crop`.
    `voxel_mm` is the spacing of slices, rows and columns.
    """

    modality: ClassVar[str] = "mri"
    samples: Stack
    mask: np.ndarray | None = None
    crop: tuple[int, int] | None = None
    voxel_mm: tuple[float, float, float] | None = None

    def __post_init__(self) -> None:
        shape = self.samples.shape
        if len(shape) not in (3, 4) or self.samples.dtype.kind != "c":
            raise InputError(
                f"k-space must be complex, (slices, coils, readout, phase), not {self.samples.dtype} {shape}"
            )
        if len(shape) == 4 and shape[1] > MAX_COILS:
            raise InputError(f"k-space of shape {shape} has more than the limit of {MAX_COILS} coils")
        _check_size(shape, shape[-2:])
        if self.mask is not None:
            rows, columns = shape[-2:]
            if self.mask.shape not in ((columns,), (1, columns), (rows, 1), (rows, columns)):
                raise InputError(
                    f"a mask of shape {self.mask.shape} does not fit k-space of {rows} x {columns}"
                )
            if not np.isfinite(self.mask).all():
                raise InputError("the mask holds NaN or infinity")
        if not any([_finite(self.read(index), index).any() for index in range(len(self))]):  # noqa: C419
            raise InputError(
                "k-space is empty: every sample is zero" + " or masked out" * (self.mask is not None)
            )

    def __len__(self) -> int:
        return self.samples.shape[0]

    @property
    def image_size(self) -> tuple[int, int]:
        """A header may ask for more than was acquired, and then gets what there is."""
        rows, columns = self.samples.shape[-2:]
        return (min(rows, self.crop[0]), min(columns, self.crop[1])) if self.crop else (rows, columns)

    def read(self, index: int) -> np.ndarray:
        """One slice, (coils, readout, phase)."""
        samples = np.array(self.samples[index], np.complex64, ndmin=3, order="C")
        return samples if self.mask is None else np.where(self.mask != 0, samples, 0)


@dataclass(frozen=True, eq=False)
class Sinogram:
    """Projections, (slices, views, detectors): counts if `incident_counts` is given, or line integrals."""

    modality: ClassVar[str] = "ct"
    values: Stack
    geometry: Geometry
    incident_counts: float | None = None
    water_mu_per_mm: float | None = None

    def __post_init__(self) -> None:
        shape, expected = self.values.shape, (len(self.geometry.angles_deg), self.geometry.detectors)
        if len(shape) != 3 or self.values.dtype.kind not in "uif":
            raise InputError(
                f"a sinogram must be real, (slices, views, detectors), not {self.values.dtype} {shape}"
            )
        _check_size(shape, self.image_size)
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
        spans = np.array([np.percentile(_finite(self.read(i), i), [0.5, 99.5]) for i in range(len(self))])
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


Scan = KSpace | Sinogram


def _check_size(shape: tuple[int, ...], image_size: tuple[int, ...]) -> None:
    if 0 in shape:
        raise InputError(f"the data is empty: its shape is {shape}")
    if max(image_size) > MAX_SIDE:
        raise InputError(f"images of {image_size} are past the limit of {MAX_SIDE} pixels a side")
    if np.prod(shape[1:], dtype=float) > MAX_SLICE_SAMPLES:
        raise InputError(f"data of shape {shape} is past the limit of {MAX_SLICE_SAMPLES:,} samples a slice")
    if shape[0] * max(np.prod(image_size, dtype=float), 2**16) > MAX_VOXELS:
        raise InputError(
            f"{shape[0]:,} slices of {image_size} are past the limit of 65,536 slices or 2^32 voxels"
        )


def _finite(values: np.ndarray, index: int) -> np.ndarray:
    if not np.isfinite(values).all():
        raise InputError(f"slice {index} holds NaN or infinity")
    return values
