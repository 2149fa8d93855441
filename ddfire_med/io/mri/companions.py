"""Masks and coil maps that users bring with an array of k-space."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import finite
from ddfire_med.io.mri.axes import BLOCK, Labelled, bart_axes
from ddfire_med.io.mri.kspace import KSpace, Plane
from ddfire_med.io.stored import Stored, whole


def aligned_mask(stored: Stored, kspace: Labelled) -> np.ndarray:
    """A mask that broadcasts against (partition, readout, phase)."""
    mask = whole(stored)
    if mask.dtype.kind not in "biufc" or not np.isfinite(mask).all():
        raise InputError("the mask must hold finite numbers")
    axes = [name for name in kspace.names if name in BLOCK[1:] and kspace.sizes[name] > 1]
    squeezed = mask.squeeze()
    # A mask has the axes of k-space, or leaves out the readout. Only a true column can mark readout samples.
    choices = [axes, [name for name in axes if name != "readout"], ["phase"]]
    if mask.shape == tuple(kspace.sizes[name] if name == "readout" else 1 for name in axes):
        choices = [["readout"]]
    for names in choices:
        if squeezed.shape == tuple(kspace.sizes[name] for name in names):
            order = [*names, *(name for name in BLOCK[1:] if name not in names)]
            expanded = squeezed.reshape(*squeezed.shape, *[1] * (3 - len(names)))
            return expanded.transpose([order.index(name) for name in BLOCK[1:]]) != 0
    raise InputError(f"a mask of shape {mask.shape} does not fit k-space of shape {kspace.array.shape}")


def with_maps(scan: KSpace, stored: Stored, kspace: Labelled, cartesian: bool) -> KSpace:
    """Maps have the axes of k-space, less any leading ones that they do not vary along."""
    rank = len(stored.shape)
    names: Sequence[str | None]
    if rank == 16:
        names = bart_axes(stored.shape, cartesian=True)
    elif cartesian:
        names = [name for name in kspace.names if name and (name in BLOCK or rank == len(kspace.names))]
        names = names if len(names) == rank else ["slice", *names]
    else:
        names = ["slice", "coil", "readout", "phase"][-rank:]
    maps = Labelled(stored, names)
    slices, coils, depth, rows, columns = maps.extent
    grid = (depth, columns) if scan.across else (rows, columns)
    planes = rows if scan.across else slices * depth
    if (coils, *grid) != (scan.coils, *scan.grid) or planes not in (1, scan.shape[scan.across]):
        raise InputError(
            f"maps of shape {stored.shape} do not fit {scan.coils} coils and images of {scan.grid}"
        )
    block = lru_cache(maxsize=1)(lambda index: finite(maps.block(index), index))

    def read(index: int) -> Plane:
        at = index % planes
        return replace(
            scan.read(index), maps=block(0)[:, :, at] if scan.across else block(at // depth)[:, at % depth]
        )

    return replace(scan, read=read)
