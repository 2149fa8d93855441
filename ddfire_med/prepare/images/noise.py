"""The noise in finished images, from the patches that hold the least anatomy."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ddfire_med.errors import InputError

PATCH = 16
_FLAT = 0.3  # the share of patches that are taken to hold noise alone
_COARSE = 2.3  # cycles per patch below which anatomy outweighs noise even in those
_FLOOR = 0.1  # of the mean power; the filters that emptied a frequency of noise emptied it of anatomy too
_RAYLEIGH_DEVIATION = math.sqrt(2 - math.pi / 2)  # for a sigma of 1


def noise_spectrum(images: Tensor, usable: Tensor) -> Tensor:
    """The noise power in (planes, 1, rows, columns) at each frequency of a patch. Its mean is the variance.

    It comes from the patches that lie most wholly in the `usable` pixels.
    """
    share, patches = _patches(usable.float()).mean((1, 2)), _patches(images)
    patches, size = patches[share >= share.sort().values[-min(len(share), 20)]], patches.shape[-1]
    window = torch.hann_window(size + 2, periodic=False)[1:-1]
    window = torch.outer(window, window)
    centred = patches - (patches * window).sum((1, 2), keepdim=True) / window.sum()
    power = torch.fft.fft2(centred * window).abs() ** 2 / window.square().sum()

    cycles = torch.fft.fftfreq(size) * PATCH
    radius = torch.hypot(cycles[:, None], cycles)
    # Choosing by the coarse detail leaves the estimate of the rest unbiased.
    flattest = power[:, radius < _COARSE].mean(1).argsort()[: max(int(_FLAT * len(power)), 1)]
    spectrum = power[flattest].mean(0)
    rim = spectrum[(radius >= _COARSE) & (radius < 1.6 * _COARSE)]
    return spectrum.where(radius >= _COARSE, rim.mean().nan_to_num())


def rician_sigma(images: Tensor) -> float:
    """The sigma in each part of the complex images whose magnitudes these are, with tissue near 1.

    Tissue holds texture as well, so the background is the better witness unless it was blanked. If that was
    filtered, the estimate errs on the low side, which leaves noise and erases nothing.
    """
    tissue = float(noise_spectrum(images, smoothed(images, 5) > 0.35).median().sqrt())
    patches = _patches(images).flatten(1)
    mean, deviation = patches.mean(1), patches.std(1) / _RAYLEIGH_DEVIATION
    dark = (mean < 0.2) & (mean > 0) & ((patches == 0).float().mean(1) < 0.2)
    if dark.float().mean() < 0.03:
        return tissue
    # Summing many coils raises the background's mean but not its deviation, so the mean is no guide.
    quietest = deviation[dark].quantile(0.25)
    return min(tissue, float(deviation[dark & (deviation < 1.3 * quietest + 1e-9)].median()))


def picture_sigma(image: Tensor, usable: Tensor, finest: bool) -> float:
    """The noise in (channels, rows, columns), from up to 16 windows of it: all of it, or its `finest` grain.

    A camera's channels share much of their noise. So it is that of brightness or colour, whichever is more.
    """
    if min(image.shape[1:]) < 8:
        raise InputError("it is too small to show its noise; give --noise")
    (height, down), (width, along) = (
        (side := min(n, 256), max(side, (n - side) // 3)) for n in image.shape[1:]
    )
    windows, usable = (
        x.unfold(1, height, down).unfold(2, width, along).flatten(1, 2) for x in (image, usable[None])
    )
    mixes = [[1.0, 1, 1], [1, 0, -1], [1, -2, 1]] if len(image) == 3 else [[1.0]]
    opponents = torch.tensordot(F.normalize(torch.tensor(mixes)), windows, 1)
    spectra = (noise_spectrum(x[:, None], usable[0, :, None]) for x in opponents)
    return max(float((power.quantile(0.25) if finest else power.mean()).sqrt()) for power in spectra)


def colour(spectrum: Tensor, size: tuple[int, ...]) -> Tensor:
    """The spectrum over its mean, on the frequencies of `rfft2` for an image of this size."""
    periodic = F.pad((spectrum / spectrum.mean().clamp(min=1e-30))[None, None], (0, 1, 0, 1), "circular")
    full = F.interpolate(periodic, [n + 1 for n in size], mode="bilinear", align_corners=True)
    return full[..., :-1, : size[1] // 2 + 1].clamp(min=_FLOOR)


def local_level(images: Tensor) -> Tensor:
    """How strong the finest detail is around each pixel. In CT that follows the noise, which is uneven."""
    step = PATCH // 2
    fine = F.pad(images, [step + 1, step] * 2, "replicate").diff(dim=-1).diff(dim=-2).abs()
    blocks = fine.unfold(2, PATCH + 1, step).unfold(3, PATCH + 1, step).flatten(-2).median(-1).values
    return F.interpolate(smoothed(blocks, 3), images.shape[-2:], mode="bilinear")


def smoothed(images: Tensor, width: int) -> Tensor:
    padded = F.pad(images, [width // 2] * 4, "replicate")
    return F.avg_pool2d(F.avg_pool2d(padded, (1, width), 1), (width, 1), 1)


def _patches(images: Tensor) -> Tensor:
    size = min(PATCH if max(images.shape[-2:]) > 128 else PATCH // 2, *images.shape[-2:])
    step = max(size // 2, 1)
    return images.unfold(2, size, step).unfold(3, size, step).reshape(-1, size, size)
