"""ISMRMRD files, read in bulk through h5py."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_held
from ddfire_med.io.mri.assemble import assemble
from ddfire_med.io.mri.header import Header
from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.mri.readouts import LABELS, TABLE, Loaded, Readouts, noise_covariance
from ddfire_med.io.mri.space import Space
from ddfire_med.io.mri.trajectory import reach_of, to_cycles_per_pixel

# Flags are bit positions, counted from 1.
NOISE, CALIBRATION_ONLY, CALIBRATION_AND_IMAGE, REVERSED = 19, 20, 21, 22
AUXILIARY = (23, 24, 26, 27, 28, 29, 30, 31)  # navigators, phase correction, feedback, dummies, coil scans
COMPRESSED = (53, 54, 55, 56)
_CHUNK = 128  # readouts in one read


def datasets(path: Path) -> list[str]:
    """The groups of an HDF5 file that hold ISMRMRD raw data."""
    with h5py.File(path, "r") as file:
        return [
            name
            for name, group in file.items()
            if isinstance(group, h5py.Group) and {"xml", "data"} <= {*group}
        ]


@contextmanager
def open_ismrmrd(path: Path, dataset: str) -> Iterator[KSpace]:
    with h5py.File(path, "r") as file:
        yield _scan(Header(np.ravel(file[dataset]["xml"][()])[0]), file[dataset]["data"])


def _scan(header: Header, data: h5py.Dataset) -> KSpace:
    check_held(data.shape, 2**24)
    if not len(data):
        raise InputError("it holds no readouts")
    # Asking h5py for the field alone would still read, and never free, all the samples.
    head = np.concatenate(
        [data[first : first + _CHUNK]["head"].copy() for first in range(0, len(data), _CHUNK)]
    )
    if _flagged(head, *COMPRESSED).any():
        raise InputError("compressed readouts are not supported; convert the file without compression")
    table = _table(head, header)
    imaging = head[table["row"][table["imaging"]]]
    coils = int(imaging["active_channels"].max(initial=0))
    # Siemens directions hold for the opposite Fourier sign, which gives the same magnitudes as this.
    conjugate = "siemens" in header.text("acquisitionSystemInformation/systemVendor").lower()
    space, cartesian, unit, gain = header.space(), header.trajectory == "cartesian", None, 1.0

    def load(rows: np.ndarray) -> Iterator[Loaded]:
        for first in range(0, len(rows), _CHUNK):
            for row, (info, trajectory, values) in zip(
                rows[first:], data[rows[first : first + _CHUNK]], strict=False
            ):
                shape = int(info["active_channels"]), int(info["number_of_samples"])
                if values.size != 2 * shape[0] * shape[1]:
                    raise InputError(f"readout {row} is compressed or damaged: its size is not its header's")
                samples = values.view(np.complex64).reshape(shape)
                points = None if unit is None or not trajectory.size else _points(trajectory, shape[1]) * unit
                yield gain * (samples.conj() if conjugate else samples), points

    readouts = Readouts(
        table, load, coils, header.text("encoding/parallelImaging/calibrationMode") == "separate"
    )
    if not cartesian:
        space, unit = _non_cartesian(header, space, data, table["row"][table["imaging"]])
        gain = float(np.prod(space.kept[:2] / space.grid[:2])) ** 0.5  # orthonormal on the image's own matrix
    noise = np.flatnonzero(_flagged(head, NOISE) & (head["active_channels"] == coils))[:1024]
    dwells = head["sample_time_us"][noise[:1]].sum(), imaging["sample_time_us"][0]
    covariance = noise_covariance(
        (x for x, _ in load(noise)), dwells[0] / dwells[1] if min(dwells) > 0 else 1
    )
    return assemble("ISMRMRD", readouts, space, cartesian, covariance)


def _flagged(head: np.ndarray, *flags: int) -> np.ndarray:
    return head["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags)) != 0


def _table(head: np.ndarray, header: Header) -> np.ndarray:
    table, counters = np.zeros(len(head), TABLE), head["idx"]
    table["row"] = np.arange(len(head))
    for name in (*LABELS, "slice"):
        table[name] = counters[name]
    table["line"] = counters["kspace_encode_step_1"].astype(int) - header.centre(1)
    table["partition"] = counters["kspace_encode_step_2"].astype(int) - header.centre(2)
    table["centre"] = np.where(head["center_sample"], head["center_sample"], head["number_of_samples"] // 2)
    table["discard"] = np.column_stack([head["discard_pre"], head["discard_post"]])
    table["reversed"] = _flagged(head, REVERSED)
    table["calibration"] = _flagged(head, CALIBRATION_ONLY, CALIBRATION_AND_IMAGE)
    table["imaging"] = ~_flagged(head, CALIBRATION_ONLY) | _flagged(head, CALIBRATION_AND_IMAGE)
    table["position"] = head["position"]
    table["directions"] = np.stack([head[f"{name}_dir"] for name in ("read", "phase", "slice")], axis=1)

    wanted, encoding = ~_flagged(head, NOISE, *AUXILIARY), head["encoding_space_ref"]
    if (wanted & table["imaging"] & (encoding > 0)).any():
        raise InputError("images in more than one encoding space are not supported")
    field = header.numbers("encodedSpace", "fieldOfView_mm")
    for other in np.unique(encoding[encoding > 0]):  # a reference scan must see the same field of view
        if not np.allclose(
            header.numbers("encodedSpace", "fieldOfView_mm", int(other))[:2], field[:2], rtol=0.02
        ):
            wanted &= encoding != other
    return table[wanted]


def _points(trajectory: np.ndarray, samples: int) -> np.ndarray:
    """The in-plane coordinates. A third is the partition's, or a density weight, which we have no use for."""
    return trajectory.reshape(samples, -1)[:, :2]


def _non_cartesian(
    header: Header, space: Space, data: h5py.Dataset, rows: np.ndarray
) -> tuple[Space, np.ndarray]:
    """The grid to solve on, and the factor that takes the trajectory to cycles per pixel of it."""
    some = data[rows[np.unique(np.linspace(0, len(rows) - 1, _CHUNK).astype(int))]]
    dimensions = some["head"]["trajectory_dimensions"].min()
    if dimensions < 2:
        raise InputError(f"its {header.trajectory} readouts do not store their trajectory")
    points = np.concatenate(some["traj"]).reshape(-1, dimensions)
    if (points[:, 2:3] < 0).any() and any(np.ptp(k.reshape(-1, dimensions)[:, 2]) > 0 for k in some["traj"]):
        raise InputError("3D radial and other trajectories that leave their plane are not supported")

    # The encoded matrix of such scans often counts samples and spokes, so it gives only a candidate unit.
    wanted = header.numbers("reconSpace", "matrixSize")[:2]
    pixel_mm = header.numbers("reconSpace", "fieldOfView_mm")[:2] / wanted
    encoded = header.numbers("encodedSpace", "matrixSize")[0]
    unit = to_cycles_per_pixel(reach_of(points[:, :2]), (1 / wanted, 1 / encoded, pixel_mm / 1000, pixel_mm))
    if unit is None:
        raise InputError("its trajectory does not reach the edge of its reconSpace matrix in any usual unit")
    # An oversampled readout sees beyond the image, so there is room for what lies there.
    oversampled = space.grid[0] > 1.2 * space.kept[0]
    grid = 2 * np.ceil(wanted * 0.75) if oversampled else wanted
    grid, kept = np.append(grid, space.grid[2]).astype(int), np.append(wanted, space.kept[2]).astype(int)
    return Space(grid, kept, np.append(pixel_mm, space.voxel_mm[2])), unit
