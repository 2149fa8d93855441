"""Random numbers that belong to a slice, whatever batch it is solved in."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from ddfire_operators.batch import as_real


class Noise:
    """One stream of white Gaussian noise for each sample, fixed by the seed and its slice's index.

    Each `draw` of several posterior samples has streams of its own.

    CUDA and the CPU have different generators, and so different streams.
    """

    def __init__(
        self, seed: int, slices: Iterable[int], device: torch.device | str = "cpu", draw: int = 0
    ) -> None:
        states = (
            np.random.SeedSequence([seed, index, draw]).generate_state(1, np.uint64)[0] for index in slices
        )
        self._generators = [torch.Generator(device).manual_seed(int(state)) for state in states]

    def like(self, x: Tensor) -> Tensor:
        """Noise in the shape of `x`, with unit variance in each real component."""
        noise = x.new_empty(x.shape)
        for sample, generator in zip(as_real(noise), self._generators, strict=True):
            sample.normal_(generator=generator)
        return noise
