"""What all planes of an image share: the scale on which its prior sees it, and its noise on that scale."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.io.images.opening import slice_axis
from ddfire_med.io.images.scan import ImageScan
from ddfire_med.prepare.images.noise import local_level, noise_spectrum, rician_sigma, smoothed

SMALLEST_NOISE = 0.002
CT_MARGIN = 1.3  # streaks make CT noise stronger in some directions than its spectrum says
COARSE_SHARE = 0.4  # of an image too coarse for its anatomy, most of what looks like noise is detail
_SAMPLED_PIXELS = 2**21


@dataclass(frozen=True, eq=False)
class Levels:
    """The prior sees `(value - zero) / unit`."""

    zero: float
    unit: float
    sigma: float
    spectrum: Tensor | None = None
    """Of correlated noise."""
    detail: float = 1.0
    """The `local_level` at which the noise is `sigma`."""

    def unevenness(self, images: Tensor) -> Tensor:
        """The noise of each pixel over `sigma`. Fine detail is partly anatomy, so it counts only in part."""
        return (local_level(images) / self.detail).clamp(0.3, 5) ** 0.5


def outside(scan: ImageScan, values: np.ndarray) -> np.ndarray:
    """Padding, NaN, and the zeros with which scanners and tools blank an MR image's background."""
    blank = 0 if scan.modality == "mri" else np.nan
    return ~np.isfinite(values) | (values == scan.volume.padding) | (values == blank)


def measure(scan: ImageScan) -> Levels:
    """From evenly spread slices."""
    across = slice_axis(scan.volume)
    planes = scan.volume.planes(across)
    count, size = planes.shape[0] * planes.shape[1], planes.shape[2:]
    if min(size) < 8:
        raise InputError(f"slices of {size} are too small to restore; they need 8 pixels a side")
    taken = min(count, _SAMPLED_PIXELS // planes[0, 0].size + 1)
    chosen = np.divmod((2 * np.arange(taken) + 1) * count // (2 * taken), planes.shape[1])
    values = planes[chosen][:, None]
    known = ~outside(scan, values)
    if scan.holes is not None:
        known &= ~np.moveaxis(scan.holes, across, 0)[chosen[1], None]
    zero, unit = scale_of(values[known] if known.any() else np.ones(1), scan.modality, scan.volume.unit)
    images = torch.from_numpy(np.where(known, (values - zero) / unit, 0).astype(np.float32))

    given = scan.wanted.noise and scan.wanted.noise / unit
    share = COARSE_SHARE if scan.wanted.task == "superresolve" else 1
    if scan.modality == "mri":
        return Levels(zero, unit, max(given or share * rician_sigma(images), SMALLEST_NOISE))
    tissue = (smoothed(images, 5) > 0.5) & torch.from_numpy(known)
    detail = float(local_level(images)[tissue].median().nan_to_num().clamp(min=1e-9))
    even = (images - smoothed(images, 15)) / Levels(zero, unit, 0, None, detail).unevenness(images)
    spectrum = noise_spectrum(even, tissue)
    sigma = max(given or share * float(spectrum.mean().sqrt()), SMALLEST_NOISE)
    # Seen from the side, noise has another colour and another pattern.
    if scan.across != across or sigma == SMALLEST_NOISE:
        return Levels(zero, unit, sigma)
    return Levels(zero, unit, sigma, spectrum, detail)


def scale_of(values: np.ndarray, modality: str, unit: str) -> tuple[float, float]:
    """MRI has its 99th percentile at 1. CT has water there or, in other units than HU, the object's bulk."""
    if unit == "HU":
        return -1000, 1000
    if modality == "mri":
        return 0, float(np.percentile(values, 99)) or 1
    ordered = np.sort(values.clip(0), axis=None)
    mass = ordered.cumsum(dtype=float)
    return 0, float(ordered[np.searchsorted(mass, mass[-1] / 2)]) or 1
