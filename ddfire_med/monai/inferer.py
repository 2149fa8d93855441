"""Reconstruction inside an evaluator, where it can use the GPU that loader workers cannot."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import torch
from monai.data.utils import decollate_batch, list_data_collate
from monai.inferers.inferer import Inferer, SimpleInferer

from ddfire_med.monai.transforms import Reconstruct
from ddfire_med.priors import TrainedPrior


class ReconstructionInferer(Inferer):
    """Reconstructs a batch from `LoadScand`, or of k-space, and runs the network on the images.

    `inferer` runs that network, for example in sliding windows. A network that is one of our priors is used
    as the prior instead, and then, as with none, the images are the result. `options` go to `Reconstruct`.
    """

    def __init__(self, inferer: Inferer | None = None, **options: Any) -> None:
        self.inferer, self.reconstruct = inferer or SimpleInferer(), Reconstruct(**options)

    def __call__(
        self, inputs: torch.Tensor, network: Callable[..., Any] | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        reconstruct = self.reconstruct
        if isinstance(network, TrainedPrior):
            reconstruct = copy(reconstruct)
            reconstruct.settings, network = replace(reconstruct.settings, prior=network), None
        images = list_data_collate([reconstruct(scan) for scan in decollate_batch(inputs)]).to(inputs.device)
        return images if network is None else self.inferer(images, network, *args, **kwargs)
