"""The picture that the report shows of a case. It is kept with the result, for later reports."""

from pathlib import Path

import numpy as np
from PIL import Image

from ddfire_med.io.images.pictures import shown
from ddfire_med.solving import Preview

SIDE = 320


def save_preview(preview: Preview, path: Path) -> None:
    """The classical image, ours, their difference at four times the contrast, and the residual at its own."""
    classical, ours, residual = np.nan_to_num(preview[:3], posinf=0, neginf=0)
    low, high = (-500, 500) if preview.unit == "HU" else (0, np.percentile(ours, 99.5) or 1)
    faint, reach = (high - low) / 8, np.percentile(np.abs(residual), 99.5) or 1
    panels = [(classical, low, high), (ours, low, high), (ours - classical, -faint, faint)]
    panels.append((residual, -reach * (residual.min() < 0), reach))

    extent = np.multiply(ours.shape[-2:], preview.pixel_mm)
    size = np.rint(SIDE * extent[::-1] / extent.max()).astype(int).clip(1).tolist()
    strip = Image.new("RGB", (4 * SIDE, size[1]))
    for number, (values, *window) in enumerate(panels):
        strip.paste(
            shown(values, window).resize(size, Image.Resampling.BICUBIC),
            (number * SIDE + (SIDE - size[0]) // 2, 0),
        )
    strip.save(path, "JPEG", quality=85)
