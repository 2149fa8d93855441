"""Gathers non-Cartesian readouts into planes."""

from functools import lru_cache

import numpy as np
import torch

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_held
from ddfire_med.io.mri.kspace import Plane
from ddfire_med.io.mri.readouts import Readouts
from ddfire_med.io.mri.space import Space
from ddfire_operators.batch import centre
from ddfire_operators.mri.fourier import ifft


class NonCartesianPlanes:
    """Radial and spiral slices, and stacks of them, which an inverse FFT across the stack separates."""

    def __init__(self, readouts: Readouts, space: Space, groups: list[np.ndarray]) -> None:
        self._readouts, self._space, self._groups = readouts, space, groups
        self._slab = lru_cache(maxsize=1)(self._gather)

    def plane(self, group: int, index: int) -> Plane:
        if not len(self._groups[group]):
            return Plane(np.zeros((self._readouts.coils, 1, 1), np.complex64))
        samples, trajectory = self._slab(group)
        return Plane(samples[centre(len(samples), self._space.kept[2])][index], trajectory)

    def _gather(self, group: int) -> tuple[np.ndarray, np.ndarray]:
        rows, depth = self._groups[group], self._space.grid[2]
        partitions, counts = np.unique(rows["partition"] * (depth > 1) + depth // 2, return_counts=True)
        if np.ptp(counts) or np.ptp(partitions) >= len(partitions) or len(partitions) < depth / 2:
            raise InputError("a stack must have the same readouts in every partition, and skip none")
        slab, first = np.zeros(0), None
        for partition in partitions[(partitions >= 0) & (partitions < depth)]:
            part = rows[rows["partition"] * (depth > 1) + depth // 2 == partition]
            samples, trajectories, _ = zip(*self._readouts.each(part), strict=True)
            if any(k is None or len(k) != samples[0].shape[1] for k in trajectories):
                raise InputError("its non-Cartesian readouts must each have a trajectory, and one length")
            order = np.argsort(part["line"], kind="stable")
            trajectory = np.stack(trajectories, axis=1)[:, order]
            if first is None:
                check_held(shape := (depth, self._readouts.coils, *trajectory.shape[:2]))
                slab, first = np.zeros(shape, np.complex64), trajectory
            elif not np.allclose(trajectory, first, atol=1e-5):
                raise InputError(
                    "its trajectory turns from one partition to the next, which is not supported"
                )
            slab[partition] = np.stack(samples, axis=2)[..., order]
        if first is None or not np.isfinite(first).all():
            raise InputError("its trajectory holds NaN or infinity, or lies outside its matrix")
        for coil in range(self._readouts.coils):
            slab[:, coil] = ifft(torch.from_numpy(slab[:, coil]), [0])
        return slab, first.astype(np.float32)
