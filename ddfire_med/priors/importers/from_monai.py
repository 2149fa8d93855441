"""MONAI's `DiffusionModelUNet` with its scheduler: objects, or arguments and weights in a folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ddfire_med.errors import InputError
from ddfire_med.priors.importers.diffusion import Model, read_weights


def model_of(network: Any, scheduler: Any) -> Model:
    if network.conv_in.conv.weight.ndim != 4 or network.with_conditioning or network.num_class_embeds:
        raise InputError("only an unconditional DiffusionModelUNet with spatial_dims=2 is supported")
    if not network.out[-1].conv.weight.any():
        raise InputError("the network is untrained: its output is exactly zero")
    if not hasattr(scheduler, "alphas_cumprod"):
        raise InputError(f"{type(scheduler).__name__} is not a variance-preserving scheduler")
    low, high = getattr(scheduler, "clip_sample_values", (-1, 1))
    return Model(
        network=network,
        alphas_cumprod=scheduler.alphas_cumprod,
        prediction=str(scheduler.prediction_type),
        clip=(low, high) if getattr(scheduler, "clip_sample", False) else None,
        channels=network.in_channels,
        stride=2 ** (len(network.block_out_channels) - 1),
    )


def build(network: Mapping[str, Any], scheduler: Mapping[str, Any], weights: Path) -> Model:
    import einops  # noqa: F401  MONAI would only miss it at the first call
    from monai.networks.nets.diffusion_model_unet import DiffusionModelUNet
    from monai.networks.schedulers.ddpm import DDPMScheduler

    unet = DiffusionModelUNet(**network)
    unet.load_state_dict(read_weights(weights))
    return model_of(unet, DDPMScheduler(**scheduler))
