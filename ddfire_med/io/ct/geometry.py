"""The geometry file that describes a sinogram. `docs/ct.md` defines its keys."""

import json
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, PositiveInt, field_validator, model_validator

from ddfire_med.errors import InputError
from ddfire_operators import ConeBeam, FanBeam, Geometry, ParallelBeam

Length = Annotated[float, Field(gt=1e-9, lt=1e9)]
_ONLY_FOR = {
    "fan": ("source_to_axis_mm", "source_to_detector_mm", "detector_curvature"),
    "cone": ("detector_row_spacing_mm", "detector_row_offset_mm", "image_slices"),
}


class GeometryFile(BaseModel, extra="forbid", allow_inf_nan=False):
    format_version: int = Field(1, ge=1, le=1)
    beam: Literal["parallel", "fan", "cone"]
    values: Literal["counts", "line_integrals"]
    angles_deg: list[float] = Field(min_length=1)
    detectors: PositiveInt
    detector_spacing_mm: Length
    detector_offset_mm: float | None = None
    image_size: tuple[PositiveInt, PositiveInt] | None = None
    pixel_mm: Length | None = None
    slice_spacing_mm: Length | None = None
    water_mu_per_mm: float | None = Field(None, gt=0)

    source_to_axis_mm: Length | None = None
    source_to_detector_mm: Length | None = None
    detector_curvature: Literal["flat", "curved"] | None = None
    detector_row_spacing_mm: Length | None = None
    detector_row_offset_mm: float | None = None
    image_slices: PositiveInt | None = None

    incident_counts: float | None = Field(None, gt=0)
    units_per_photon: float | None = Field(None, gt=0)
    electronic_noise_counts: float | None = Field(None, ge=0)
    background_counts: float = Field(0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _without_notes(cls, keys: Any) -> Any:
        """Other keys that hold text are notes. One that holds a number could change the geometry."""
        if not isinstance(keys, Mapping):
            return keys
        unknown = {key for key in keys if not get_close_matches(str(key), cls.model_fields, cutoff=0.8)}
        return {key: value for key, value in keys.items() if not (key in unknown and isinstance(value, str))}

    @field_validator("image_size", mode="before")
    @classmethod
    def _square(cls, size: Any) -> Any:
        return size if isinstance(size, list | tuple | None) else (size, size)

    @field_validator("beam", "values", "detector_curvature", mode="before")
    @classmethod
    def _any_case(cls, word: Any) -> Any:
        return word.strip().lower() if isinstance(word, str) else word

    @field_validator("angles_deg")
    @classmethod
    def _not_radians(cls, angles: list[float]) -> list[float]:
        if len(angles) > 1 and (span := np.ptp(angles)) <= 2 * np.pi + 1e-3:
            raise ValueError(f"the angles span only {span:.3g} degrees; are they radians?")
        return angles

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        distances = (self.source_to_axis_mm, self.source_to_detector_mm)
        if self.beam != "parallel" and None in distances:
            raise ValueError(f"a {self.beam} beam needs source_to_axis_mm and source_to_detector_mm")
        for beam, keys in _ONLY_FOR.items():
            given = [key for key in keys if getattr(self, key) is not None]
            if given and self.beam not in (beam, "cone"):
                raise ValueError(f"a {self.beam} beam has no {given[0]}; is it a {beam}?")
        return self

    def geometry(self, detector_rows: int = 1) -> Geometry:
        """By default the image has one pixel for each detector, at the size that it has on the axis."""
        shrink = (self.source_to_axis_mm or 1) / (self.source_to_detector_mm or 1)
        pixel_mm, offset = self.pixel_mm or shrink * self.detector_spacing_mm, self.detector_offset_mm or 0
        width = shrink * self.detectors * self.detector_spacing_mm
        keys = self.model_dump(include={"angles_deg", "detectors", "detector_spacing_mm"})
        keys |= {"pixel_mm": pixel_mm, "detector_offset_mm": offset}
        keys["image_size"] = self.image_size or (max(round(width / pixel_mm), 1),) * 2
        if self.beam == "parallel":
            return ParallelBeam(**keys)
        keys |= self.model_dump(include={"source_to_axis_mm", "source_to_detector_mm"})
        keys["curved"] = self.detector_curvature == "curved"
        if self.beam == "fan":
            return FanBeam(**keys)
        row_mm = self.detector_row_spacing_mm or self.detector_spacing_mm
        slice_mm = self.slice_spacing_mm or shrink * row_mm
        return ConeBeam(
            **keys,
            detector_rows=detector_rows,
            detector_row_spacing_mm=row_mm,
            detector_row_offset_mm=self.detector_row_offset_mm or 0,
            slices=self.image_slices or max(round(shrink * detector_rows * row_mm / slice_mm), 1),
            slice_spacing_mm=slice_mm,
        )


def read_keys(path: Path) -> dict[str, Any]:
    try:
        keys = json.loads(path.read_bytes())
    except FileNotFoundError as error:
        raise InputError(f"its geometry file {path.name} is missing") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid JSON: {error}") from error
    if not isinstance(keys, dict):
        raise InputError(f"{path.name} must hold a JSON object")
    return keys
