"""Between our volumes and MONAI's channel-first tensors, whose axes are a NIfTI file's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.data.meta_tensor import MetaTensor
from nibabel.affines import voxel_sizes

from ddfire_med.errors import InputError
from ddfire_med.io.images.scan import in_memory
from ddfire_med.io.volume import Volume


def to_tensor(volume: Volume, meta: Mapping[str, Any], flat: bool = False) -> MetaTensor:
    """(volumes, columns, rows, slices), or with `flat` without the last. The added metadata collates."""
    if volume.slice_affines is not None:
        raise InputError("its slices are unevenly spaced, or some are missing, which no affine can describe")
    image = torch.from_numpy(volume.planes(0)).permute(0, 3, 2, 1).contiguous()
    image = image[..., 0] if flat else image
    affine = np.diag([*(volume.voxel_mm or (1, 1, 1))[::-1], 1.0]) if volume.affine is None else volume.affine
    loaded = {
        "original_affine": affine,
        "spatial_shape": np.array(image.shape[1:]),
        "original_channel_dim": 0,
    }
    own = {"modality": volume.modality, "unit": volume.unit, "affine": torch.from_numpy(affine)}
    return MetaTensor(image, meta={**loaded, **meta, **own})


def to_volume(image: torch.Tensor | np.ndarray) -> Volume:
    """From (channels, x, y) or (channels, x, y, z). Each channel is a volume of its own."""
    values, meta = torch.as_tensor(image).numpy(force=True), getattr(image, "meta", {})
    if values.ndim not in (3, 4) or (values.ndim == 3 and len(values) > 4):
        raise InputError(f"an image of shape {values.shape} is not channel-first; use EnsureChannelFirst")
    volumes = np.moveaxis(values.reshape(*values.shape[:3], -1).T, -1, 0)
    affine, given = np.eye(4), np.asarray(meta.get("affine", np.eye(4)))
    kept = [0, 1, 3] if len(given) == 3 else [0, 1, 2, 3]
    affine[np.ix_(kept, kept)] = given
    width, height, depth = voxel_sizes(affine).tolist()
    modality = meta.get("modality")
    return Volume(
        in_memory(volumes if len(volumes) > 1 else volumes[0]).image,
        "as stored",
        (depth, height, width),
        affine,
        modality if modality in ("mri", "ct") else None,
    )
