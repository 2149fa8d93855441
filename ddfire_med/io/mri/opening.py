"""Finds k-space in a file or an array, with what belongs to it."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.hints import Hints, Source, arrays_in, choose, path_of
from ddfire_med.io.mri import ismrmrd, twix
from ddfire_med.io.mri.arrays import Arrays, read_arrays
from ddfire_med.io.mri.header import Header
from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.stored import FORMATS, Stored, bart_header, kind_of, whole

_COMPANIONS = {
    "mask": ("mask",),
    "maps": ("maps", "sens", "smaps"),
    "trajectory": ("trajectory", "traj", "coord"),
}


def open_kspace(source: Source, hints: Hints, files: ExitStack) -> KSpace | None:
    """None for a file in none of our formats."""
    path = path_of(source)
    kind = kind_of(path) if path else "npy"
    if path and kind == "hdf5" and (groups := ismrmrd.datasets(path)):
        hints.allow("ISMRMRD files", "variable")
        return files.enter_context(ismrmrd.open_ismrmrd(path, choose(groups, hints.variable, ["dataset"])))
    if path and kind is None and twix.is_twix(path):
        hints.allow("twix files")
        return twix.read_twix(path)
    if kind is None:
        return None
    hints.allow("k-space", *_COMPANIONS, "axes", "image_size", "variable")
    return read_arrays(_gather(FORMATS[kind], arrays_in(source, files), path, hints, files))


def _gather(
    format: str, arrays: Mapping[str, Stored], path: Path | None, hints: Hints, files: ExitStack
) -> Arrays:
    """K-space with its mask, maps and trajectory, from the hints or else from its own file."""
    companions: dict[str, Any] = {}
    for role, names in _COMPANIONS.items():
        if (source := getattr(hints, role)) is not None:
            others = arrays_in(source, files)
            companions[role] = others[choose(list(others), None, names)]
        elif own := [name for name in names if name in arrays]:
            companions[role] = arrays[own[0]]
    if path and format == "BART" and "trajectory" not in companions:
        beside = bart_header(path).with_suffix(".traj.hdr")
        if beside.exists() or beside.with_suffix(".cfl").exists():
            companions["trajectory"] = arrays_in(beside.with_suffix(".cfl"), files)[""]

    taken = {name for names in _COMPANIONS.values() for name in names}
    complex_ = [name for name, array in arrays.items() if array.dtype.kind == "c" and name not in taken]
    candidates = list(arrays) if hints.variable or {"kspace", ""} & {*arrays} else complex_
    header = Header(whole(arrays["ismrmrd_header"]).item()) if "ismrmrd_header" in arrays else None
    size = None if hints.image_size is None else np.ravel(hints.image_size).tolist()
    if size is not None and not (len(size) in (1, 2) and min(size) > 0):
        raise InputError("image_size must be one or two positive numbers")
    return Arrays(
        format="fastMRI" if header else format,
        kspace=arrays[choose(candidates, hints.variable, ["kspace"])],
        axes=hints.axis_names,
        image_size=size and (size[0], size[-1]),
        header=header,
        **companions,
    )
