"""Sparse-view, limited-angle or low-dose projections and their reference, from a CT volume."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from ddfire_med.errors import InputError, naming
from ddfire_med.evaluation import simulate
from ddfire_med.io.atomic import atomic, refuse_to_replace
from ddfire_med.io.ct.geometry import GeometryFile
from ddfire_med.io.destination import result_name
from ddfire_med.io.images.opening import read_slices
from ddfire_med.io.limits import MAX_SIDE, check_held, check_size
from ddfire_med.io.volume import Volume

WATER_MU_PER_MM = 0.02


@dataclass(frozen=True, kw_only=True)
class CTSimulation:
    """`arc` defaults to half a turn for parallel rays, and otherwise a whole one. `photons` is for a ray."""

    beam: str = "parallel"
    views: int = 60
    arc: float | None = None
    photons: float = 2e5
    image_size: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not (2 <= self.views <= 100_000 and 20 <= (360 if self.arc is None else self.arc) <= 360):
            raise InputError("views must be from 2 to 100,000, and arc from 20 to 360 degrees")
        if not (1 <= self.photons <= 1e12 and self.seed >= 0):
            raise InputError("photons must be from 1 to 1e12, and seed not negative")
        if self.image_size is not None and not 8 <= self.image_size <= MAX_SIDE:
            raise InputError(f"image_size must be from 8 to {MAX_SIDE}")

    def run(self, source: Path, folder: Path, overwrite: bool = False) -> Path:
        """Writes the counts `NAME.npy`, `NAME.geometry.json`, and `NAME.reference.npy` in HU."""
        paths = [
            folder / f"{result_name(source)}{end}" for end in (".npy", ".geometry.json", ".reference.npy")
        ]
        with naming(source):
            volume = read_slices(source)
            refuse_to_replace(paths, [source], overwrite)
            counts, keys, reference = self.measure(volume)
            folder.mkdir(parents=True, exist_ok=True)
            with atomic(*paths) as drafts:
                np.save(drafts[0], counts)
                drafts[1].write_text(json.dumps(keys, indent=2) + "\n", "utf-8")
                np.save(drafts[2], reference)
        return paths[0]

    def measure(self, volume: Volume) -> tuple[np.ndarray, dict[str, Any], np.ndarray]:
        """The counts, the keys of their geometry file, and the reference.

        Rays are traced on a grid twice as fine as the reference's, so that no solver's model is exact.
        """
        if volume.voxel_mm is None or volume.image.min() > -500:
            raise InputError("CT is simulated from an image in HU, with air in it and a pixel size")
        depth, *pixel = volume.voxel_mm
        extent = np.multiply(volume.image.shape[1:], pixel)
        pixel_mm = extent.max() / self.image_size if self.image_size else min(pixel)
        size = np.rint(extent / pixel_mm).astype(int).clip(1).tolist()
        keys = self._keys(len(volume.image), size, float(pixel_mm), depth)
        rows = keys.pop("rows")
        check_size(len(volume.image), size, (self.views, keys["detectors"]))
        check_held((rows, self.views, keys["detectors"]))
        geometry = GeometryFile.model_validate(keys).geometry(rows)

        parts: list[tuple[np.ndarray, np.ndarray]] = []
        for images in torch.from_numpy(volume.image).split(len(volume.image) if self.beam == "cone" else 8):
            water = 1 + images.clamp(min=-1000)[:, None] / 1000
            shrinks = 2 * size[0] < images.shape[1]
            fine = F.interpolate(water, [2 * n for n in size], mode="bicubic", antialias=shrinks).clamp(min=0)
            integrals = simulate.line_integrals(WATER_MU_PER_MM * fine[:, 0].numpy(), geometry)
            counts = simulate.photon_counts(integrals, self.photons, [self.seed, len(parts)])
            parts.append((counts, 1000 * (F.avg_pool2d(fine, 2)[:, 0].numpy() - 1)))
        counts, reference = map(np.concatenate, zip(*parts, strict=True))
        return counts, keys, reference

    def _keys(self, slices: int, size: list[int], pixel_mm: float, depth: float) -> dict[str, Any]:
        """A detector that sees the whole image. A source is as far away as in a clinical scanner."""
        radius, parallel = math.hypot(*size) * pixel_mm / 2, self.beam == "parallel"
        source, magnification = 2.4 * radius, 1 if parallel else 1.8
        seen = radius if parallel else source * math.tan(math.asin(radius / source))
        keys = {
            "beam": self.beam,
            "values": "counts",
            "incident_counts": self.photons,
            "water_mu_per_mm": WATER_MU_PER_MM,
            "rows": slices,
            "detectors": math.ceil(2 * seen / pixel_mm) + 2,
            "detector_spacing_mm": magnification * pixel_mm,
            "detector_offset_mm": 0.0,
            "image_size": size,
            "pixel_mm": pixel_mm,
        }
        if slices > 1 or self.beam == "cone":
            keys["slice_spacing_mm"] = depth
        if not parallel:
            keys |= {"source_to_axis_mm": source, "source_to_detector_mm": magnification * source}
        if self.beam == "cone":
            keys |= {"image_slices": slices, "detector_row_spacing_mm": magnification * depth}
            keys["rows"] = math.ceil(slices * source / (source - radius)) + 2
        arc = self.arc or (180 if parallel else 360)
        return keys | {"angles_deg": (np.arange(self.views) * arc / self.views).tolist()}
