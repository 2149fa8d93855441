"""K-space to SENSE problems with white noise, and back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor

from ddfire_med.io.kspace import KSpace
from ddfire_med.io.volume import Volume
from ddfire_med.prepare.batch import Batch, slices_that_fit
from ddfire_med.prepare.calibration import gridded_block
from ddfire_med.prepare.coil_maps import coil_maps
from ddfire_med.prepare.espirit import root_sum_of_squares
from ddfire_med.prepare.noise import noise_covariance, whitening
from ddfire_med.prepare.planes import Loaded, load
from ddfire_med.problem import Problem
from ddfire_operators import LinearOperator, MaskedFourier, NonCartesianSense, NonuniformFourier, Sense
from ddfire_operators.batch import centre, per_sample

VIRTUAL_COILS = 16
SMALLEST_NOISE = 0.001  # on the prior's scale: coil maps are never exact, even for noise-free data


def blank_volume(scan: KSpace) -> Volume:
    shape = (len(scan.volumes), *scan.shape) if len(scan.volumes) > 1 else scan.shape
    return Volume(np.zeros(shape, np.float32), "magnitude", scan.voxel_mm, scan.affine)


def batches(scan: KSpace, device: torch.device, size: int | None) -> Iterator[Batch]:
    """Runs of up to `size` planes with the same sampling. Planes without data are left out."""
    size = size or slices_that_fit(120 * scan.coils * math.prod(scan.grid), device, cpu_bytes=2**25)
    planes = filter(None, (load(scan, index, device) for index in range(len(scan))))
    for _, run in groupby(planes, key=Loaded.kind):
        if not (chunk := list(islice(run, size))):
            continue
        fourier = _fourier(chunk[0], scan)
        while chunk:
            yield from _prepare(chunk, fourier, scan)
            chunk = list(islice(run, size))


@dataclass(frozen=True, eq=False)
class _Basis:
    """Virtual coils with white noise, in which the largest sample is near 1."""

    peak: Tensor
    from_coils: Tensor
    to_coils: Tensor
    noise_sigma: Tensor

    def __call__(self, coils: Tensor) -> Tensor:
        return _mix(self.from_coils, coils / self.peak)


def _prepare(planes: list[Loaded], fourier: LinearOperator, scan: KSpace) -> Iterator[Batch]:
    kspace = torch.stack([plane.samples for plane in planes])
    basis = _virtual_coils(kspace, planes[0], scan.noise_covariance)
    kspace = basis(kspace)
    scale = root_sum_of_squares(fourier.direct_inverse(kspace)).flatten(1).quantile(0.99, dim=1).clamp(min=1e-12)
    noise_sigma = (basis.noise_sigma / scale).clamp(min=SMALLEST_NOISE)
    rows, columns = map(centre, fourier.image_shape[1:], scan.image_size)

    def batch(chosen: Tensor, maps: Tensor | None) -> Batch:
        operator = fourier if maps is None else _sense(maps, fourier, planes[0])
        unit = basis.peak[chosen] * per_sample(scale[chosen], kspace)

        def to_image(x: Tensor) -> Tensor:
            """The root sum of squares that the real coils would give."""
            coils = x if maps is None else _mix(basis.to_coils[chosen], (maps * x[:, :, None]).sum(1))
            return (root_sum_of_squares(coils) * unit)[:, 0, rows, columns]

        problem = Problem(operator, kspace[chosen] / per_sample(scale[chosen], kspace), noise_sigma[chosen])
        indices = [planes[index].index for index in chosen.tolist()]
        return Batch(indices, problem, to_image, (basis.noise_sigma * basis.peak.flatten())[chosen])

    everything = torch.arange(len(planes), device=kspace.device)
    if planes[0].maps is not None:
        maps = _mix(basis.from_coils, _unit_peak(torch.stack([plane.maps for plane in planes])))  # type: ignore[misc]
        yield batch(everything, (maps / root_sum_of_squares(maps).clamp(min=1e-12))[:, None])
    elif scan.coils == 1:
        yield batch(everything, None)
    else:
        if planes[0].trajectory is None:
            calibration = basis(torch.stack([plane.calibration for plane in planes]))  # type: ignore[misc]
        else:
            calibration = gridded_block(kspace, torch.from_numpy(planes[0].trajectory).to(kspace.device), scan.grid)
        for chosen, maps in coil_maps(calibration, basis.noise_sigma, fourier.image_shape[1:]):
            yield batch(chosen, maps)


def _fourier(plane: Loaded, scan: KSpace) -> LinearOperator:
    if plane.trajectory is None:
        return MaskedFourier(torch.tensor(plane.weights, device=plane.samples.device))
    return NonuniformFourier(torch.from_numpy(plane.trajectory).to(plane.samples.device), scan.grid)


def _sense(maps: Tensor, fourier: LinearOperator, plane: Loaded) -> LinearOperator:
    return NonCartesianSense(maps, fourier) if isinstance(fourier, NonuniformFourier) else Sense(maps, torch.tensor(plane.weights))


def _virtual_coils(kspace: Tensor, plane: Loaded, measured_noise: np.ndarray | None) -> _Basis:
    """Whiten, then keep the strongest `VIRTUAL_COILS` principal components."""
    # Raw units differ by many powers of ten, and their squares would leave the range of float32.
    peak = _peak(kspace)
    kspace = kspace / peak
    if measured_noise is None:
        covariance = noise_covariance(kspace, *(torch.from_numpy(x).to(kspace.device) for x in _layout(plane)))
    else:
        covariance = (torch.from_numpy(measured_noise).to(kspace.device) / peak[:, 0].double() ** 2).to(kspace.dtype)
    from_coils, to_coils, noise_sigma = whitening(covariance)
    if kspace.shape[1] > VIRTUAL_COILS:
        samples = _mix(from_coils, kspace).flatten(2)
        strongest = torch.linalg.eigh(samples @ samples.mH).eigenvectors[..., -VIRTUAL_COILS:]
        from_coils, to_coils = strongest.mH @ from_coils, to_coils @ strongest
    return _Basis(peak, from_coils, to_coils, noise_sigma)


def _layout(plane: Loaded) -> tuple[np.ndarray, np.ndarray]:
    """Which samples were measured, and how far each is from the centre of k-space."""
    if plane.weights is None:
        radius = np.linalg.norm(plane.trajectory, axis=-1)  # type: ignore[arg-type]
        return np.ones(radius.shape, bool), radius
    rows, columns = (np.fft.fftshift(np.fft.fftfreq(n)) for n in plane.weights.shape)
    return plane.weights > 0, np.hypot(rows[:, None], columns)


def _peak(values: Tensor) -> Tensor:
    return per_sample(torch.view_as_real(values).abs().flatten(1).amax(1), values)


def _unit_peak(values: Tensor) -> Tensor:
    return values / _peak(values)


def _mix(matrix: Tensor, coils: Tensor) -> Tensor:
    return (matrix @ coils.flatten(2)).unflatten(2, coils.shape[2:])
