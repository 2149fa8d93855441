"""Coil maps that cover all the anatomy, with a second set where it folds over."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ddfire_med.prepare.mri.espirit import Espirit, root_sum_of_squares
from ddfire_operators.batch import per_sample

SUPPORT = 0.85  # the ESPIRiT eigenvalue below which a pixel is outside the object
FOLDED = 0.95  # the second eigenvalue above which two places share a pixel
FOLDED_SHARE = 0.01  # of the signal, for a second set to be worth its cost


def coil_maps(
    calibration: Tensor, noise_sigma: Tensor, size: Sequence[int]
) -> Iterator[tuple[Tensor, Tensor]]:
    """The slices that need one set of maps, then those that need two: their indices, and their maps.

    Maps are (slices, sets, coils, *size), of unit norm over the anatomy and zero around it.
    """
    espirit = Espirit(calibration, noise_sigma)
    coarse = [min(n, 48) for n in size]
    signal = root_sum_of_squares(espirit.low_resolution(coarse))
    second = espirit.maps(coarse, sets=2)[1][:, 1:]
    share = (signal * (second > FOLDED)).flatten(1).sum(1) / signal.flatten(1).sum(1)
    folded = (share > FOLDED_SHARE) & (calibration.shape[1] >= 4)
    for sets, chosen in ((1, ~folded), (2, folded)):
        if chosen.any():
            part = espirit if chosen.all() else Espirit(calibration[chosen], noise_sigma[chosen])
            maps, eigenvalues = part.maps(size, sets)
            support = eigenvalues > SUPPORT
            support[:, :1] = _without_holes(support[:, :1] | _bright(part.low_resolution(size)))
            yield chosen.nonzero()[:, 0], maps * support[:, :, None]


def _bright(coil_images: Tensor) -> Tensor:
    """Where there plainly is signal, whatever the eigenvalue says. So the maps are never empty."""
    image = root_sum_of_squares(coil_images)
    return image > 0.15 * per_sample(image.flatten(1).quantile(0.99, dim=1), image)


def _without_holes(support: Tensor) -> Tensor:
    """Adds each pixel that has support on all four sides: dark anatomy has low eigenvalues too."""
    enclosed = torch.ones_like(support)
    for axis in (-2, -1):
        before = support.cumsum(axis)
        enclosed &= (before > 0) & (before < before.amax(axis, keepdim=True))
    return support | enclosed
