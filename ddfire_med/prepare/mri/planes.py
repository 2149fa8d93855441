"""One plane of k-space on the device, without its readout oversampling and with its calibration block."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.io.limits import finite
from ddfire_med.io.mri.kspace import KSpace, Plane, sampling
from ddfire_med.prepare.mri.calibration import calibration_block
from ddfire_operators.batch import centre
from ddfire_operators.mri.fourier import fft, ifft


@dataclass(frozen=True, eq=False)
class Loaded:
    index: int
    samples: Tensor
    sampling: np.ndarray
    """The trajectory; or, on a grid, the number of measurements in each sample, whose root scales it."""
    calibration: Tensor | None = None
    calibration_shares_noise: bool = False
    maps: Tensor | None = None

    @property
    def cartesian(self) -> bool:
        return self.sampling.ndim == 2

    def kind(self) -> Hashable:
        """Planes of one kind can be solved together."""
        block = None if self.calibration is None else self.calibration.shape
        return self.samples.shape, block, self.calibration_shares_noise, self.sampling.tobytes()

    def layout(self) -> tuple[np.ndarray, np.ndarray]:
        """Which samples were measured, and how far each is from the centre of k-space."""
        if not self.cartesian:
            return np.ones(self.sampling.shape[:2], bool), np.linalg.norm(self.sampling, axis=-1)
        rows, columns = (np.fft.fftshift(np.fft.fftfreq(n)) for n in self.sampling.shape)
        return self.sampling > 0, np.hypot(rows[:, None], columns)


def load(scan: KSpace, index: int, device: torch.device) -> Loaded | None:
    """None for a plane without data."""
    plane = scan.read(index)
    if not plane.samples.any():
        return None
    samples = torch.from_numpy(np.ascontiguousarray(plane.samples)).to(device)
    if plane.maps is not None and not plane.maps.any():
        raise InputError(f"the maps of slice {index} are zero, but its k-space is not")
    maps = None if plane.maps is None else torch.tensor(plane.maps, device=device)
    if plane.trajectory is not None:
        return Loaded(index, samples, plane.trajectory, maps=maps)

    weights = sampling(plane.samples).astype(np.float32) if plane.averages is None else plane.averages
    # Cropping along the readout loses nothing if every line is complete.
    rows = len(weights) if (weights != weights[0]).any() else scan.image_size[0]
    samples, weights = _crop_readout(samples, rows), weights[:rows]
    if weights.max() > 1:
        samples = samples * torch.from_numpy(weights).to(device).sqrt()
    if maps is not None:
        return Loaded(index, samples, weights, maps=maps[:, centre(maps.shape[1], rows)])
    if scan.coils == 1:
        return Loaded(index, samples, weights)
    candidate, block = _calibration(plane, index, rows, device)
    return Loaded(
        index,
        samples,
        weights,
        block,
        weights.max() == 1 and (candidate is plane.samples or np.array_equal(candidate, plane.samples)),
    )


def _calibration(plane: Plane, index: int, rows: int, device: torch.device) -> tuple[np.ndarray, Tensor]:
    """The first candidate with a fully sampled centre, and that centre for a field of view of `rows`."""
    refusals = []
    for candidate in plane.calibrations() if plane.calibrations else [plane.samples]:
        length = candidate.shape[1]
        nearest = (np.arange(rows) - rows // 2) * length // rows + length // 2
        try:
            block_rows, block_columns = calibration_block(sampling(candidate)[nearest.clip(0)])
        except InputError as refusal:
            refusals.append(refusal)
        else:
            lines = torch.tensor(finite(candidate[..., block_columns], index), device=device)
            return candidate, _crop_readout(lines, rows)[:, block_rows]
    raise refusals[-1]


def _crop_readout(kspace: Tensor, rows: int) -> Tensor:
    length = kspace.shape[-2]
    return kspace if rows == length else fft(ifft(kspace, [-2])[..., centre(length, rows), :], [-2])
