"""The geometry file that describes a sinogram. `docs/ct.md` defines its keys."""

import json
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, PositiveInt, ValidationError, field_validator, model_validator

from ddfire_med.errors import InputError, explain
from ddfire_med.io.limits import check_size
from ddfire_med.io.sinogram import Sinogram
from ddfire_med.io.stored import Stored
from ddfire_operators import FanBeam, Geometry, ParallelBeam

Length = Annotated[float, Field(gt=1e-9, lt=1e9)]


class GeometryFile(BaseModel, extra="forbid", allow_inf_nan=False):
    format_version: int = Field(1, ge=1, le=1)
    beam: Literal["parallel", "fan"]
    values: Literal["counts", "line_integrals"]
    angles_deg: list[float] = Field(min_length=1)
    detectors: PositiveInt
    detector_spacing_mm: Length
    image_size: tuple[PositiveInt, PositiveInt]
    pixel_mm: Length
    incident_counts: float | None = Field(None, gt=0)
    water_mu_per_mm: float | None = Field(None, gt=0)
    source_to_axis_mm: Length | None = None
    source_to_detector_mm: Length | None = None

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
        return size if isinstance(size, list | tuple) else (size, size)

    @field_validator("beam", "values", mode="before")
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
        if self.values == "counts" and self.incident_counts is None:
            raise ValueError("counts need incident_counts")
        distances = (self.source_to_axis_mm, self.source_to_detector_mm)
        if self.beam == "fan" and None in distances:
            raise ValueError("a fan beam needs source_to_axis_mm and source_to_detector_mm")
        if self.beam == "parallel" and any(distances):
            raise ValueError(
                "a parallel beam has no source_to_axis_mm or source_to_detector_mm; is it a fan?"
            )
        self.geometry()
        return self

    def geometry(self) -> Geometry:
        others = {"format_version", "beam", "values", "incident_counts", "water_mu_per_mm"}
        return (FanBeam if self.beam == "fan" else ParallelBeam)(
            **self.model_dump(exclude=others, exclude_none=True)
        )


def describe(values: Stored, geometry: Path | Mapping[str, Any]) -> Sinogram:
    """Join projections to their geometry, which is a file or a mapping with the same keys."""
    name = geometry.name if isinstance(geometry, Path) else "geometry"
    try:
        keys = json.loads(geometry.read_bytes()) if isinstance(geometry, Path) else geometry
        file = GeometryFile.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"{name}: {explain(error)}") from error
    except FileNotFoundError as error:
        raise InputError(f"its geometry file {name} is missing") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}") from error
    if len(values.shape) == 2:
        check_size(1, file.image_size, values.shape)
        values = values[...][None]
    incident = file.incident_counts if file.values == "counts" else None
    return Sinogram(values, file.geometry(), incident, file.water_mu_per_mm)
