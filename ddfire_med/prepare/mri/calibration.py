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
GRIDDED_BLOCK = 20


def calibration_block(sampled: np.ndarray) -> tuple[slice, slice]:
    """The largest fully sampled rectangle centred on the origin of k-space, up to `LARGEST_BLOCK` a side."""
    rows, columns = sampled.shape
    height = width = 0

    def fits(height: int, width: int) -> bool:
        inside = height <= min(rows, LARGEST_BLOCK) and width <= min(columns, LARGEST_BLOCK)
        return inside and bool(sampled[centre(rows, max(height, 1)), centre(columns, max(width, 1))].all())

    for _ in range(LARGEST_BLOCK):
        height += fits(height + 1, width)
        width += fits(height, width + 1)
    if min(height, width) < SMALLEST_BLOCK:
        raise InputError(
            f"coil maps need a fully sampled centre of {SMALLEST_BLOCK} x {SMALLEST_BLOCK} or more, "
            f"and this k-space has {height} x {width}; --maps takes your own"
        )
    return centre(rows, height), centre(columns, width)


def gridded_block(samples: Tensor, encoding: NonuniformFourier) -> Tensor:
    """The centre of Cartesian k-space, by least squares from the samples (batch, coils, ...) near it."""
    cycles = encoding.trajectory * encoding.trajectory.new_tensor(encoding.size)
    block = [min(GRIDDED_BLOCK, n) for n in encoding.size]
    side = 2 * GRIDDED_BLOCK  # a margin, since the fit is poor at its edge
    near = cycles.abs().amax(-1) < 0.45 * side
    if near.sum() < 0.5 * block[0] * block[1]:
        raise InputError("its trajectory has too few samples near the centre of k-space for coil maps")
    fourier = NonuniformFourier(cycles[near] / side, (side, side))
    values = samples[:, :, near].flatten(0, 1)[:, None]
    ridge = values.real.new_full((1, 1, 1, 1), 0.05)
    images = conjugate_gradient(
        lambda x: fourier.normal(x) + ridge * x, fourier.adjoint(values), lambda x: x, 30
    )
    return fft(images)[:, 0, centre(side, block[0]), centre(side, block[1])].unflatten(0, samples.shape[:2])
