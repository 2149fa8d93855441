"""diffusers' `UNet2DModel` with its scheduler: objects, a folder, or a repository on the Hugging Face hub."""

import json
from pathlib import Path
from typing import Any

from ddfire_med.errors import InputError
from ddfire_med.priors.importers.diffusion import Model


def model_of(network: Any, scheduler: Any) -> Model:
    config, schedule = network.config, scheduler.config
    if network.class_embedding is not None or not hasattr(scheduler, "alphas_cumprod"):
        raise InputError("only unconditional models with a variance-preserving scheduler are supported")
    limit, side = schedule.get("clip_sample_range", 1.0), config.sample_size or 64
    return Model(
        network=network,
        alphas_cumprod=scheduler.alphas_cumprod,
        prediction=schedule.get("prediction_type", "epsilon"),
        clip=(-limit, limit) if schedule.get("clip_sample") else None,
        channels=config.in_channels,
        stride=2 ** (len(config.block_out_channels) - 1),
        side=side if isinstance(side, int) else max(side),
    )


def read_folder(folder: Path) -> Model:
    """A saved pipeline, or a model with its `scheduler_config.json` beside it."""
    from diffusers.models.unets.unet_2d import UNet2DModel
    from diffusers.schedulers.scheduling_ddpm import DDPMScheduler

    network, scheduler = (
        folder / part if (folder / part).is_dir() else folder for part in ("unet", "scheduler")
    )
    schedule = json.loads((scheduler / "scheduler_config.json").read_bytes())
    kind = json.loads((network / "config.json").read_bytes()).get("_class_name")
    if kind != "UNet2DModel" or any((folder / part).exists() for part in ("vae", "vqvae")):
        raise InputError(
            "only a UNet2DModel that works on pixels is supported, not latent or conditional models"
        )
    if "beta_schedule" not in schedule:
        raise InputError(f"its {schedule.get('_class_name')} is not a variance-preserving scheduler")
    safe = any(network.glob("*.safetensors"))  # otherwise diffusers loads with weights_only=True
    unet = UNet2DModel.from_pretrained(network, use_safetensors=safe, low_cpu_mem_usage=False)
    return model_of(unet, DDPMScheduler.from_config(schedule))


def download(repository: str) -> Path:
    """Only its configuration and its weights, and those as safetensors if it has them."""
    from huggingface_hub import snapshot_download

    folder = Path(snapshot_download(repository, allow_patterns=["*.json", "*.safetensors"]))
    if not any(folder.rglob("*.safetensors")):
        snapshot_download(repository, allow_patterns=["*.bin", "*.pt"])
    return folder
