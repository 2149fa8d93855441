"""From whatever names a prior to the prior."""

import json
import re
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, PositiveFloat, ValidationError

from ddfire_med import plugins
from ddfire_med.digest import digest
from ddfire_med.errors import InputError, explain, naming, reading
from ddfire_med.priors.base import Prior, PriorPlugin
from ddfire_med.priors.calibration import Calibrated, Denoiser
from ddfire_med.priors.files import BUNDLED, is_safetensors, read_prior
from ddfire_med.priors.importers import from_adm, from_diffusers, from_monai
from ddfire_med.priors.importers.diffusion import Model, needing_extra, read_weights
from ddfire_med.priors.trained import TrainedPrior

PriorSource = str | PathLike[str] | PriorPlugin | Denoiser

_WEIGHTS = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")


class _Manifest(BaseModel, extra="forbid", allow_inf_nan=False):
    """A folder's `prior.json`, which `docs/priors.md` defines."""

    scale: PositiveFloat = 1
    offset: float = 0
    network: dict[str, Any] | None = None
    scheduler: dict[str, Any] = {}
    weights: str = "model.pt"


def load_prior(
    source: PriorSource,
    device: str | torch.device = "cpu",
    *,
    scheduler: Any = None,
    scale: float | None = None,
    offset: float | None = None,
    dtype: torch.dtype | None = None,
) -> Prior:
    """Load a bundled prior by name, a plugin, a file, a folder or a Hugging Face id.

    The source may also be a network of diffusers or MONAI with its `scheduler`, or any callable
    `(noisy, sigma)`. An imported network sees `scale * x + offset`. One of our own runs in `dtype`,
    by default the fastest that the device has.
    """
    device = torch.device(device)
    if isinstance(source, str) and source not in BUNDLED and source in plugins.names(plugins.PRIORS):
        source = plugins.load(plugins.PRIORS, source, PriorPlugin)()
    if isinstance(source, PriorPlugin):
        return load_prior(source.load(device), device)
    if type(source).__name__ in ("UNet2DModel", "DiffusionModelUNet") or scheduler is not None:
        if scheduler is None:
            raise InputError("a diffusion network needs its scheduler: load_prior(network, scheduler=...)")
        model = (from_diffusers if hasattr(source, "config") else from_monai).model_of(source, scheduler)
        return model.as_prior(type(source).__name__, "", device, scale or 1, offset or 0)
    if callable(source):
        return source if isinstance(source, TrainedPrior | Calibrated) else Calibrated(source)

    with naming(f"{source}"), reading(), needing_extra():
        path = _path(source)
        if path.is_file() and is_safetensors(path) and (own := read_prior(path, device, dtype)):
            return own
        model, manifest = _imported(path)
        scale, offset = (
            manifest.scale if scale is None else scale,
            manifest.offset if offset is None else offset,
        )
        return model.as_prior(Path(source).stem, digest(_model_files(path)), device, scale, offset)


def _path(source: str | PathLike[str]) -> Path:
    """A mistyped path is never sent to the hub. A folder with nothing but one checkpoint stands for that."""
    if isinstance(source, str) and source in BUNDLED:
        return BUNDLED[source]
    if not (path := Path(source)).exists():
        if (
            path.suffix in _WEIGHTS
            or path.parent.exists()
            or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(source))
        ):
            raise InputError(f"not a file or folder, nor one of the bundled priors ({', '.join(BUNDLED)})")
        path = from_diffusers.download(str(source))
    if path.is_dir() and not any((path / name).exists() for name in ("prior.json", "config.json", "unet")):
        files = [file for file in path.iterdir() if file.suffix in _WEIGHTS]
        if len(files) != 1:
            raise InputError(
                "it holds neither a diffusers model, nor a prior.json, nor exactly one checkpoint"
            )
        return files[0]
    return path


def _imported(path: Path) -> tuple[Model, _Manifest]:
    if path.is_file():
        return from_adm.convert(read_weights(path)), _Manifest()
    try:
        file = path / "prior.json"
        manifest = _Manifest.model_validate(json.loads(file.read_bytes()) if file.exists() else {})
    except ValidationError as error:
        raise InputError(f"prior.json: {explain(error)}") from error
    if manifest.network is None:
        return from_diffusers.read_folder(path), manifest
    return from_monai.build(manifest.network, manifest.scheduler, path / manifest.weights), manifest


def _model_files(path: Path) -> list[Path]:
    inside = [file for file in sorted(path.rglob("*")) if file.suffix in (*_WEIGHTS, ".json")]
    return inside if path.is_dir() else [path]
