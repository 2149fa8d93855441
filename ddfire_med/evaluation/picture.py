"""Images side by side, with captions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ddfire_med.io.atomic import atomic

WIDTH = 384
CAPTION = 28


@dataclass(frozen=True, eq=False)
class Panel:
    """A (rows, columns) image, shown from black to white over `window`."""

    image: np.ndarray
    window: tuple[float, float]
    caption: str

    def draw(self) -> Image.Image:
        grey = Image.fromarray(np.interp(self.image, self.window, (0, 255)).round().astype(np.uint8))
        grey = grey.resize((WIDTH, round(WIDTH * grey.height / grey.width)), Image.Resampling.BICUBIC)
        framed = ImageOps.expand(grey, (2, CAPTION, 2, 2))
        ImageDraw.Draw(framed).text((8, 6), self.caption, fill=255, font=ImageFont.load_default(16))
        return framed


def save_grid(rows: Sequence[Sequence[Panel]], path: Path) -> None:
    """The rows have equally many panels, and the images in a row have one size."""
    grid = np.block([[np.asarray(panel.draw()) for panel in row] for row in rows])
    with atomic(path) as (draft,):
        Image.fromarray(grid).save(draft, optimize=True)
