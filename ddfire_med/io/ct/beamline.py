"""The two HDF5 layouts of synchrotron and neutron beamlines: Data Exchange and NXtomo."""

from typing import Any

import h5py
import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.ct.projections import Projections
from ddfire_med.io.ct.stack import PROJECTIONS, SINOGRAMS, Stack
from ddfire_med.io.stored import Dataset, whole

_MILLIMETRES = {"m": 1e3, "cm": 10, "mm": 1, "um": 1e-3, "µm": 1e-3, "μm": 1e-3, "micron": 1e-3, "nm": 1e-6}
_PROJECTION, _FLAT, _DARK = 0, 1, 2


def scans(file: h5py.File) -> list[str]:
    """The groups that hold a scan."""
    groups = {name: file.get(name) for name in file}
    return [
        name
        for name, group in groups.items()
        if isinstance(group, h5py.Group)
        and ("instrument/detector/image_key" in group or (name.startswith("exchange") and "data" in group))
    ]


def read(group: h5py.Group) -> Projections:
    return _data_exchange(group) if group.name.startswith("/exchange") else _nxtomo(group)


def _data_exchange(group: h5py.Group) -> Projections:
    def stack(name: str, otherwise: Any) -> Stack | None:
        if name not in group or not _dataset(group, name).size:
            return None
        data, declared = Dataset(group[name]), _text(group[name].attrs.get("axes", ""))
        axes = SINOGRAMS if declared.startswith("y") else PROJECTIONS if declared else otherwise
        single = "slice" if name == "data" else "view"
        return Stack(data, axes if len(data.shape) == 3 else [axis for axis in axes if axis != single])

    if (values := stack("data", PROJECTIONS)) is None:
        raise InputError("its exchange/data is empty")
    keys = {"angles_deg": _degrees(_dataset(group, "theta"))} if "theta" in group else {}
    detector = group.file.get("measurement/instrument/detector", {})
    # `pixel_size_x` is the camera's, before the optics, and says nothing of the sample.
    width, height = (_millimetres(detector, f"actual_pixel_size_{axis}") for axis in "xy")
    flats, darks = (stack(f"data_{name}", values.axes) for name in ("white", "dark"))
    return Projections("Data Exchange", values, flats, darks, keys | _spacing(width), height)


def _nxtomo(entry: h5py.Group) -> Projections:
    detector = entry["instrument/detector"]
    data = Dataset(_dataset(detector, "data"))
    # `image_key_control` also tells the extra views that are taken for alignment, as -1, from the scan's.
    kinds = whole(_dataset(detector, "image_key_control" if "image_key_control" in detector else "image_key"))
    angles = _degrees(_dataset(entry, "sample/rotation_angle"))
    if not kinds.shape == angles.shape == data.shape[:1]:
        raise InputError(f"it has {data.shape[0]} frames, {kinds.size} image keys and {angles.size} angles")
    values, flats, darks = (
        Stack(data, PROJECTIONS, np.flatnonzero(kinds == kind)) if (kinds == kind).any() else None
        for kind in (_PROJECTION, _FLAT, _DARK)
    )
    if values is None:
        raise InputError("its image_key marks no frame as a projection")
    sized = entry["sample"] if "sample/x_pixel_size" in entry else detector
    width, height = (_millimetres(sized, f"{axis}_pixel_size") for axis in "xy")
    keys = {"angles_deg": angles[kinds == _PROJECTION]} | _spacing(width)
    return Projections("NXtomo", values, flats, darks, keys, height)


def _dataset(group: h5py.Group, name: str) -> h5py.Dataset:
    if not isinstance(found := group.get(name), h5py.Dataset):
        raise InputError(f"{group.name}/{name} is missing, or links to a file that is")
    return found


def _degrees(angles: h5py.Dataset) -> np.ndarray:
    """Angles with no unit are radians if, as degrees, they would make no scan."""
    values, unit = whole(angles).astype(float).ravel(), _unit(angles)
    radians = unit.startswith("rad") if unit else np.ptp(values) <= 2 * np.pi + 1e-3
    return np.rad2deg(values) if radians else values


def _millimetres(group: h5py.Group, name: str) -> float | None:
    """None where the length or its unit is not given."""
    if name not in group or _unit(group[name]).removesuffix("s") not in _MILLIMETRES:
        return None
    length = float(whole(group[name]).flat[0]) * _MILLIMETRES[_unit(group[name]).removesuffix("s")]
    return length if length > 0 else None


def _spacing(width: float | None) -> dict[str, Any]:
    return {"detector_spacing_mm": width} if width else {}


def _unit(dataset: h5py.Dataset) -> str:
    return _text(dataset.attrs.get("units", dataset.attrs.get("unit", "")))


def _text(attribute: Any) -> str:
    first = np.ravel(attribute)[0]
    return (first.decode() if isinstance(first, bytes) else str(first)).strip().lower()
