"""Overlapping parts of a picture, which fade into each other."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

SIDE = 768  # of the part of the result that a tile answers for, at most
FADE = 16  # pixels of the result, on either side of a cut
CONTEXT = 16  # and beyond those, pixels of the picture that are solved but not used


@dataclass(frozen=True, eq=False)
class Tile:
    window: tuple[slice, slice]
    """In the picture."""
    factor: int
    ramps: tuple[np.ndarray, np.ndarray]
    """The weights of the result's rows and columns. Over all tiles, those of a pixel sum to 1."""

    def add(self, total: np.ndarray, part: np.ndarray) -> None:
        rows, columns = (slice(self.factor * s.start, self.factor * s.stop) for s in self.window)
        total[:, rows, columns] += part * np.outer(*self.ramps)


def tiles(size: Sequence[int], factor: int, reach: int) -> list[Tile]:
    """For a result that is `factor` times larger, and an operator that mixes pixels up to `reach` apart."""
    axes = (_spans(n, factor, math.ceil(FADE / factor) + CONTEXT + reach) for n in size)
    return [Tile((a, b), factor, (down, along)) for (a, down), (b, along) in product(*axes)]


def _spans(length: int, factor: int, margin: int) -> Iterator[tuple[slice, np.ndarray]]:
    count = math.ceil(length * factor / SIDE)
    for first, last in pairwise(length * n // count for n in range(count + 1)):
        span = slice(max(first - margin, 0), min(last + margin, length))
        position = np.arange(factor * span.start, factor * span.stop, dtype=np.float32) + 0.5
        rising, falling = (((position - factor * cut) / (2 * FADE) + 0.5).clip(0, 1) for cut in (first, last))
        yield span, (rising if first else np.ones_like(position)) - falling * (last < length)
