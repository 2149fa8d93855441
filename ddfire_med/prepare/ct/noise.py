"""The error in line integrals, as far as they show it themselves."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ddfire_med.likelihoods.poisson import neighbourly_mean
from ddfire_med.prepare.ct.moments import harmonics, wholly_in_view
from ddfire_operators import Geometry


def noise_curve(integrals: Tensor) -> Tensor:
    """The variance of each ray in (slices, views, detectors), from the roughness of similar rays.

    Noise grows with attenuation in measured data and is often constant in simulated data.
    """
    roughness = F.pad(integrals, (1, 1), "replicate").diff(n=2).abs().flatten(1)
    order = neighbourly_mean(neighbourly_mean(integrals)).flatten(1).argsort(dim=1, stable=True)
    groups = roughness.gather(1, order).tensor_split(min(8, order.shape[1]), dim=1)
    # The median of |N(0, 1)| is 0.6745, and a second difference has 6 times the variance.
    curve = torch.stack([group.median(1).values for group in groups], dim=1) ** 2 / (0.6745**2 * 6)
    by_rank = F.interpolate(curve[:, None], order.shape[1], mode="linear")[:, 0]
    return torch.empty_like(by_rank).scatter_(1, order, by_rank).view_as(integrals)


def inconsistency(integrals: np.ndarray, variance: np.ndarray, geometry: Geometry) -> tuple[float, float]:
    """The error in a ray, beyond noise of this variance, that the views' mass and first moment betray.

    Beam hardening, scatter and drift are smooth, so roughness misses them. Without them the mass is the same
    in every view, and the moment swings as a sine.

    The second figure is how far, in pixels, the centre of mass wanders from that sine. Motion keeps
    the mass, so as much error as the mass shows is put down to other causes.
    """
    distance = geometry.rays()[1].numpy()
    if not wholly_in_view(integrals):
        return 0.0, 0.0
    excess, wander = [], 0.0
    for order in (0, 1):
        weights = np.gradient(distance) * distance**order
        weights /= (length := np.linalg.norm(weights))
        waves = harmonics(geometry, order)
        if (freedom := len(waves) - waves.shape[1]) >= 8:
            moments = integrals @ weights
            misfit = moments - waves @ np.linalg.lstsq(waves, moments)[0]
            excess.append(misfit @ misfit / freedom - 2 * np.mean(variance @ weights**2))
            if order and (mass := np.mean(integrals @ np.gradient(distance))):
                wander = (
                    np.sqrt(max(excess[-1] - max(excess[0], 0), 0)) * length / abs(mass) / geometry.pixel_mm
                )
    return float(np.sqrt(max(np.mean(excess), 0))) if excess else 0.0, float(wander)
