"""How close an image is to its reference."""

import numpy as np


def psnr(image: np.ndarray, reference: np.ndarray, peak: float) -> float:
    """Peak signal-to-noise ratio in dB."""
    return float(-10 * np.log10(np.mean(((image - reference) / peak) ** 2)))
