"""Checkpoints of guided-diffusion (ADM), renamed into diffusers' `UNet2DModel`.

The architecture comes from the tensors' shapes. What they cannot show is taken to be as in the paper's FFHQ
and ImageNet models: heads of 64 channels in the legacy order, and 1,000 linear steps that predict noise.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import count, takewhile

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.priors.importers.diffusion import Model

_HEAD = 64
_LAYERS = {
    "time_embed.0": "time_embedding.linear_1",
    "time_embed.2": "time_embedding.linear_2",
    "input_blocks.0.0": "conv_in",
    "out.0": "conv_norm_out",
    "out.2": "conv_out",
    "in_layers.0": "norm1",
    "in_layers.2": "conv1",
    "emb_layers.1": "time_emb_proj",
    "out_layers.0": "norm2",
    "out_layers.3": "conv2",
    "skip_connection": "conv_shortcut",
    "norm": "group_norm",
    "proj_out": "to_out.0",
}


def convert(weights: Mapping[str, Tensor]) -> Model:
    from diffusers.models.unets.unet_2d import UNet2DModel

    def has(prefix: str) -> bool:
        return any(name.startswith(f"{prefix}.") for name in weights)

    if not has("input_blocks.1.0.emb_layers"):
        raise InputError("neither one of our priors nor a guided-diffusion checkpoint")
    if has("label_emb") or any(".op." in name for name in weights):
        raise InputError("only unconditional guided-diffusion models with resblock_updown are supported")
    ups = list(takewhile(has, (f"output_blocks.{n}" for n in count())))
    levels = 1 + sum(has(f"{block}.{n}.in_layers") for block in ups for n in (1, 2))
    per_level = len(ups) // levels
    firsts = [f"input_blocks.{1 + level * per_level}" for level in range(levels)]
    attends = [has(f"{first}.1.qkv") for first in firsts]
    network = UNet2DModel(
        in_channels=weights["input_blocks.0.0.weight"].shape[1],
        out_channels=len(weights["out.2.bias"]),
        block_out_channels=tuple(len(weights[f"{first}.0.out_layers.3.bias"]) for first in firsts),
        layers_per_block=per_level - 1,
        down_block_types=tuple("AttnDownBlock2D" if a else "ResnetDownsampleBlock2D" for a in attends),
        up_block_types=tuple("AttnUpBlock2D" if a else "ResnetUpsampleBlock2D" for a in attends[::-1]),
        downsample_type="resnet",
        upsample_type="resnet",
        resnet_time_scale_shift="scale_shift",
        attention_head_dim=_HEAD,
        attn_norm_num_groups=32,
    )
    blocks = dict(_blocks(attends, per_level))
    network.load_state_dict(
        {new: t for name, tensor in weights.items() for new, t in _renamed(name, tensor, blocks)}
    )
    return Model(
        network=network,
        alphas_cumprod=(1 - torch.linspace(1e-4, 0.02, 1000, dtype=torch.float64)).cumprod(0),
        prediction="epsilon",
        clip=(-1, 1),
        channels=weights["input_blocks.0.0.weight"].shape[1],
        stride=2 ** (levels - 1),
    )


def _blocks(attends: list[bool], per_level: int) -> Iterator[tuple[str, str]]:
    """Each of ADM's blocks with its place in diffusers' network."""
    for number, name in enumerate(["resnets.0", "attentions.0", "resnets.1"]):
        yield f"middle_block.{number}", f"mid_block.{name}"
    for level, attention in enumerate(attends[::-1]):
        for layer in range(per_level):
            down, up, last = level * per_level + layer + 1, level * per_level + layer, layer == per_level - 1
            yield (
                f"input_blocks.{down}.0",
                f"down_blocks.{level}.{'downsamplers.0' if last else f'resnets.{layer}'}",
            )
            yield f"input_blocks.{down}.1", f"down_blocks.{level}.attentions.{layer}"
            names = [f"resnets.{layer}", *[f"attentions.{layer}"] * attention, "upsamplers.0"]
            yield from (
                (f"output_blocks.{up}.{n}", f"up_blocks.{level}.{name}") for n, name in enumerate(names)
            )


def _renamed(name: str, tensor: Tensor, blocks: Mapping[str, str]) -> Iterator[tuple[str, Tensor]]:
    layer, _, kind = name.rpartition(".")
    if layer in _LAYERS:
        yield f"{_LAYERS[layer]}.{kind}", tensor
        return
    block, layer = re.split(r"\.(?=[a-z])", layer, maxsplit=1)
    tensor = tensor.squeeze(2) if tensor.ndim == 3 else tensor
    if layer == "qkv":
        for letter, part in zip("qkv", tensor.unflatten(0, (-1, 3, _HEAD)).unbind(1), strict=True):
            yield f"{blocks[block]}.to_{letter}.{kind}", part.flatten(0, 1)
    else:
        yield f"{blocks[block]}.{_LAYERS[layer]}.{kind}", tensor
