"""Faulty detectors, which draw stripes in a sinogram and rings in the image.

An object's own rings, such as the wall of a centred tube, draw stripes too. They come in pairs, mirrored
about the axis, and are left alone.
"""

import numpy as np
from scipy.ndimage import correlate1d, maximum_filter, median_filter, uniform_filter1d

_NEARBY = np.abs(np.arange(-5, 6)) > 2
_SECTORS = 12
_WIDTHS = (9, 41)  # of the filters that tell stripes from the object, in detectors


def mended(values: np.ndarray, dead: np.ndarray) -> np.ndarray:
    """(..., detectors), with the dead ones interpolated from their neighbours."""
    if not dead.any():
        return values
    alive = np.flatnonzero(~dead)
    place = np.interp(np.flatnonzero(dead), alive, np.arange(len(alive)))
    left, right = (values[..., alive[side(place).astype(int)]] for side in (np.floor, np.ceil))
    values = values.copy()
    values[..., dead] = left + place % 1 * (right - left)
    return values


def faulty(integrals: np.ndarray, centre: float) -> np.ndarray:
    """The detectors that stand out, in many views, far more than those nearby: dead, stuck or erratic."""
    excess = np.abs(integrals - median_filter(integrals, (1, 5)))
    score = np.sqrt(np.mean(excess**2, axis=0))
    # A thin feature lingers where it turns round, but it also leaves a track on its way there.
    usual = np.maximum(maximum_filter(score, footprint=_NEARBY), np.median(score))
    limit = 3 * usual + 1e-3 * np.percentile(np.abs(integrals), 99)
    padded = np.pad(integrals, [(0, 0), (2, 2)], "edge")
    step = np.abs(padded[:, 4:] - padded[:, :-4])  # the crest of an edge is no fault
    often = (excess > np.maximum(limit, step)).sum(0) >= max(len(excess) / 10, min(len(excess) / 2, 8))
    return (score > limit) & often & (_mirrored(maximum_filter(score, 3), centre) < 0.3 * score)


def stripes(integrals: np.ndarray, centre: float) -> np.ndarray:
    """The small error of each detector's gain, as a line integral: what all sectors of the scan share."""
    found = np.zeros(integrals.shape[1], np.float32)
    if len(integrals) < _SECTORS:
        return found
    sectors = np.stack([sector.mean(0) for sector in np.array_split(integrals, _SECTORS)])
    for width in _WIDTHS:
        if 4 * width < len(found):
            found += _steady(_detail(sectors - found, width), centre, width)
        if not found.any():  # a detector with no fine stripes has no broad ones
            break
    return found


def _detail(values: np.ndarray, width: int) -> np.ndarray:
    """What a parabola through `width` detectors leaves. `scipy.signal` has this, but is slow to import."""
    half = width // 2
    kernel = np.linalg.pinv(np.vander(np.arange(-half, half + 1), 3))[-1]
    padded = np.pad(values, [(0, 0), (half, half)], "reflect", reflect_type="odd")
    return values - correlate1d(padded, kernel)[:, half:-half]


def _steady(detail: np.ndarray, centre: float, width: int) -> np.ndarray:
    """A Wiener estimate of the part that is common to all rows, and neither chance nor mirrored."""
    common = np.median(detail, axis=0)
    # A median of Gaussian values has pi / 2 times the variance of their mean.
    scatter = uniform_filter1d(np.median(np.abs(detail - common), axis=0) ** 2, 5).clip(0) / 0.6745**2
    chance = np.pi / 2 * scatter / len(detail)
    mirrored = _mirrored(common, centre)
    strength = (np.median(np.abs(common - mirrored)) / 0.6745) ** 2 / 2 - np.median(chance)
    if strength <= np.median(chance):
        return np.zeros_like(common)
    rings = (uniform_filter1d(common * mirrored, width) - strength / 2).clip(0)
    edges = maximum_filter(common**2 > 25 * (strength + chance), width // 2)
    return np.where(edges, 0, common * strength / (strength + chance + 4 * rings))


def _mirrored(values: np.ndarray, centre: float) -> np.ndarray:
    index = np.arange(len(values))
    return np.interp(round(2 * centre) - index, index, values, left=0, right=0)
