"""Joins what a file says of its projections to what the user says, and makes a `Sinogram` of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import ValidationError

from ddfire_med.errors import InputError, explain
from ddfire_med.io.ct.geometry import GeometryFile
from ddfire_med.io.ct.sinogram import Counts, Sinogram, brightest_at_the_ends
from ddfire_med.io.ct.stack import PROJECTIONS, SINOGRAMS, Stack
from ddfire_med.io.limits import check_size
from ddfire_med.io.stored import Stored

_ESTIMATED = {"angles": "angles_deg", "centre": "detector_offset_mm", "lengths": "detector_spacing_mm"}


@dataclass(frozen=True, eq=False)
class Projections:
    """The content of a file. `keys` are those of a geometry file."""

    format: str
    values: Stack
    flats: Stack | None = None
    darks: Stack | None = None
    keys: Mapping[str, Any] = field(default_factory=dict)
    row_mm: float | None = None
    from_detector: bool = True
    """A detector's rows are neighbours, and its file need not describe the geometry. An array must."""


def arrange(
    array: Stored, axes: Sequence[str] | None, usual: Sequence[str], keys: Mapping[str, Any]
) -> Stack:
    """In the order of `axes`, or else the `usual` one, unless only the other has one view for each angle."""
    if not axes and len(array.shape) == 3:
        other, views = PROJECTIONS if usual == SINOGRAMS else SINOGRAMS, np.size(keys.get("angles_deg", ()))
        swapped = array.shape[other.index("view")] == views != array.shape[usual.index("view")]
        axes = other if swapped else usual
    return Stack(array, axes or SINOGRAMS[1:])


def describe(found: Projections, given: Mapping[str, Any], source: str, centre: float | None) -> Sinogram:
    """`given` are the keys from `source`, which override the file's. `centre` is a detector index."""
    rows, views, detectors = found.values.shape
    check_size(rows, (1,), (views, detectors))
    keys = {"detectors": detectors, **found.keys, **given}
    unknown = [name for name, key in _ESTIMATED.items() if keys.get(key) is None]
    if found.from_detector:
        keys.setdefault(
            "values", "counts" if found.flats or brightest_at_the_ends(found.values) else "line_integrals"
        )
        keys = {
            "beam": "parallel",
            "detector_spacing_mm": 1,
            "angles_deg": np.arange(views) * 360 / views,
        } | keys
    try:
        file = GeometryFile.model_validate(keys)
        geometry = file.geometry(rows)
        if centre is not None:
            geometry = geometry.with_centre(centre)
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error)}") from error
    except ValueError as error:
        raise InputError(f"{source}: {error}") from error
    if "lengths" in unknown and (lengths := [key for key in given if str(key).endswith("_mm")]):
        raise InputError(f"{source}: {lengths[0]} needs detector_spacing_mm, which the data does not give")

    spacing = getattr(geometry, "slice_spacing_mm", file.slice_spacing_mm)
    if found.from_detector:
        spacing = spacing or (found.row_mm or file.detector_spacing_mm) / geometry.magnification
    return Sinogram(
        format=found.format,
        values=found.values,
        geometry=geometry,
        counts=_counts(found, file, source),
        water_mu_per_mm=file.water_mu_per_mm,
        slice_spacing_mm=spacing,
        unknown=[name for name in unknown if name != "centre" or centre is None],
    )


def _counts(found: Projections, file: GeometryFile, source: str) -> Counts | None:
    if file.values != "counts":
        if not found.from_detector and (found.flats or found.darks):
            raise InputError("flats and darks do not apply to line integrals")
        return None
    if not (file.incident_counts or found.flats or found.from_detector):
        raise InputError(f"{source}: counts need incident_counts, or --flats")
    incident = None if found.flats else file.incident_counts
    return Counts(
        incident=incident,
        flats=found.flats,
        darks=found.darks,
        units_per_photon=file.units_per_photon or (1 if incident and not found.from_detector else None),
        electronic_noise=file.electronic_noise_counts,
        background=file.background_counts,
    )
