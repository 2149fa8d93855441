"""K-space as one dense array: fastMRI, BART, `.npy`, MATLAB, plain HDF5, or an array in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_coils, check_size
from ddfire_med.io.mri.assemble import assemble
from ddfire_med.io.mri.axes import Labelled, bart_axes, check_energy, guess_axes
from ddfire_med.io.mri.companions import aligned_mask, with_maps
from ddfire_med.io.mri.header import Header
from ddfire_med.io.mri.kspace import KSpace, Plane
from ddfire_med.io.mri.readouts import TABLE, Loaded, Readouts
from ddfire_med.io.mri.space import Space
from ddfire_med.io.mri.trajectory import Trajectory
from ddfire_med.io.stored import Stored, whole


@dataclass(frozen=True, eq=False, kw_only=True)
class Arrays:
    """K-space and what goes with it. `docs/mri.md` gives the shapes. BART's arrays have 16 axes."""

    format: str
    kspace: Stored
    mask: Stored | None = None
    maps: Stored | None = None
    trajectory: Stored | None = None
    axes: Sequence[str] | None = None
    image_size: tuple[int, int] | None = None
    header: Header | None = None


def read_arrays(given: Arrays) -> KSpace:
    if given.kspace.dtype.kind != "c":
        raise InputError(f"k-space must be complex, not {given.kspace.dtype} of shape {given.kspace.shape}")
    trajectory = None if given.trajectory is None else Trajectory(whole(given.trajectory))
    if trajectory and trajectory.flat:
        given = replace(given, kspace=whole(given.kspace)[..., None])
    kspace = Labelled(given.kspace, _axes(given, trajectory))
    sizes = kspace.sizes
    check_coils(sizes["coil"])
    check_size(len(kspace.volumes) * sizes["slice"], (1, 1), [sizes[a] for a in ("coil", "readout", "phase")])
    scan = _cartesian(given, kspace) if trajectory is None else _non_cartesian(given, kspace, trajectory)
    scan = replace(scan, volumes=kspace.volumes) if len(scan.volumes) == len(kspace.volumes) else scan
    return scan if given.maps is None else with_maps(scan, given.maps, kspace, trajectory is None)


def _axes(given: Arrays, trajectory: Trajectory | None) -> Sequence[str | None]:
    shape = given.kspace.shape
    if given.axes:
        names = iter(given.axes)  # axes of one element need no name
        squeezed = len(given.axes) == sum(n > 1 for n in shape)
        return [next(names) if n > 1 else None for n in shape] if squeezed else given.axes
    if len(shape) == 16:
        return bart_axes(shape, cartesian=trajectory is None)
    if given.header and len(shape) in (3, 4):
        return ["slice", "coil", "readout", "phase"] if len(shape) == 4 else ["slice", "readout", "phase"]
    if trajectory is None:
        return guess_axes(shape)
    if len(shape) == 3 and shape[:2] == trajectory.shape != shape[1:]:
        return [*trajectory.axes, "coil"]
    inner = trajectory.axes[:: 1 if shape[-2:] == trajectory.shape else -1]
    return [*["slice", "coil"][max(4 - len(shape), 0) :], *inner]


def _cartesian(given: Arrays, kspace: Labelled) -> KSpace:
    volumes, (slices, coils, depth, rows, columns) = kspace.volumes, kspace.extent
    space = Space.of((rows, columns, depth))
    if header := given.header:
        if header.trajectory != "cartesian":
            raise InputError(f"its trajectory is {header.trajectory!r}, but it stores none")
        # A header may ask for more than was acquired, and then gets what there is.
        encoded, field = (header.numbers("encodedSpace", name) for name in ("matrixSize", "fieldOfView_mm"))
        header.space()  # refuses a header without sizes
        wanted = header.numbers("reconSpace", "matrixSize").astype(int)
        space = Space(space.grid, np.minimum(space.grid, [*wanted[:2], depth]), field / encoded)
    if given.image_size:
        space = replace(space, kept=np.minimum(space.grid, [*given.image_size, depth]))
    mask = True if given.mask is None else aligned_mask(given.mask, kspace)
    check_energy(kspace, guessed=not (given.axes or given.header or len(kspace.names) == 16))

    def block(index: int) -> np.ndarray:
        values = kspace.block(index)
        return values if given.mask is None else np.where(mask, values, 0)

    if len(kspace.names) == 16 and kspace.names[0] is None and not given.axes:
        _require_grid(block(0))
    if depth > 1:
        table = _table(kspace, np.stack([block(index).any((0, 2)) for index in range(len(volumes) * slices)]))
        return assemble(given.format, _readouts(kspace, table, block), space, cartesian=True)
    return KSpace(
        format=given.format,
        read=lambda index: Plane(block(index)[:, 0]),
        coils=coils,
        grid=(rows, columns),
        shape=(slices, int(space.kept[0]), int(space.kept[1])),
        volumes=volumes,
        voxel_mm=space.spacing,
    )


def _non_cartesian(given: Arrays, kspace: Labelled, trajectory: Trajectory) -> KSpace:
    volumes, (slices, _, depth, samples, readouts) = kspace.volumes, kspace.extent
    points = trajectory.points
    if given.mask is not None:
        raise InputError("a mask is for Cartesian k-space, and this has a trajectory")
    if points.shape[1:3] != (samples, readouts) or len(points) not in (1, len(volumes)):
        raise InputError(f"its trajectory, {points.shape[:3]}, does not fit k-space of {given.kspace.shape}")
    size, unit = trajectory.size_and_unit(given.image_size)
    partitions = trajectory.partitions()
    table = _table(kspace, np.ones((len(volumes) * slices, depth, readouts), bool))
    table["partition"] += partitions[
        table["row"] // (slices * depth * readouts) % len(points), table["row"] % readouts
    ]
    depth = max(depth, -2 * partitions.min(), 2 * partitions.max() + 1)

    def locate(index: int, readout: int) -> np.ndarray:
        return points[index // slices % len(points), :, readout, :2] * unit

    return assemble(
        given.format,
        _readouts(kspace, table, kspace.block, locate),
        Space.of((*size, depth)),
        cartesian=False,
    )


def _require_grid(block: np.ndarray) -> None:
    """In BART, a Cartesian plane of a 3D scan and spokes without their trajectory have the same shape."""
    strongest = abs(block).max((0, 1, 2))
    if strongest.min() > 0.3 * strongest.max():
        raise InputError("every readout crosses the centre of k-space, so it needs its trajectory")


def _table(kspace: Labelled, sampled: np.ndarray) -> np.ndarray:
    """A row for each readout that `sampled`, (volumes * slices, partitions, lines), marks."""
    slices, _, depth, samples, lines = kspace.extent
    table = np.zeros(np.count_nonzero(sampled), TABLE)
    block, partition, line = sampled.nonzero()
    table["row"], table["centre"], table["imaging"] = np.flatnonzero(sampled), samples // 2, True
    table["repetition"], table["slice"] = np.divmod(block, slices)
    table["partition"], table["line"] = partition - depth // 2, line - lines // 2
    return table


def _readouts(
    kspace: Labelled,
    table: np.ndarray,
    block: Callable[[int], np.ndarray],
    locate: Callable[[int, int], np.ndarray | None] = lambda *_: None,
) -> Readouts:
    _, coils, depth, _, lines = kspace.extent
    cached = lru_cache(maxsize=1)(block)

    def load(rows: np.ndarray) -> Iterator[Loaded]:
        for index, partition, line in zip(
            rows // (depth * lines), rows // lines % depth, rows % lines, strict=True
        ):
            yield cached(index)[:, partition, :, line], locate(index, line)

    return Readouts(table, load, coils)
