"""From a detector's readings to the share of the beam that got through, and to photons."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from ddfire_med.io.ct.sinogram import Counts, Sinogram
from ddfire_med.io.ct.stack import Stack
from ddfire_med.prepare.ct.defects import mended

MOST_PHOTONS = 1e9  # for data without noise
_BLUR = 8  # detectors over which a scintillator's blur may share out a photon


@dataclass(frozen=True, eq=False)
class Row:
    """One detector row. Its arrays broadcast to (views, detectors)."""

    integrals: np.ndarray
    """Minus the logarithm of the transmission, which is floored just above zero."""
    transmission: np.ndarray | None = None
    beam: np.ndarray | None = None
    """The reading through air, above the dark one."""


def read_row(scan: Sinogram, index: int) -> Row:
    """Detectors that give NaN, or nothing in the flats, take their neighbours' values."""
    values, counts = scan.read(index), scan.counts
    dead = np.isnan(values[0])
    if counts is None:
        return Row(mended(values, dead))
    dark = _mean_frame(counts.darks, index)
    values -= dark
    if counts.flats:
        beam = (_mean_frame(counts.flats, index) - dark)[None]
        dead |= ~(beam[0] > 0.1 * median_filter(np.nan_to_num(beam[0]), 9).clip(0))
        if dead.all():  # a row outside the beam
            return Row(np.zeros_like(values), np.ones_like(values), np.full_like(beam, 1e-6))
        values, beam = values / np.where(dead, 1, beam), mended(beam, dead)
        transmission = mended(values, dead)
    else:
        values = mended(values, dead)
        beam = np.full((1, 1), counts.incident, np.float32) if counts.incident else _beam_in_air(values)
        transmission = values / beam
    floor = 0.5 * counts.units_per_photon / beam if counts.units_per_photon else 1e-4
    return Row(-np.log(np.maximum(transmission, floor)), transmission, beam)


def calibrate(scan: Sinogram, index: int) -> tuple[float, float]:
    """The detector's units for each photon, and its electronic noise in those units, from one row."""
    counts, row = scan.counts, read_row(scan, index)
    assert counts is not None
    assert row.transmission is not None
    assert row.beam is not None
    dark = _frame_variance(counts.darks, index)
    noise = counts.electronic_noise if counts.electronic_noise is not None else (dark or 0) ** 0.5
    gain = counts.units_per_photon or _gain(counts, index, row.transmission * row.beam, row.beam, noise)
    return max(gain, float(row.beam.max()) / MOST_PHOTONS), noise


def _gain(counts: Counts, index: int, readings: np.ndarray, beam: np.ndarray, noise: float) -> float:
    """Photon noise has a variance of the gain times the mean reading."""
    if flat := _frame_variance(counts.flats, index):
        return max(flat - noise**2, 0.1 * flat) / float(np.median(beam))
    # From view to view, bright rays change by little more than their noise.
    bright = readings[1:-1] > np.percentile(readings, 70)
    if not bright.any():
        return 0
    rough = _roughness(readings)[bright] / np.sqrt(readings[1:-1][bright].clip(1e-30))
    return _variance(rough)


def _frame_variance(frames: Stack | None, index: int) -> float | None:
    """A detector's variance between frames, without the flicker of the whole beam."""
    if frames is None or frames.shape[1] < 2:
        return None
    changes = np.diff(np.nan_to_num(frames[index]), axis=0) / np.sqrt(2)
    level = np.nan_to_num(_mean_frame(frames, index))
    changes -= np.outer(changes @ level / max(level @ level, 1e-30), level)
    return _variance(_unblurred(changes))


def _roughness(readings: np.ndarray) -> np.ndarray:
    return _unblurred(np.diff(readings, 2, axis=0) / np.sqrt(6))


def _unblurred(noise: np.ndarray) -> np.ndarray:
    """Noise as strong as the coarse part of this noise, which blur has not weakened."""
    return uniform_filter1d(noise, _BLUR) * np.sqrt(_BLUR)


def _variance(noise: np.ndarray) -> float:
    """From the median, so that specks and dead detectors do not count."""
    return float(np.median(np.abs(noise)) / 0.6745) ** 2


def _mean_frame(frames: Stack | None, index: int) -> np.ndarray:
    return np.zeros(1, np.float32) if frames is None else frames[index].mean(0)


def _beam_in_air(values: np.ndarray) -> np.ndarray:
    """For each view, the mean of the detectors that stay brightest throughout the scan."""
    lowest = median_filter(np.percentile(values, 5, axis=0), 5)
    air = lowest >= 0.98 * np.percentile(lowest, 95)
    beam = np.median(values[:, air], axis=1, keepdims=True) if air.any() else np.zeros((1, 1), np.float32)
    return beam.clip(1e-30)
