"""Training images with the artefacts of fast or low-dose scans."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from monai.data.meta_tensor import MetaTensor
from monai.transforms.transform import RandomizableTransform

from ddfire_med.errors import InputError
from ddfire_med.evaluation import sampling, simulate
from ddfire_med.evaluation.simulate_ct import CTSimulation
from ddfire_med.io.volume import Volume
from ddfire_med.monai.tensors import to_volume
from ddfire_med.monai.transforms import Reconstruct


class RandSimulateScan(RandomizableTransform):
    """Simulates a scan of a channel-first image, and returns its reconstruction on the same grid.

    Each pair is a range, drawn from evenly in its logarithm. `acceleration` and `noise`, a share of the 99th
    percentile, are for MRI. `views` and `photons` are for CT in HU. `options` go to `Reconstruct`, whose
    solver is by default the classical one.
    """

    def __init__(
        self,
        modality: Literal["mri", "ct"],
        prob: float = 0.1,
        acceleration: tuple[float, float] = (2, 8),
        noise: tuple[float, float] = (0.005, 0.03),
        views: tuple[int, int] = (30, 360),
        photons: tuple[float, float] = (1e4, 1e6),
        **options: Any,
    ) -> None:
        super().__init__(prob)
        if modality not in ("mri", "ct"):
            raise InputError(f"modality must be mri or ct, not {modality!r}")
        self.modality, self.ranges = (
            modality,
            (acceleration, noise) if modality == "mri" else (views, photons),
        )
        self.reconstruct = Reconstruct(**{"solver": "zero-filled" if modality == "mri" else "fbp"} | options)

    def randomize(self, data: Any = None) -> None:
        super().randomize(data)
        self.drawn = np.exp(self.R.uniform(*np.log(self.ranges).T)).tolist()
        self.seed = int(self.R.randint(2**31))

    def __call__(self, image: Any, randomize: bool = True) -> MetaTensor:
        if randomize:
            self.randomize()
        image = image if isinstance(image, MetaTensor) else MetaTensor(image)
        if not self._do_transform:
            return image
        volume, scan = to_volume(image), self._mri if self.modality == "mri" else self._ct
        channels = [scan(replace(volume, image=each)) for each in volume.planes(0)]
        result = torch.cat(channels).reshape(image.shape).to(image.device)
        return MetaTensor(result).copy_meta_from(image)

    def _mri(self, volume: Volume) -> torch.Tensor:
        (acceleration, noise), lines = self.drawn, volume.image.shape[-1]
        mask = sampling.random_lines(
            lines, acceleration, min(max(lines // 16, 10), int(lines / acceleration)), self.seed
        )
        return self.reconstruct(
            simulate.multicoil_kspace(abs(volume.image), 1, noise, self.seed) * mask
        ).as_tensor()

    def _ct(self, volume: Volume) -> torch.Tensor:
        assert volume.voxel_mm is not None
        depth, height, width = volume.voxel_mm
        square = replace(volume, voxel_mm=(depth, (height + width) / 2, (height + width) / 2))
        counts, keys, _ = CTSimulation(
            views=round(self.drawn[0]), photons=self.drawn[1], seed=self.seed
        ).measure(square)
        self.reconstruct.hints["geometry"] = keys
        return self.reconstruct(counts).as_tensor()
