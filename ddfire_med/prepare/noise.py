"""The noise of MRI receivers, from the scan itself, and the change of coil basis that whitens it."""

import torch
from torch import Tensor

OUTER_SHARE = 0.4  # of the samples, farthest from the centre of k-space
QUIET_SHARE = 0.25  # of the positions along the readout, with the least energy in those samples
QUIETEST = 0.05  # noise power of the quietest direction, against the mean, that whitening believes


def noise_covariance(kspace: Tensor, mask: Tensor, radius: Tensor) -> Tensor:
    """`E[n n']` between coils, (batch, coils, coils), from k-space (batch, coils, readout, lines).

    `mask` marks the measured samples, and `radius` is their distance from the centre. The edge of
    k-space holds little signal, and after an FFT along the readout that little lies where the anatomy
    has edges. Half of the lines choose the quietest positions and the other half are measured there,
    then the reverse, so that the choice does not bias the estimate.
    """
    outer = mask & (radius >= radius[mask].quantile(1 - OUTER_SHARE, interpolation="lower"))
    lines = outer.any(0).nonzero()[:, 0]
    hybrid = torch.fft.ifft(kspace[..., lines] * outer[:, lines], dim=-2, norm="ortho")

    quiet_rows = max(1, round(QUIET_SHARE * len(mask)))
    scatter = kspace.new_zeros(len(kspace), kspace.shape[1], kspace.shape[1])
    for half in (0, 1):
        energy = torch.view_as_real(hybrid[..., 1 - half :: 2]).square().sum((1, 3, 4))
        quiet = energy.topk(quiet_rows, largest=False).indices[:, None, :, None]
        samples = hybrid[..., half::2].take_along_dim(quiet, dim=2).flatten(2)
        scatter += samples @ samples.mH
    count = outer.sum() * quiet_rows / len(mask)
    return _shrink(scatter / count, count)


def _shrink(covariance: Tensor, count: Tensor) -> Tensor:
    """Drop the part of the departure from white noise that `count` samples would show by chance."""
    coils = covariance.shape[-1]
    power = covariance.diagonal(dim1=1, dim2=2).real.mean(1)[:, None, None]
    white = power * torch.eye(coils, device=covariance.device)
    departure = ((covariance - white) / power).abs().square().sum((1, 2), keepdim=True)
    return covariance + (coils**2 / count / departure).nan_to_num(1).clamp(max=1) * (white - covariance)


def whitening(covariance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A matrix that makes the noise white at its mean level, its inverse, and that level's sigma.

    Sigma is per real component. Directions with almost no noise, such as a dead coil's, are not
    amplified without bound.
    """
    powers, basis = torch.linalg.eigh(covariance)
    mean = powers.mean(1, keepdim=True)
    gains = (powers / mean).nan_to_num(1).clamp(min=QUIETEST).sqrt()[:, None]
    return (basis / gains) @ basis.mH, (basis * gains) @ basis.mH, (mean[:, 0] / 2).sqrt()
