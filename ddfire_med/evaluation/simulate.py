"""Measurements of a known image, made so that no solver's model matches them exactly."""

from dataclasses import replace

import numpy as np
import torch
from sigpy.mri import birdcage_maps
from torch.nn import functional as F

from ddfire_operators import Geometry, Projector
from ddfire_operators.mri.fourier import fft


def multicoil_kspace(images: np.ndarray, coils: int, noise: float, seed: int = 0) -> np.ndarray:
    """Fully sampled k-space (slices, coils, rows, columns) of magnitude images (slices, rows, columns).

    Each image gets a smooth random phase. `noise` is the sigma of each real component, as a share of
    the image's 99th percentile. Without noise, the root sum of squares gives the images back.
    """
    rng = np.random.default_rng(seed)
    size = images.shape[1:]
    phase = F.interpolate(torch.from_numpy(rng.normal(size=(len(images), 1, 4, 4))), size, mode="bicubic")
    coil_images = birdcage_maps((coils, *size)) * images[:, None] * np.exp(1j * phase.numpy())
    kspace = fft(torch.from_numpy(coil_images)).numpy()
    return with_noise(kspace, noise * np.percentile(images, 99, axis=(1, 2))[:, None, None, None], [seed])


def with_noise(samples: np.ndarray, sigma: float | np.ndarray, seed: list[int]) -> np.ndarray:
    """Adds complex noise with `sigma` in each real component."""
    noise = (
        np.random.default_rng([*seed, 1]).standard_normal((*samples.shape, 2), np.float32).view(np.complex64)
    )
    return (samples + sigma * noise[..., 0]).astype(np.complex64)


def line_integrals(attenuation: np.ndarray, geometry: Geometry) -> np.ndarray:
    """The sinogram (slices, views, detectors) of images in 1/mm that cover the geometry's field of view.

    The images should be on a finer grid than the geometry's. Each detector averages two rays.
    """
    _, rows, columns = attenuation.shape
    fine = replace(
        geometry,
        image_size=(rows, columns),
        pixel_mm=geometry.pixel_mm * geometry.image_size[0] / rows,
        detectors=2 * geometry.detectors,
        detector_spacing_mm=geometry.detector_spacing_mm / 2,
    )
    integrals = Projector(fine)(torch.from_numpy(attenuation).view(-1, 1, *fine.image_shape))
    return F.avg_pool2d(integrals.flatten(0, -3), (1, 2)).numpy()


def photon_counts(integrals: np.ndarray, incident_counts: float, seed: int | list[int] = 0) -> np.ndarray:
    return np.random.default_rng(seed).poisson(incident_counts * np.exp(-integrals)).astype(np.float32)
