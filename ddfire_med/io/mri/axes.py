"""What each axis of a plain k-space array means."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import MAX_SLICES, check_held
from ddfire_med.io.stored import Stored

BLOCK = ("coil", "partition", "readout", "phase")
VOLUMES = ("contrast", "time", "repetition", "set")
NAMES = (*VOLUMES, "slice", *BLOCK)

_BART = {
    0: "readout",
    1: "phase",
    2: "partition",
    3: "coil",
    5: "contrast",
    10: "time",
    11: "set",
    13: "slice",
}


class Labelled:
    """An array with named axes. An axis named None has one element."""

    def __init__(self, array: Stored, names: Sequence[str | None]) -> None:
        given = [name for name in names if name]
        if len(names) != len(array.shape):
            raise InputError(f"the axes {','.join(given)} do not fit an array of shape {array.shape}")
        if not {"readout", "phase"} <= set(given) <= set(NAMES) or len(set(given)) < len(given):
            raise InputError(f"axes must be readout, phase and any of {', '.join(NAMES[:-2])}, each once")
        self.array, self.names = array, tuple(names)
        self.sizes = dict.fromkeys(NAMES, 1) | {a: n for a, n in zip(names, array.shape, strict=True) if a}
        if math.prod(self.sizes[name] for name in (*VOLUMES, "slice")) > MAX_SLICES:
            raise InputError(f"an array of shape {array.shape} is past the limit of {MAX_SLICES:,} slices")

    @property
    def extent(self) -> list[int]:
        """The numbers of slices, coils, partitions, readout samples and phase-encoding lines."""
        return [self.sizes[name] for name in ("slice", *BLOCK)]

    @cached_property
    def volumes(self) -> list[dict[str, int]]:
        varying = [name for name in VOLUMES if self.sizes[name] != 1]
        return [
            dict(zip(varying, at, strict=True)) for at in product(*(range(self.sizes[a]) for a in varying))
        ]

    def block(self, number: int) -> np.ndarray:
        """(coil, partition, readout, phase) of one slice. Slices are numbered volume by volume."""
        if not all(self.sizes.values()):
            raise InputError(f"the array is empty: its shape is {self.array.shape}")
        volume, within = divmod(number, self.sizes["slice"])
        where = self.volumes[volume] | {"slice": within}
        shape = [self.sizes[name] for name in BLOCK]
        check_held(shape)
        index = tuple(
            slice(None) if a in BLOCK else where.get(a, 0) % self.sizes[a] if a else 0 for a in self.names
        )
        present = [name for name in self.names if name in BLOCK]
        values = np.asarray(self.array[index]).transpose([present.index(a) for a in BLOCK if a in present])
        return np.array(values.reshape(shape), np.complex64, order="C")


def bart_axes(shape: Sequence[int], cartesian: bool) -> list[str | None]:
    """BART fixes the meaning of each axis. Non-Cartesian samples and readouts are its second and third."""
    names = [_BART.get(axis) for axis in range(16)]
    if not cartesian or shape[0] == 1:
        names[:3] = None, "readout", "phase"
    elif shape[1] == 1:
        names[:3] = "readout", None, "phase"
    for axis, (name, size) in enumerate(zip(names, shape, strict=True)):
        if name is None and size > 1:
            raise InputError(f"BART dimension {axis} has {size} elements, and is not supported")
    return names


def guess_axes(shape: Sequence[int]) -> list[str]:
    """Slices, then coils, then k-space; or coils last, as in MATLAB, if that axis is the shortest."""
    if len(shape) == 3 and shape[2] < min(shape[:2]) and shape[2] <= 128:
        return ["readout", "phase", "coil"]
    if 2 <= len(shape) <= 4 and min(shape[-2:]) >= min(shape):
        return ["slice", "coil", "readout", "phase"][-len(shape) :]
    raise InputError(f"the axes of an array of shape {tuple(shape)} are unclear; name them with --axes")


def check_energy(kspace: Labelled, guessed: bool) -> None:
    """K-space peaks at its centre, along its own axes only. Anything else would give a wrong image."""
    energy = abs(kspace.block(kspace.sizes["slice"] // 2)).astype(float) ** 2
    for axis, name in enumerate(BLOCK if np.isfinite(energy).all() else ()):
        profile = energy.sum(tuple(other for other in range(4) if other != axis))
        if len(profile) < 8 or not profile.max() > 30 * np.median(
            profile[profile > 0] if profile.any() else 0
        ):
            continue
        offset = abs(profile.argmax() / len(profile) - 0.5)
        if name != "coil" and offset > 0.45:
            raise InputError(f"k-space peaks at the end of its {name} axis; its centre must be in the middle")
        if name == "coil" and guessed and offset < 0.1:
            raise InputError("what we took for coils peaks like k-space; name the axes with --axes")
