"""Puts Cartesian readouts on their grid. 3D data is split along the readout."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_held
from ddfire_med.io.mri.kspace import Plane
from ddfire_med.io.mri.readouts import LABELS, Readouts
from ddfire_med.io.mri.space import Space
from ddfire_operators.batch import centre
from ddfire_operators.mri.fourier import ifft


@dataclass(frozen=True, eq=False)
class _Lines:
    """The mean of the readouts at each distinct (partition, line), as indices into the grid."""

    where: np.ndarray  # (lines, 2)
    values: np.ndarray  # (lines, coils, readout); in 3D, after the inverse FFT along the readout
    averages: np.ndarray  # (lines, readout)


class CartesianPlanes:
    """`groups` holds the imaging readouts of each slab of each volume."""

    def __init__(self, readouts: Readouts, space: Space, groups: list[np.ndarray]) -> None:
        self._readouts, self._space, self._groups = readouts, space, groups
        self._in_3d = space.grid[2] > 1
        self._lines = lru_cache(maxsize=4)(self._gather)
        table = readouts.table
        self._slices = {number: table[table["slice"] == number] for number in np.unique(table["slice"])}
        if any(0 < group["reversed"].sum() < len(group) for group in groups):
            raise InputError("its readouts alternate in direction, as in EPI, which is not supported")

    def plane(self, group: int, index: int) -> Plane:
        def calibrations() -> Iterator[np.ndarray]:
            for kind in ("own calibration", "image", "any calibration", "every image"):
                if len((lines := self._lines(group, kind)).where):
                    yield self._scatter(lines, index)[0]

        samples, averages = self._scatter(self._lines(group, "image"), index)
        return Plane(samples, averages=averages, calibrations=calibrations)

    def _rows(self, group: int, kind: str) -> np.ndarray:
        image = self._groups[group]
        if not len(image):
            return image
        same_slice = self._slices[image["slice"][0]]
        calibration = same_slice[same_slice["calibration"]]
        own = _same_volume(calibration, image)
        extra = own[~own["imaging"]]
        # A reference scan of its own repeats lines of the image, and may have another contrast. Lines that
        # only fill the gaps are from the same scan.
        separate = self._readouts.separate_reference or np.isin(_codes(extra), _codes(image)).any()
        match kind:
            case "image":
                return image if separate else np.sort(np.concatenate([image, extra]), order="row")
            case "own calibration":
                return own if separate else own[:0]
            case "any calibration":
                return _same_volume(calibration, calibration)
        # Repetitions with shifted lines fill the centre between them.
        rows = same_slice[same_slice["imaging"] & (same_slice["contrast"] == image["contrast"][0])]
        return rows[(abs(rows["line"]) <= 32) & (rows["repetition"] < rows["repetition"].min() + 16)]

    def _gather(self, group: int, kind: str) -> _Lines:
        rows, (length, *_), sizes = self._rows(group, kind), self._space.grid, self._space.grid[:0:-1]
        where = np.column_stack([rows["partition"] * self._in_3d, rows["line"]])
        if "calibration" in kind and len(rows):
            # A reference scan may number its lines from zero.
            off_centre = (where.min(0) > 0) | (where.max(0) < 0)
            where -= off_centre * ((where.min(0) + where.max(0) + 1) // 2)
        where += sizes // 2
        inside = ((where >= 0) & (where < sizes)).all(1)
        if kind == "image" and inside.sum() < 0.25 * len(rows):
            raise InputError("most of its lines lie outside the matrix that its header gives")
        where, slots = np.unique(where[inside], axis=0, return_inverse=True)
        check_held((len(where), self._readouts.coils, length))
        values = np.zeros((len(where), self._readouts.coils, length), np.complex64)
        averages = np.zeros((len(where), length), np.float32)
        for slot, (samples, _, offset) in zip(slots.ravel(), self._readouts.each(rows[inside]), strict=True):
            start = offset + length // 2
            samples = samples[:, max(-start, 0) : max(length - start, 0)]
            span = slice(max(start, 0), max(start, 0) + samples.shape[1])
            values[slot, :, span] += samples
            averages[slot, span] += 1
        if averages.max(initial=0) > 1:
            values /= averages.clip(min=1)[:, None]
        for first in range(0, len(values) if self._in_3d else 0, 256):
            values[first : first + 256] = ifft(torch.from_numpy(values[first : first + 256]), [2])
        return _Lines(where, values, averages.max(1, keepdims=True) if self._in_3d else averages)

    def _scatter(self, lines: _Lines, index: int) -> tuple[np.ndarray, np.ndarray]:
        (length, columns, depth), (partition, line) = self._space.grid, lines.where.T
        samples = np.zeros((self._readouts.coils, depth if self._in_3d else length, columns), np.complex64)
        averages = np.zeros(samples.shape[1:], np.float32)
        if self._in_3d:
            position = centre(length, self._space.kept[0]).start + index
            samples[:, partition, line] = lines.values[..., position].T
            averages[partition, line] = lines.averages[:, 0]
        else:
            samples[..., line], averages[:, line] = lines.values.transpose(1, 2, 0), lines.averages.T
        return samples, averages


def _same_volume(rows: np.ndarray, like: np.ndarray) -> np.ndarray:
    return rows[rows[list(LABELS)] == like[list(LABELS)][0]] if len(like) else like


def _codes(rows: np.ndarray) -> np.ndarray:
    return rows["partition"].astype(np.int64) * 2**20 + rows["line"]
