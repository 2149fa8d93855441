"""How close an image is to its reference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import t as student
from skimage.metrics import structural_similarity


class Quality(NamedTuple):
    psnr: float
    ssim: float
    nmse: float


def psnr(image: np.ndarray, reference: np.ndarray, peak: float) -> float:
    """Peak signal-to-noise ratio in dB, up to 200."""
    return float(-10 * np.log10(np.mean(((image - reference) / peak) ** 2, dtype=float).clip(1e-20)))


def quality(image: np.ndarray, reference: np.ndarray) -> Quality:
    """Of (planes, rows, columns) with a peak of 1. SSIM is the planes' mean, as in fastMRI."""
    similarity = structural_similarity(reference, image, data_range=1, channel_axis=0)
    energy = np.sum(reference**2, dtype=float).clip(1e-30)
    return Quality(
        psnr(image, reference, 1), float(similarity), float(np.sum((image - reference) ** 2) / energy)
    )


def interval(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% confidence interval, which one value leaves undefined."""
    if (count := len(values)) < 2:
        return float(np.mean(values)), np.nan
    return float(np.mean(values)), float(student.ppf(0.975, count - 1) * np.std(values, ddof=1) / count**0.5)
