"""Finds projections in a file, a folder or an array, with their geometry, flats and darks."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from ddfire_med.errors import InputError
from ddfire_med.io.ct import beamline, tiff
from ddfire_med.io.ct.geometry import read_keys
from ddfire_med.io.ct.projections import Projections, arrange, describe
from ddfire_med.io.ct.sinogram import Sinogram
from ddfire_med.io.ct.stack import PROJECTIONS, SINOGRAMS, fields
from ddfire_med.io.hints import Hints, Source, arrays_in, choose, path_of
from ddfire_med.io.stored import Stored, kind_of

_FIELDS = {"flats": ("flats", "flat"), "darks": ("darks", "dark")}
_HINTS = ("geometry", "centre", *_FIELDS)


def open_sinogram(source: Source, hints: Hints, files: ExitStack) -> Sinogram | None:
    """None for anything that is not CT."""
    path, geometry = path_of(source), hints.geometry
    if path and geometry is None and (beside := geometry_beside(path)).exists():
        geometry = beside
    keys = (
        {} if geometry is None else geometry if isinstance(geometry, Mapping) else read_keys(Path(geometry))
    )

    found = _from_detector(path, hints, keys, files) if path else None
    if found is None and _is_sinogram(path, hints, geometry is not None, files):
        if path and geometry is None:
            raise InputError(f"its geometry file {geometry_beside(path).name} is missing")
        hints.allow("a sinogram", *_HINTS, "axes", "variable")
        found = _from_arrays(arrays_in(source, files), hints, keys)
    if found is None:
        return None

    for role, names in _FIELDS.items():
        if (given := getattr(hints, role)) is not None:
            change: dict[str, Any] = {role: fields(_frames(given, names, files), found.values)}
            found = replace(found, **change)
    name = "geometry" if geometry is None or isinstance(geometry, Mapping) else Path(geometry).name
    return describe(found, keys, name, hints.centre)


def geometry_beside(path: Path) -> Path:
    path = path.resolve() if path.is_dir() else path
    return path.parent / f"{path.name if path.is_dir() else path.stem}.geometry.json"


def _is_sinogram(path: Path | None, hints: Hints, described: bool, files: ExitStack) -> bool:
    if path is None:
        return described
    if path.is_dir() or (kind := kind_of(path)) not in ("npy", "matlab", "hdf5"):
        return False
    if hints.geometry is not None or (described and kind == "npy"):
        return True
    # K-space is complex, and may lie beside the geometry file of a sinogram with the same name.
    could_be = described or kind == "npy"
    return could_be and not any(array.dtype.kind in "cV" for array in arrays_in(path, files).values())


def _from_detector(path: Path, hints: Hints, keys: Mapping[str, Any], files: ExitStack) -> Projections | None:
    if path.is_dir():
        roles = tiff.by_role(path)
    elif (kind := kind_of(path)) == "hdf5":
        return _from_beamline(files.enter_context(h5py.File(path, "r")), hints)
    else:
        roles = {"projections": [path]} if kind is None and tiff.is_tiff(path) else {}
    if "projections" not in roles:
        return None
    hints.allow("TIFF files", *_HINTS, "axes")
    values = arrange(tiff.Pages(roles.pop("projections")), hints.axis_names, PROJECTIONS, keys)
    others: dict[str, Any] = {role: fields(tiff.Pages(paths), values) for role, paths in roles.items()}
    return Projections("TIFF", values, **others)


def _from_beamline(file: h5py.File, hints: Hints) -> Projections | None:
    if not (groups := beamline.scans(file)):
        return None
    hints.allow("a file that names its axes", *_HINTS, "variable")
    return beamline.read(file[choose(groups, hints.variable, ["exchange"])])


def _from_arrays(arrays: Mapping[str, Stored], hints: Hints, keys: Mapping[str, Any]) -> Projections:
    own = {role: name for role, names in _FIELDS.items() for name in names if name in arrays}
    # MATLAB saves numbers and lists as matrices too.
    large = [
        name for name, array in arrays.items() if sum(n > 1 for n in array.shape) > 1 or len(arrays) == 1
    ]
    name = choose([name for name in large if name not in own.values()], hints.variable, ["sinogram"])
    values = arrange(arrays[name], hints.axis_names, SINOGRAMS, keys)
    others: dict[str, Any] = {role: fields(arrays[name], values) for role, name in own.items()}
    return Projections("sinogram", values, from_detector=False, **others)


def _frames(source: Source, names: tuple[str, ...], files: ExitStack) -> Stored:
    if (path := path_of(source)) and (path.is_dir() or tiff.is_tiff(path)):
        return tiff.Pages(tiff.files_in(path) if path.is_dir() else [path])
    arrays = arrays_in(source, files)
    return arrays[choose(list(arrays), None, names)]
