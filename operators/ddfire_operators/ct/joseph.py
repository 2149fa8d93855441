"""Joseph's method: follow a ray from row to row, and interpolate linearly within each row.

numba compiles `walk` for the CPU and Triton for CUDA. They add only the order of the work and the access
to memory. Their images are (rows, columns, slices), with columns of zeros: one left and two right.
"""

from typing import Any, NamedTuple

from torch import Tensor


class Rays(NamedTuple):
    """A bundle of rays that cross every row of an image, as the kernels take it."""

    table: Tensor
    """For each ray: its column at row 0, its slope, its first row and the row after its last. In a cone,
    also the slices that it climbs for each millimetre of detector height, at row 0 and with each row."""
    heights: Tensor
    """The height of each detector row of a cone, whose images have one slice of zeros below and two above.
    Without any, each slice is projected in its own plane."""
    band: int
    """The rows over which a cone's ray is taken to stay level."""


def walk(
    image: "Any", lane: "Any", value: "Any", ray: "Any", rows: "Any", sizes: "Any", cell: "Any", tap: "Any"
) -> "Any":
    """Visits a ray's pixels between two `rows`, in the slices at `lane`.

    `cell` splits a position into a column and two weights. `tap` adds a weighted pixel to `value` or, in
    the adjoint, the weighted `value` to the pixel. Triton would look up annotations that were not quoted.
    """
    start, slope, first, stop = ray
    columns, lanes = sizes
    for row in range(rows[0], rows[1]):
        column, near, far = cell(start, slope, row)
        pixel = (row * columns + column) * lanes + lane
        inside = (row >= first) & (row < stop)
        value = tap(image, pixel, near, value, inside)
        value = tap(image, pixel + lanes, far, value, inside)
    return value
