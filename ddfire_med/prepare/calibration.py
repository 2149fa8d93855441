"""The fully sampled centre of k-space, from which coil maps are estimated."""

import numpy as np
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.solvers.data_step import conjugate_gradient
from ddfire_operators import NonuniformFourier
from ddfire_operators.batch import centre
from ddfire_operators.mri.fourier import fft

SMALLEST_BLOCK = 6
LARGEST_BLOCK = 40
GRIDDED_BLOCK = 24


def calibration_block(sampled: np.ndarray) -> tuple[slice, slice]:
    """The largest fully sampled rectangle around the centre of k-space, up to `LARGEST_BLOCK` a side."""
    bounds = [[n // 2, n // 2 + 1] for n in sampled.shape]
    for _ in range(LARGEST_BLOCK):
        for axis, side in ((0, 0), (1, 0), (0, 1), (1, 1)):
            trial = [pair.copy() for pair in bounds]
            trial[axis][side] += 1 if side else -1
            low, high = trial[axis]
            fits = low >= 0 and high <= sampled.shape[axis] and high - low <= LARGEST_BLOCK
            if fits and sampled[slice(*trial[0]), slice(*trial[1])].all():
                bounds = trial
    height, width = (high - low for low, high in bounds)
    if min(height, width) < SMALLEST_BLOCK:
        raise InputError(
            f"coil maps need a fully sampled centre of {SMALLEST_BLOCK} x {SMALLEST_BLOCK} or more, "
            f"and this k-space has {height} x {width}; --maps takes your own"
        )
    return slice(*bounds[0]), slice(*bounds[1])


def gridded_block(samples: Tensor, trajectory: Tensor, size: tuple[int, int]) -> Tensor:
    """The centre of Cartesian k-space, by least squares from the samples (batch, coils, ...) that lie near it."""
    cycles = trajectory * trajectory.new_tensor(size)
    block = [min(GRIDDED_BLOCK, n) for n in size]
    side = 2 * GRIDDED_BLOCK  # a margin, since the fit is poor at its edge
    near = cycles.abs().amax(-1) < 0.45 * side
    if near.sum() < 0.5 * block[0] * block[1]:
        raise InputError("its trajectory has too few samples near the centre of k-space for coil maps")
    fourier = NonuniformFourier(cycles[near] / side, (side, side))
    values = samples[:, :, near].flatten(0, 1)[:, None]
    ridge = values.real.new_full((1, 1, 1, 1), RIDGE)
    images = conjugate_gradient(
        lambda x: fourier.normal(x) + ridge * x, fourier.adjoint(values), lambda x: x, 30
    )
    return fft(images)[:, 0, centre(side, block[0]), centre(side, block[1])].unflatten(0, samples.shape[:2])
RIDGE=0.01
