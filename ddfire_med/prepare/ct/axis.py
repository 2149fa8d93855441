"""Finds the axis of rotation and, where a file lists no angles, the arc that its views cover."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from ddfire_med.errors import InputError
from ddfire_med.prepare.ct.moments import harmonics, wholly_in_view
from ddfire_operators import Geometry

_WIDEST_STEP = np.deg2rad(3.1)  # between views that are interpolated or extrapolated
_COMPARED_VIEWS = 48
_MATCH = 0.05  # the mismatch of opposite rays, over their variance, up to which they are taken to agree


def find_centre(integrals: np.ndarray, geometry: Geometry) -> Geometry:
    """The geometry with its axis where the sinogram shows it to be, if that is clearly not the middle."""
    middle, smooth = geometry.centre, _smooth(integrals)
    centre, mismatch = _best_mirror(smooth, geometry)
    if mismatch < 5 * _MATCH:
        clear = _mismatch(smooth, geometry, middle) > 1.5 * mismatch
    else:
        centre, error = _by_centre_of_mass(integrals, geometry)
        clear = abs(centre - middle) > 5 * error
    return geometry.with_centre(centre) if clear and abs(centre - middle) > 0.2 else geometry


def find_angles(integrals: np.ndarray, geometry: Geometry) -> Geometry:
    """The geometry with even angles over a turn or half a turn, whichever makes opposite rays agree."""
    views, smooth = len(integrals), _smooth(integrals)
    if views > 8 and (spread := smooth.var(1).mean()) > 0:
        # Opposite rays must agree far better than unrelated views do, as far as the noise allows.
        noise = np.median(np.diff(smooth, 2, axis=0).var(1)) / spread
        limit = min(_MATCH, 0.15 * (smooth - smooth.mean(0)).var() / spread + noise)
        # A turn's last view may repeat its first. Half a turn cannot show that, since a shift of the axis
        # looks the same; there, as is the custom, an odd number of views includes both ends.
        past_the_end = (smooth[-1] - smooth[:2]).var(1).mean()
        repeats = past_the_end < np.diff(smooth[[-2, -1, 0, 1]], axis=0)[::2].var(1).mean()
        for arc, closed in ((360, repeats), (180, views % 2)):
            candidate = replace(geometry, angles_deg=np.linspace(0, arc, views, bool(closed)).tolist())
            if _best_mirror(smooth, candidate)[1] < limit:
                return candidate
    raise InputError(
        "it lists no angles, and is not clearly a sinogram of 180 or 360 degrees; "
        "give angles_deg in a geometry file"
    )


def _smooth(integrals: np.ndarray) -> np.ndarray:
    return gaussian_filter1d(median_filter(integrals, (1, 3)), 1, mode="nearest")


def _best_mirror(smooth: np.ndarray, geometry: Geometry) -> tuple[float, float]:
    """The centre about which opposite rays agree best, and their mismatch: infinite if there are none."""
    detectors = geometry.detectors
    low, high, step = 0.04 * detectors, 0.96 * detectors - 1, max(detectors // 128, 1)
    if detectors < 16:
        return geometry.centre, np.inf
    for spacing in (step, 0.5):
        centres = np.arange(np.ceil(2 * low) / 2, high, spacing)
        costs = np.array([_mismatch(smooth, geometry, centre) for centre in centres])
        best = int(costs.argmin())
        low, high = max(centres[best] - 2 * step, 0), min(centres[best] + 2 * step, detectors - 1)
    if not (0 < best < len(costs) - 1 and np.isfinite(costs[best - 1 : best + 2]).all()):
        return float(centres[best]), np.inf
    before, at, after = costs[best - 1 : best + 2]
    return float(centres[best] + 0.25 * (before - after) / (before - 2 * at + after + 1e-30)), float(at)


def _mismatch(smooth: np.ndarray, geometry: Geometry, centre: float) -> float:
    """Between rays and those that run back along them, over their variance. `centre` is a half-integer."""
    ordered, kept = np.unique(geometry.angles.numpy(), return_index=True)
    ordered -= ordered[0]
    if len(ordered) < 3 or (step := np.median(np.diff(ordered))) > _WIDEST_STEP:
        return np.inf
    own = np.arange(geometry.detectors)
    own = own[np.abs(own - centre) <= min(centre, own[-1] - centre)]
    tilt = geometry.with_centre(centre).rays()[0].numpy()[own]

    # The ends of half a turn meet only by extrapolating a step past each.
    def opposite(angle: np.ndarray, tilt: np.ndarray) -> np.ndarray:
        return (angle[:, None] + np.pi + 2 * tilt + 1.01 * step) % (2 * np.pi) - 1.01 * step

    views = np.flatnonzero((opposite(ordered, tilt[[0, -1]]) <= ordered[-1] + 1.01 * step).any(1))
    views = views[:: len(views) // _COMPARED_VIEWS + 1]
    angles = opposite(ordered[views], tilt)
    if (seen := angles <= ordered[-1] + 1.01 * step).sum() < 8:
        return np.inf
    after = np.searchsorted(ordered, angles).clip(1, len(ordered) - 1)
    share = (angles - ordered[after - 1]) / (ordered[after] - ordered[after - 1])
    theirs = (1 - share) * smooth[kept[after - 1], own[::-1]] + share * smooth[kept[after], own[::-1]]
    ours, theirs = smooth[kept[views]][:, own][seen], theirs[seen]
    # Air alone matches itself, so a floor keeps a sliver at the detector's edge from winning.
    spread = ours.var() + theirs.var()
    floor = 1e-4 * smooth[:: len(smooth) // 8 + 1].var()
    return float((np.mean((ours - theirs) ** 2) + floor) / spread) if spread else np.inf


def _by_centre_of_mass(integrals: np.ndarray, geometry: Geometry) -> tuple[float, float]:
    """For few views or a short arc: the shadow's centre of mass swings about the axis. Also gives the error.

    That holds only for an object that is wholly in view and, in a fan, only over a whole turn.
    """
    waves, shadow = harmonics(geometry, 1), integrals - np.median(integrals[:, [0, -1]])
    partial = geometry.rays()[0].any() and np.ptp(geometry.angles_deg) < 315
    if (
        partial
        or len(waves) < 2 * waves.shape[1]
        or not wholly_in_view(integrals)
        or shadow.sum(1).min() <= 0
    ):
        return geometry.centre, np.inf
    positions = shadow @ np.arange(geometry.detectors) / shadow.sum(1)
    fit = np.linalg.pinv(waves)
    scatter = np.std(positions - waves @ fit @ positions, ddof=waves.shape[1])
    return float(np.clip(fit[0] @ positions, 0, geometry.detectors - 1)), float(
        scatter * np.linalg.norm(fit[0])
    )
