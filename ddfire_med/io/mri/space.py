"""The grid that a scan encodes, the part of it that is kept, and where that lies in the patient."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import MAX_SIDE


@dataclass(frozen=True, eq=False)
class Space:
    """Each is (readout, phase, partition). `voxel_mm` is NaN where the scan does not say."""

    grid: np.ndarray
    kept: np.ndarray
    voxel_mm: np.ndarray

    def __post_init__(self) -> None:
        if not ((self.kept >= 1) & (self.grid <= MAX_SIDE)).all():
            raise InputError(
                f"its matrix {self.grid.tolist()} is empty or past the limit of {MAX_SIDE} a side"
            )

    @classmethod
    def of(cls, grid: tuple[int, int, int]) -> Self:
        return cls(np.array(grid), np.array(grid), np.full(3, np.nan))

    @classmethod
    def between(
        cls, encoded: np.ndarray, encoded_mm: np.ndarray, wanted: np.ndarray, wanted_mm: np.ndarray
    ) -> Self:
        """The encoded field of view at the wanted voxel size. This covers oversampling and interpolation."""
        if not all(((matrix >= 1) & (matrix < 2**31)).all() for matrix in (encoded, wanted)):
            raise InputError("its header gives no valid encodedSpace and reconSpace matrixSize")
        with np.errstate(all="ignore"):
            ratio = encoded_mm / wanted_mm
            known = (wanted_mm > 0) & (ratio > 0) & np.isfinite(ratio)
            grid = (
                np.where(known & (encoded > 1), np.rint(wanted * ratio), encoded).clip(1, 2**31).astype(int)
            )
            return cls(grid, np.minimum(grid, wanted.astype(int)), np.where(known, encoded_mm / grid, np.nan))

    @property
    def spacing(self) -> tuple[float, float, float] | None:
        """`voxel_mm` in the order of a result's axes."""
        row, column, depth = self.voxel_mm.tolist()
        return (depth if depth > 0 else min(row, column), row, column) if row > 0 and column > 0 else None


def place(
    space: Space, positions: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, Space, np.ndarray | None]:
    """The order of the slabs in space, `space` with their true spacing, and the result's NIfTI affine.

    `positions` (slabs, 3) are the centres, and `directions` (slabs, 3, 3) the readout, phase and slice
    directions as rows, in the patient's LPS coordinates. There is no affine if the directions are
    missing, or if the slices are not an even, parallel stack.
    """
    axes, partitions = directions[0], space.kept[2]
    parallel = np.allclose(axes @ axes.T, np.eye(3), atol=1e-2) and np.allclose(directions, axes, atol=1e-3)
    if not (parallel and np.isfinite(positions).all() and np.isfinite(space.voxel_mm).all()):
        return np.arange(len(positions)), space, None
    order = np.argsort(positions @ axes[2], kind="stable")
    step = space.voxel_mm[2] * axes[2]
    centres = (positions[order, None] + np.outer(np.arange(partitions) - partitions // 2, step)).reshape(
        -1, 3
    )
    if len(centres) > 1:
        step = (centres[-1] - centres[0]) / (len(centres) - 1)
        depth = float(step @ axes[2])
        if not (depth > 0 and np.allclose(np.diff(centres, axis=0), depth * axes[2], atol=0.02 * depth)):
            return order, space, None
        space = Space(space.grid, space.kept, np.array([*space.voxel_mm[:2], depth]))
    row, column = space.voxel_mm[:2, None] * axes[:2]
    corner = centres[0] - space.kept[0] // 2 * row - space.kept[1] // 2 * column
    lps = np.vstack([np.column_stack([column, row, step, corner]), [0, 0, 0, 1]])
    return order, space, np.diag([-1, -1, 1, 1]) @ lps
