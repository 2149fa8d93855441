"""Sorts readouts into volumes, slabs and planes, reading the samples only when a plane is asked for."""

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_size
from ddfire_med.io.mri.cartesian import CartesianPlanes
from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.mri.noncartesian import NonCartesianPlanes
from ddfire_med.io.mri.readouts import LABELS, Readouts
from ddfire_med.io.mri.space import Space, place


def assemble(
    format: str, readouts: Readouts, space: Space, cartesian: bool, noise_covariance: np.ndarray | None = None
) -> KSpace:
    """Contrasts, phases, repetitions and sets make separate volumes. Segments and averages do not."""
    table = readouts.table
    imaging = table[table["imaging"]]
    labels, volume_of = np.unique(
        np.column_stack([imaging[name] for name in LABELS]), axis=0, return_inverse=True
    )
    numbers, first, slab_of = np.unique(imaging["slice"], return_index=True, return_inverse=True)
    order, space, affine = place(space, imaging["position"][first], imaging["directions"][first])
    if not np.allclose(imaging["directions"], imaging["directions"][first][slab_of], atol=0.2) and cartesian:
        raise InputError("its readouts turn within one slice, as in PROPELLER, which is not supported")
    rows, columns, partitions = space.kept.tolist()
    check_size(len(labels) * len(numbers), (rows, columns), (readouts.coils, *space.grid[:2]))
    if space.grid[2] == 1 and np.ptp(imaging["partition"]):
        raise InputError("its readouts have several partitions, but its header describes 2D slices")

    keys = volume_of.ravel() * len(numbers) + order.argsort()[slab_of]
    by_key = np.argsort(keys, kind="stable")
    groups = np.split(
        imaging[by_key], np.searchsorted(keys[by_key], np.arange(1, len(labels) * len(numbers)))
    )
    source = (CartesianPlanes if cartesian else NonCartesianPlanes)(readouts, space, groups)
    split_readout = cartesian and space.grid[2] > 1
    varying = [(i, name) for i, name in enumerate(LABELS) if np.ptp(labels[:, i])]
    volumes = [{name: int(label[i]) for i, name in varying} for label in labels]
    shape = (len(numbers) * partitions, rows, columns)
    if split_readout and len(numbers) > 1:  # each slab is a volume of its own
        volumes = [volume | {"slab": int(slab)} for volume in volumes for slab in numbers[order]]
        shape, affine = (partitions, rows, columns), None
    return KSpace(
        format=format,
        read=lambda index: source.plane(*divmod(index, rows if split_readout else partitions)),
        coils=readouts.coils,
        grid=(int(space.grid[2 if split_readout else 0]), int(space.grid[1])),
        shape=shape,
        across=int(split_readout),
        volumes=volumes,
        voxel_mm=space.spacing,
        affine=affine,
        noise_covariance=noise_covariance,
    )
