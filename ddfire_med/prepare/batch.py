"""What preparation hands to a solver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ddfire_med.io.volume import Volume
from ddfire_med.problem import Problem


@dataclass(frozen=True, eq=False)
class Batch:
    """Slices of a scan that are solved together."""

    slices: list[int]
    """Their numbers in the scan."""
    problem: Problem
    to_image: Callable[[Tensor], Tensor]
    """Turns the solver's result into (slices, rows, columns) in the scan's units. Raw MRI's is complex."""
    noise_sigma: Tensor
    """The estimated noise of each sample, in the units of the data."""
    samples: list[int] | None = None
    """The numbers of the problem's samples, if they are not the slices: a slab and its margins, or a cone."""
    store: Callable[[np.ndarray, np.ndarray], None] | None = None
    """Puts its images into the result's array, if they are not planes of it."""

    def by_slice(self, values: Tensor) -> np.ndarray:
        """A figure for each slice, from one for each sample."""
        figures = values.flatten().cpu().numpy()
        return figures if self.samples is None else np.interp(self.slices, self.samples, figures)


@dataclass(frozen=True, eq=False)
class Plan:
    """A blank volume for the result, and the batches that fill it, each prepared when it is asked for."""

    volume: Volume
    batches: Callable[[torch.device, int | None], Iterator[Batch]]
    """Takes a device and a batch size, or None for one that suits the device."""
    neighbours: bool = False
    """Whether the slices of a batch form a volume, which the prior should see from the side too."""
    findings: dict[str, Any] = field(default_factory=dict)
    """What was estimated for the whole scan, for its record."""
    task: str | None = None
    """Chooses among a solver's `tunings`."""
    solver_options: dict[str, Any] = field(default_factory=dict)
    """Options of `fire` that suit this scan better than its defaults."""


def slices_that_fit(slice_bytes: int, device: torch.device, cpu_bytes: int) -> int:
    """A batch size, given one slice's working memory: up to a quarter of a GPU, or `cpu_bytes`."""
    budget = (
        torch.cuda.get_device_properties(device).total_memory // 4 if device.type == "cuda" else cpu_bytes
    )
    return min(max(budget // slice_bytes, 1), 32)
