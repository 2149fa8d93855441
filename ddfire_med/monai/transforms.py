"""The array forms. They run the same cases as the command line."""

import json
import threading
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from monai.data.meta_tensor import MetaTensor
from monai.transforms.transform import Transform

from ddfire_med.batch.finding import raw_data
from ddfire_med.case import Case, Reconstruction
from ddfire_med.errors import InputError, naming
from ddfire_med.io.hints import Hints
from ddfire_med.io.images.restoration import Restoration
from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.readers import open_scan
from ddfire_med.monai.tensors import to_tensor, to_volume
from ddfire_med.pipeline import image_source, take
from ddfire_med.settings import FilePath, Settings

# CacheDataset fills itself from threads. One solve uses every core, and numba's pool is not re-entrant.
_ONE_AT_A_TIME = threading.Lock()


def scans_in(folder: FilePath, key: str = "scan") -> list[dict[str, str]]:
    """A data list of the raw data that the command line would find in a folder."""
    return [{key: str(found.source)} for found in raw_data(Path(folder), None)]


class LoadScan(Transform):
    """Opens a raw file, and returns a placeholder that `Reconstruct` and `ReconstructionInferer` take.

    The samples stay on disk. So scans of any size and coil count collate and cache, and nothing that the file
    says of noise, sampling or orientation is lost. `hints` describe the data as for `reconstruct`, by path.
    """

    def __init__(self, **hints: Any) -> None:
        self.hints = json.dumps(hints, default=fspath)

    def __call__(self, path: FilePath) -> MetaTensor:
        with naming(Path(path)), open_scan(path, Hints(**json.loads(self.hints)), check=False) as scan:
            meta = {"filename_or_obj": fspath(path), "modality": scan.modality, "scan_hints": self.hints}
        return MetaTensor(torch.zeros(1), meta=meta)


class _Solving(Transform):
    def __init__(self, options: dict[str, Any]) -> None:
        self.settings = Settings(**take(Settings, options), options=options)

    def _solve(self, source: Any, how: Hints | Restoration) -> Reconstruction:
        if self.settings.device == "auto" and torch.utils.data.get_worker_info():
            self.settings = replace(self.settings, device="cpu")  # CUDA fails in forked workers
        with _ONE_AT_A_TIME, torch.autocast("cpu", enabled=False):
            return Case(source, how, "").open(self.settings, None).solve(lambda planes: None)[0]


class Reconstruct(_Solving):
    """Raw data to a channel-first `MetaTensor`, as `LoadImage` would read the command's NIfTI file.

    It takes a path, what `LoadScan` returns, or an array. K-space is (slices, coils, readout, phase), zero
    where unsampled, and complex or with a last axis of 2. `options` are those of `ddfire_med.reconstruct`.
    """

    def __init__(self, **options: Any) -> None:
        self.hints = take(Hints, options)
        super().__init__(options)

    def __call__(self, scan: Any, meta: Any = None) -> MetaTensor:
        """`meta` is that of the tensor which the k-space was made from, if it has lost its own."""
        meta, hints, voxel_mm = getattr(scan, "meta", None) or meta or {}, self.hints, None
        name = fspath(scan) if isinstance(scan, str | PathLike) else meta.get("filename_or_obj", "")
        if "scan_hints" in meta:
            scan, hints = name, json.loads(meta["scan_hints"]) | hints
        elif isinstance(scan, torch.Tensor | np.ndarray) and "geometry" not in hints:
            scan = _complex(scan)
            if Path(name).is_file() and "trajectory" not in hints:
                described, voxel_mm = _header(Path(name), scan.shape)
                hints = described | hints
        result = self._solve(scan, Hints(**hints))
        volume = replace(result, voxel_mm=result.voxel_mm or voxel_mm)
        return to_tensor(
            volume, {"filename_or_obj": name, "data_residual": max(result.record["data_residual"])}
        )


class Restore(_Solving):
    """Restores a channel-first image, or the NIfTI or DICOM at a path. `options` are those of `restore`."""

    def __init__(self, task: str, **options: Any) -> None:
        self.wanted = Restoration(task=task, **take(Restoration, options))
        super().__init__(options)

    def __call__(self, image: Any, mask: Any = None) -> MetaTensor:
        """`mask`, for `inpaint`, is channel-first too."""
        wanted = self.wanted if mask is None else replace(self.wanted, mask=to_volume(mask * 1).image)
        if isinstance(image, str | PathLike):
            return to_tensor(self._solve(image_source(image), wanted), {"filename_or_obj": fspath(image)})
        restored = to_tensor(
            self._solve(to_volume(image), wanted), getattr(image, "meta", {}), image.ndim == 3
        )
        restored.applied_operations = list(getattr(image, "applied_operations", []))
        return cast(MetaTensor, restored.to(getattr(image, "device", "cpu")))


def _complex(kspace: torch.Tensor | np.ndarray) -> np.ndarray:
    values = torch.as_tensor(kspace).numpy(force=True)
    if np.iscomplexobj(values):
        return values
    if values.shape[-1] != 2:
        raise InputError("the k-space has lost its imaginary part; give LoadImage dtype=np.complex64")
    return values[..., 0] + 1j * values[..., 1]


def _header(path: Path, shape: tuple[int, ...]) -> tuple[dict[str, Any], tuple[float, float, float] | None]:
    """The crop and the voxel size that `FastMRIReader` dropped, if the k-space still has the file's size."""
    with naming(path), open_scan(path, Hints(), check=False) as scan:
        if not isinstance(scan, KSpace) or scan.grid != shape[-2:]:
            return {}, None
        axes = {"axes": "slice,readout,phase"} if len(shape) == 3 and scan.coils == 1 else {}
        return {"image_size": scan.image_size, **axes}, scan.voxel_mm
