"""Images side by side, with captions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ddfire_med.io.atomic import atomic
from ddfire_med.io.images.pictures import shown

WIDTH = 384
CAPTION = 28


@dataclass(frozen=True, eq=False)
class Panel:
    """A grey or channel-first image, shown from black to white over `window`."""

    image: np.ndarray
    window: tuple[float, float]
    caption: str

    def draw(self) -> Image.Image:
        image = shown(self.image, self.window)
        image = image.resize(
            (WIDTH, max(round(WIDTH * image.height / image.width), 1)), Image.Resampling.BICUBIC
        )
        framed = ImageOps.expand(image, (2, CAPTION, 2, 2))
        ImageDraw.Draw(framed).text((8, 6), self.caption, fill="white", font=ImageFont.load_default(16))
        return framed


def save_grid(rows: Sequence[Sequence[Panel]], path: Path) -> None:
    """The images in a row have one size."""
    strips = [np.hstack([np.asarray(panel.draw()) for panel in row]) for row in rows]
    width = max(strip.shape[1] for strip in strips)
    grid = np.vstack([np.pad(strip, [(0, 0), (0, width - strip.shape[1]), (0, 0)]) for strip in strips])
    with atomic(path) as (draft,):
        Image.fromarray(grid).save(draft, compress_level=3)
