"""What the tutorials share: sample images that come with our dependencies, and a row of pictures."""

import os

import matplotlib.pyplot as plt
import numpy as np
import torch
from pydicom import dcmread
from pydicom.data import get_testdata_file
from skimage.data import astronaut
from skimage.transform import resize

QUICK = "TUTORIALS_QUICK" in os.environ  # small images and few calls, as the tests run them
SIDE, CALLS = (48, 6) if QUICK else (160, 25)


def abdomen() -> np.ndarray:
    """An MR image from pydicom, with its 99th percentile at 1."""
    pixels = dcmread(get_testdata_file("examples_overlay.dcm", download=False)).pixel_array
    image = resize(np.pad(pixels, [(92, 92), (0, 0)]), (SIDE, SIDE))
    return (image / np.percentile(image, 99)).astype(np.float32)


def spine() -> np.ndarray:
    """A CT image from pydicom, in HU, cut to a disc."""
    pixels = dcmread(get_testdata_file("CT_small.dcm", download=False)).pixel_array - 1024.0
    inside = np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2)) < SIDE / 2 - 2
    return np.where(inside, resize(pixels, (SIDE, SIDE)), -1000).astype(np.float32)


def portrait() -> torch.Tensor:
    """NASA's portrait of Eileen Collins, from scikit-image: (1, 3, side, side), from -1 to 1."""
    pixels = resize(astronaut()[:288, 80:368], (SIDE, SIDE))
    return torch.from_numpy(2 * pixels - 1).float().permute(2, 0, 1)[None].contiguous()


def show(images: dict, window: tuple[float, float] = (0, 1.2), truth: object = None) -> None:
    """With a `truth`, the titles give PSNR over the window."""
    _, row = plt.subplots(1, len(images), figsize=(2.7 * len(images), 3), dpi=72, layout="constrained")
    for axes, (title, image) in zip(np.atleast_1d(row), images.items(), strict=True):
        image = np.asarray(image).squeeze()
        if truth is not None and image.size == np.asarray(truth).size:
            error = np.mean((image - np.asarray(truth).squeeze()) ** 2)
            title += f", {10 * np.log10(np.ptp(window) ** 2 / error):.1f} dB" if error else ""
        grey = np.interp(image, window, (0, 1))
        axes.imshow(np.moveaxis(grey, 0, -1) if grey.ndim == 3 else grey, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.axis("off")
    plt.show()
