"""LPIPS and FID, by torchmetrics. Their networks' weights download on first use."""

from collections import defaultdict
from collections.abc import Hashable
from importlib import import_module

import numpy as np
import torch
from torch import Tensor

from ddfire_med.errors import InputError


class Perceptual:
    """Takes images on a reference's scale: a picture's three channels, or grey slices."""

    def __init__(self, device: torch.device) -> None:
        try:
            self._lpips = import_module("torchmetrics.image.lpip").LearnedPerceptualImagePatchSimilarity(
                "vgg", normalize=True
            )
            self._fid = import_module("torchmetrics.image.fid").FrechetInceptionDistance(normalize=True)
        except (ImportError, AttributeError) as error:
            raise InputError("LPIPS and FID need: pip install 'ddfire-med[perceptual]'") from error
        except OSError as error:
            raise InputError(f"the weights for LPIPS and FID could not be downloaded: {error}") from error
        self._device = device
        self._lpips.to(device)
        self._fid.to(device)
        self._features: dict[Hashable, list[Tensor]] = defaultdict(list)

    @torch.no_grad()
    def add(self, group: Hashable, image: np.ndarray, reference: np.ndarray, is_picture: bool) -> float:
        """Returns LPIPS, and keeps what FID needs."""
        pairs = torch.from_numpy(np.stack([image, reference])).float().clamp(0, 1)
        distances = []
        for pair in [pairs] if is_picture else pairs.split(1, dim=1):
            pair = pair.to(self._device).expand(-1, 3, -1, -1)
            distances.append(float(self._lpips(pair[:1], pair[1:])))
            self._features[group].append(self._fid.inception((255 * pair).round().byte()))
        return float(np.mean(distances))

    def fid(self, group: Hashable) -> float:
        if len(self._features[group]) < 2:
            return np.nan
        results, references = torch.stack(self._features[group], dim=1).double()
        moments = results.mean(0), results.T.cov(), references.mean(0), references.T.cov()
        return float(import_module("torchmetrics.image.fid")._compute_fid(*moments))
