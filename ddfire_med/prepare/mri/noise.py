"""The noise of MRI receivers, from the scan itself, and the change of coil basis that whitens it."""

from collections.abc import Sequence

import torch
from torch import Tensor

OUTER_SHARE = 0.4  # of the samples, farthest from the centre of k-space
QUIET_SHARE = 0.25  # of the positions along the readout, with the least energy in those samples
QUIETEST = 0.05  # noise power of the quietest direction, against the mean, that whitening believes


def noise_covariance(kspace: Tensor, mask: Tensor, radius: Tensor) -> Tensor:
    """`E[n n']` between coils, (batch, coils, coils), from the edge of k-space.

    `kspace` is (batch, coils, readout, lines). `mask` marks the measured samples, and `radius` is their
    distance from the centre.
    """
    outer = mask & (radius >= radius[mask].quantile(1 - OUTER_SHARE, interpolation="lower"))
    if mask.sum() > 0.5 * len(mask) * mask.any(0).sum():
        return _from_quiet_positions(kspace, outer)
    return _from_decay(kspace[..., outer], radius[outer])


def _from_quiet_positions(kspace: Tensor, outer: Tensor) -> Tensor:
    """For whole readouts: after an FFT along them, what signal there is lies where the anatomy has edges.

    Half of the lines choose the quietest positions and the other half are measured there, then the
    reverse, so that the choice does not bias the estimate.
    """
    lines = outer.any(0).nonzero()[:, 0]
    hybrid = torch.fft.ifft(kspace[..., lines] * outer[:, lines], dim=-2, norm="ortho")
    quiet_rows = max(1, round(QUIET_SHARE * len(outer)))
    scatter = kspace.new_zeros(len(kspace), kspace.shape[1], kspace.shape[1])
    for half in (0, 1):
        energy = torch.view_as_real(hybrid[..., 1 - half :: 2]).square().sum((1, 3, 4))
        quiet = energy.topk(quiet_rows, largest=False).indices[:, None, :, None]
        samples = hybrid[..., half::2].take_along_dim(quiet, dim=2).flatten(2)
        scatter += samples @ samples.mH
    count = int(outer.sum()) * quiet_rows / len(outer)
    return _shrink(scatter / count, count)


def _from_decay(samples: Tensor, radius: Tensor) -> Tensor:
    """For scattered samples: the signal's power falls as about radius^-4, and the noise is what stays."""
    powers, basis = torch.linalg.eigh(_shrink(samples @ samples.mH / len(radius), len(radius)))
    power, decay = (basis.mH @ samples).abs().square(), radius.float().clamp(min=1e-3) ** -4
    varying = decay - decay.mean()
    signal = (power @ varying) / (varying @ varying) * decay.mean()
    # Too low an estimate lets noise into the image, so it stays near the power at the very edge.
    edge = power[..., radius >= radius.quantile(0.75)].mean(2)
    noise = torch.maximum(power.mean(2) - signal.nan_to_num(0), 0.8 * edge)
    return (basis * (powers * (noise / power.mean(2)).nan_to_num(1).clamp(max=1))[:, None]) @ basis.mH


def _shrink(covariance: Tensor, count: float) -> Tensor:
    """Drop the part of the departure from white noise that `count` samples would show by chance."""
    coils = covariance.shape[-1]
    power = covariance.diagonal(dim1=1, dim2=2).real.mean(1)[:, None, None]
    white = power * torch.eye(coils, device=covariance.device)
    departure = ((covariance - white) / power).abs().square().sum((1, 2), keepdim=True)
    return covariance + (coils**2 / count / departure).nan_to_num(1).clamp(max=1) * (white - covariance)


def without_signal(covariance: Tensor, calibration: Tensor) -> Tensor:
    """Lowers an estimate that includes signal, as it may at high SNR, using fully sampled k-space.

    Coil maps are smooth, so the signal in patches of k-space has low rank, and what lies outside it is
    noise. That gives the noise along each eigenvector of the estimate.
    """
    coils = calibration.shape[1]
    kernel = [min(5 if coils <= 8 else 4, (n + 1) // 2) for n in calibration.shape[-2:]]
    powers, basis = torch.linalg.eigh(covariance)
    powers = torch.maximum(powers, 1e-6 * powers[:, -1:]).clamp(min=1e-20)
    rotated = (basis.mH @ calibration.flatten(2)).view(calibration.shape)
    for _ in range(3):
        matrix = patches(rotated / powers.sqrt()[..., None, None], kernel)
        energies, vectors = torch.linalg.eigh(matrix @ matrix.mH)
        is_noise = energies < noise_edge(matrix) / 2
        vectors = vectors * is_noise[:, None]
        spare = matrix.shape[2] - (~is_noise).sum(1, keepdim=True)
        left = (vectors.abs() ** 2 @ energies[..., None]).view(len(matrix), coils, -1).sum(2) / spare
        # The projection mixes the coils, so what is left in each is a known blend of their noise.
        blend = (
            (vectors @ vectors.mH)
            .abs()
            .square()
            .unflatten(2, (coils, -1))
            .unflatten(1, (coils, -1))
            .sum((2, 4))
        )
        typical = (left.sum(1) / blend.sum((1, 2)))[:, None]
        share = typical + torch.linalg.solve(
            blend + 0.1 * torch.eye(coils, device=blend.device), left - typical * blend.sum(2)
        )
        lower = (share < 0.85) & (spare >= 32) & (is_noise.sum(1, keepdim=True) >= 8)
        if not lower.any():
            break
        powers = torch.where(lower, powers * share.clamp(min=0.02), powers)
    return (basis * powers[:, None]) @ basis.mH


def patches(calibration: Tensor, kernel: Sequence[int]) -> Tensor:
    """Every patch of k-space as a column, (batch, coils * taps, positions)."""
    windows = calibration.unfold(2, kernel[0], 1).unfold(3, kernel[1], 1)
    return windows.permute(0, 1, 4, 5, 2, 3).flatten(1, 3).flatten(2)


def noise_edge(matrix: Tensor) -> float:
    """The largest squared singular value if it held only noise of sigma 1, by Marchenko and Pastur."""
    return 2 * sum(n**0.5 for n in matrix.shape[1:]) ** 2


def whitening(covariance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A matrix that makes the noise white at its mean level, its inverse, and that level's sigma.

    Sigma is per real component. Directions with almost no noise, such as a dead coil's, are not
    amplified without bound.
    """
    powers, basis = torch.linalg.eigh(covariance)
    mean = powers.mean(1, keepdim=True)
    gains = (powers / mean).nan_to_num(1).clamp(min=QUIETEST).sqrt()[:, None]
    return (basis / gains) @ basis.mH, (basis * gains) @ basis.mH, (mean[:, 0] / 2).sqrt()
