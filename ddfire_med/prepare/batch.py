"""What preparation hands to a solver."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ddfire_med.problem import Problem


@dataclass(frozen=True, eq=False)
class Batch:
    """Slices of a scan that are solved together."""

    slices: list[int]
    """Their numbers in the scan."""
    problem: Problem
    to_image: Callable[[Tensor], Tensor]
    """Turns the solver's result into (batch, rows, columns) in the scan's units."""
    noise_sigma: Tensor
    """The estimated noise of each slice, in the units of k-space or of line integrals."""


def slices_that_fit(slice_bytes: int, device: torch.device, cpu_bytes: int) -> int:
    """A batch size, given one slice's working memory: up to a quarter of a GPU, or `cpu_bytes`."""
    budget = (
        torch.cuda.get_device_properties(device).total_memory // 4 if device.type == "cuda" else cpu_bytes
    )
    return min(max(budget // slice_bytes, 1), 32)
