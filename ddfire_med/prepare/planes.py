"""One plane of k-space on the device, without its readout oversampling and with its calibration block."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.io.kspace import KSpace, Plane, sampling
from ddfire_med.prepare.calibration import calibration_block
from ddfire_operators.batch import centre
from ddfire_operators.mri.fourier import fft, ifft


@dataclass(frozen=True, eq=False)
class Loaded:
    index: int
    samples: Tensor
    weights: np.ndarray | None = None
    """For Cartesian data, the number of measurements in each sample. `samples` is scaled by its root."""
    trajectory: np.ndarray | None = None
    calibration: Tensor | None = None
    maps: Tensor | None = None

    def kind(self) -> Hashable:
        """Planes of one kind can be solved together."""
        arrays = (array.tobytes() for array in (self.weights, self.trajectory) if array is not None)
        return self.samples.shape, None if self.calibration is None else self.calibration.shape, *arrays


def load(scan: KSpace, index: int, device: torch.device) -> Loaded | None:
    """None for a plane without data."""
    plane = scan.read(index)
    if not plane.samples.any():
        return None
    samples = torch.from_numpy(np.ascontiguousarray(plane.samples)).to(device)
    maps = None if plane.maps is None else torch.tensor(plane.maps, device=device)
    if plane.trajectory is not None:
        return Loaded(index, samples, trajectory=plane.trajectory, maps=maps)

    weights = sampling(plane.samples).astype(np.float32) if plane.averages is None else plane.averages
    # Cropping along the readout loses nothing if every line is complete.
    rows = len(weights) if (weights != weights[0]).any() else scan.image_size[0]
    samples, weights = _crop_readout(samples, rows), weights[:rows]
    if weights.max() > 1:
        samples = samples * torch.from_numpy(weights).to(device).sqrt()
    if maps is not None:
        return Loaded(index, samples, weights, maps=maps[:, centre(maps.shape[1], rows)])
    return Loaded(index, samples, weights, calibration=_calibration(plane, rows, device) if scan.coils > 1 else None)


def _calibration(plane: Plane, rows: int, device: torch.device) -> Tensor:
    """The centre of the first candidate that has one, for a field of view of `rows`."""
    refusals = []
    for candidate in plane.calibrations() if plane.calibrations else [plane.samples]:
        length = candidate.shape[1]
        nearest = (np.arange(rows) - rows // 2) * length // rows + length // 2
        try:
            block_rows, block_columns = calibration_block(sampling(candidate)[nearest.clip(0)])
        except InputError as refusal:
            refusals.append(refusal)
        else:
            return _crop_readout(torch.tensor(candidate[..., block_columns], device=device), rows)[:, block_rows]
    raise refusals[-1]


def _crop_readout(kspace: Tensor, rows: int) -> Tensor:
    length = kspace.shape[-2]
    return kspace if rows == length else fft(ifft(kspace, [-2])[..., centre(length, rows), :], [-2])
