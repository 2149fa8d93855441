"""What any true sinogram obeys: its views' moments are short Fourier series in the angle."""

import numpy as np

from ddfire_operators import Geometry

_PERSPECTIVE = 4  # further harmonics that a fan's changing magnification adds


def harmonics(geometry: Geometry, order: int) -> np.ndarray:
    """The waves, (views, terms), that make up a moment of this order. The first is constant."""
    angles, highest = geometry.angles.numpy(), order + _PERSPECTIVE * bool(geometry.rays()[0].any())
    waves = (wave(n * angles) for n in range(1, highest + 1) for wave in (np.cos, np.sin))
    return np.column_stack([np.ones_like(angles), *waves])


def wholly_in_view(integrals: np.ndarray) -> bool:
    """Moments say nothing of an object that the detector cuts off."""
    ends = np.stack([integrals[:, :3], integrals[:, -3:]]).mean(2)
    limit = 0.02 * np.percentile(integrals, 99) + 3 * np.median(np.abs(np.diff(ends)))
    return integrals.shape[1] > 6 and bool(np.abs(ends).max() < limit)
