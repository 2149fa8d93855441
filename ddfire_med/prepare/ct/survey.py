"""One pass over a scan, to settle what all its slices share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import median_filter

from ddfire_med.io.ct.sinogram import Sinogram
from ddfire_med.prepare.ct.axis import find_angles, find_centre
from ddfire_med.prepare.ct.detector import calibrate, read_row
from ddfire_med.prepare.ct.grid import covering_grid
from ddfire_med.prepare.ct.noise import inconsistency, noise_curve
from ddfire_operators import ConeBeam, Geometry


@dataclass(frozen=True, eq=False)
class Survey:
    scan: Sinogram
    """With its angles, its centre and its detector's gain and noise filled in."""
    grid: Geometry
    fullest: int
    """The detector row that shows most of the object."""
    model_error: float
    """What the scan's own inconsistency says of the error in a line integral."""
    wander: float
    """How far the object seems to move between views, in pixels."""


def survey(scan: Sinogram, rows: Sequence[int] | None = None) -> Survey:
    """Looks at the given detector rows, or at all of them."""
    mass, peaks = torch.full((2, scan.values.shape[0]), -torch.inf)
    excess = torch.zeros(scan.values.shape[1:])
    for index in rows or range(len(mass)):
        integrals = torch.from_numpy(read_row(scan, index).integrals)
        smooth = torch.from_numpy(median_filter(integrals, (1, 3)))
        above_noise = smooth - 3 * noise_curve(integrals[None])[0].sqrt()
        mass[index], peaks[index] = above_noise.clamp(min=0).sum(), above_noise.max(1).values.median()
        excess = torch.maximum(excess, above_noise)

    fullest, geometry = int(mass.argmax()), scan.geometry
    if scan.counts:
        gain, noise = calibrate(scan, fullest)
        scan = replace(scan, counts=replace(scan.counts, units_per_photon=gain, electronic_noise=noise))
    # Only in the plane of the orbit do a cone's rays run back along each other.
    level = int(geometry.heights.abs().argmin()) if isinstance(geometry, ConeBeam) else fullest
    row = read_row(scan, level)
    if "angles" in scan.unknown:
        geometry = find_angles(row.integrals, geometry)
    if "centre" in scan.unknown and mass[fullest] > 0 and np.ptp(row.integrals) > 0:
        geometry = find_centre(row.integrals, geometry)
    faint = 0.02 * excess.max()
    grid = covering_grid(geometry, excess > faint, peaks > faint)
    if row.beam is None:
        variance = noise_curve(torch.from_numpy(row.integrals[None]))[0].numpy()
    else:
        variance = gain * np.exp(row.integrals) / row.beam
    return Survey(
        replace(scan, geometry=geometry), grid, fullest, *inconsistency(row.integrals, variance, geometry)
    )
