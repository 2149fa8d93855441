"""Trajectories. Few formats define their unit, so it is found from how far they reach."""

import math
from collections.abc import Iterable

import numpy as np

from ddfire_med.errors import InputError


class Trajectory:
    """A trajectory that was stored as an array: (..., 2 or 3), (2 or 3, ...) as in BART, or `kx + i ky`.

    `points` is (volumes or 1, samples, readouts, 3). `shape` and `axes` are as stored.
    """

    def __init__(self, stored: np.ndarray) -> None:
        k = (
            stored.reshape(*stored.shape[:3], -1).real.transpose(3, 1, 2, 0)
            if stored.ndim == 16
            else stored[None]
        )
        if np.iscomplexobj(k):
            k = k.real if k.ndim == 4 else np.stack([k.real, k.imag], axis=-1)
        if k.ndim in (3, 4) and k.shape[-1] not in (2, 3):
            k = np.moveaxis(k, 1, -1)
        if k.ndim not in (3, 4) or k.shape[-1] not in (2, 3) or k.dtype.kind not in "iuf" or not k.size:
            raise InputError(f"a trajectory of shape {stored.shape} is not (readouts, samples, 2 or 3)")
        self.flat = k.ndim == 3
        k = (k[:, :, None] if self.flat else k).astype(np.float64)
        self.reach, self.shape = reach_of(k[..., :2]), k.shape[1:3]
        steps = [abs(np.diff(k[0], axis=axis)).mean() if self.shape[axis] > 1 else np.inf for axis in (0, 1)]
        samples_first = stored.ndim == 16 or steps[0] <= steps[1]  # neighbouring samples lie closest
        self.axes = ["readout", "phase"][:: 1 if samples_first else -1]
        self.points = np.pad(k if samples_first else k.swapaxes(1, 2), [(0, 0)] * 3 + [(0, 3 - k.shape[-1])])

    def size_and_unit(self, image_size: tuple[int, int] | None) -> tuple[tuple[int, int], np.ndarray]:
        """The image's size, and the factor that takes the points to cycles per pixel."""
        if self.reach.max() < 4:
            unit = to_cycles_per_pixel(self.reach)
            if unit is None or image_size is None:
                raise InputError(
                    "its trajectory must be in cycles per field of view, or come with --image-size"
                )
            return image_size, unit
        rows, columns = image_size or (2 * math.ceil(extent - 0.01) for extent in self.reach)
        if not (self.reach < 0.52 * np.array([rows, columns])).all():
            raise InputError(
                f"its trajectory reaches {self.reach.max():.0f}, beyond images of {rows} x {columns}"
            )
        return (rows, columns), 1 / np.array([rows, columns])

    def partitions(self) -> np.ndarray:
        """The third coordinate of each readout, (volumes or 1, readouts), in whole steps."""
        heights = self.points[..., 2]
        levels = np.unique(heights.round(4))
        steps = heights / (np.diff(levels).min() if len(levels) > 1 else np.inf)
        if not np.allclose(steps, steps[:, :1].round(), atol=0.05) or len(levels) > heights.shape[2]:
            raise InputError("3D radial and other trajectories that leave their plane are not supported")
        return steps[:, 0].round().astype(int)


def to_cycles_per_pixel(
    reach: np.ndarray, candidates: Iterable[np.ndarray | float] = ()
) -> np.ndarray | None:
    """The factor for each of two axes that takes the largest coordinates, `reach`, to the edge of k-space.

    It is tried for cycles per pixel, radians per pixel, -1 to 1 and `candidates`. None if none fits.
    """
    for factor in (1.0, 1 / (2 * math.pi), 0.5, *candidates):
        if 0.44 < (reach * factor).max() < 0.52:
            return np.broadcast_to(factor, 2)
    return None


def reach_of(points: np.ndarray) -> np.ndarray:
    """How far (..., 2) points go along each axis. A round trajectory reaches its radius along both."""
    if not np.isfinite(points).all():
        raise InputError("its trajectory holds NaN or infinity")
    reach = abs(points).reshape(-1, 2).max(0)
    radius = np.linalg.norm(points, axis=-1).max()
    return np.full(2, radius) if reach.min() > 0.9 * radius else reach
