"""K-space to SENSE problems with white noise, and back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor

from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.volume import Volume
from ddfire_med.prepare.batch import Batch, Plan, slices_that_fit
from ddfire_med.prepare.mri.calibration import gridded_block
from ddfire_med.prepare.mri.coil_maps import coil_maps
from ddfire_med.prepare.mri.espirit import root_sum_of_squares
from ddfire_med.prepare.mri.noise import noise_covariance, whitening, without_signal
from ddfire_med.prepare.mri.planes import Loaded, load
from ddfire_med.problem import Problem
from ddfire_operators import MaskedFourier, NonCartesianSense, NonuniformFourier, Sense
from ddfire_operators.batch import centre, per_sample
from ddfire_operators.mri.sense import CoilEncoding

VIRTUAL_COILS = 16
SMALLEST_NOISE = 0.001  # on the prior's scale: coil maps are never exact, even for noise-free data

Fourier = MaskedFourier | NonuniformFourier


def plan(scan: KSpace) -> Plan:
    shape = (len(scan.volumes), *scan.shape) if len(scan.volumes) > 1 else scan.shape
    volume = Volume(np.zeros(shape, np.float32), "magnitude", scan.voxel_mm, scan.affine, "mri")
    return Plan(volume, partial(_batches, scan), task="mri")


def _batches(scan: KSpace, device: torch.device, size: int | None) -> Iterator[Batch]:
    """Runs of up to `size` planes with the same sampling. Planes without data are left out."""
    size = size or slices_that_fit(120 * scan.coils * math.prod(scan.grid), device, cpu_bytes=2**25)
    planes = filter(None, (load(scan, index, device) for index in range(len(scan))))
    for _, run in groupby(planes, key=Loaded.kind):
        fourier = None
        while chunk := list(islice(run, size)):
            fourier = fourier or _fourier(chunk[0], scan)
            yield from prepare_planes(chunk, scan, fourier)


@dataclass(frozen=True, eq=False)
class _Basis:
    """Virtual coils with white noise, in which the largest sample is near 1."""

    peak: Tensor
    from_coils: Tensor
    to_coils: Tensor
    noise_sigma: Tensor

    def __call__(self, coils: Tensor) -> Tensor:
        return _mix(self.from_coils, coils / self.peak)


def prepare_planes(planes: list[Loaded], scan: KSpace, fourier: Fourier | None = None) -> Iterator[Batch]:
    """Planes of one kind make one batch, or two if only some of them fold over."""
    fourier = fourier or _fourier(planes[0], scan)
    kspace = torch.stack([plane.samples for plane in planes])
    blocks = [plane.calibration for plane in planes if plane.calibration is not None]
    basis = _virtual_coils(kspace, blocks, planes[0], scan.noise_covariance)
    kspace = basis(kspace)
    scale = (
        root_sum_of_squares(fourier.direct_inverse(kspace)).flatten(1).quantile(0.99, dim=1).clamp(min=1e-12)
    )
    noise_sigma = (basis.noise_sigma / scale).clamp(min=SMALLEST_NOISE)
    scale, (rows, columns) = per_sample(scale, kspace), map(centre, fourier.image_shape[1:], scan.image_size)

    def batch(chosen: Tensor, sense: CoilEncoding | None) -> Batch:
        def to_image(x: Tensor) -> Tensor:
            """The root sum of squares that the real coils would give, with the phase of the image itself."""
            coils = _mix(basis.to_coils[chosen], sense.coil_images(x)) if sense else x
            magnitude = root_sum_of_squares(coils) * (basis.peak * scale)[chosen]
            return torch.polar(magnitude, x[:, :1].angle())[:, 0, rows, columns]

        problem = Problem(sense or fourier, kspace[chosen] / scale[chosen], noise_sigma[chosen])
        indices = [planes[index].index for index in chosen.tolist()]
        return Batch(indices, problem, to_image, (basis.noise_sigma * basis.peak.flatten())[chosen])

    encoding = Sense if isinstance(fourier, MaskedFourier) else NonCartesianSense
    everything = torch.arange(len(planes), device=kspace.device)
    if given := [plane.maps for plane in planes if plane.maps is not None]:
        maps = _mix(basis.from_coils, torch.stack(given) / _peak(torch.stack(given)))
        yield batch(everything, encoding(maps / root_sum_of_squares(maps).clamp(min=1e-12), fourier))
    elif scan.coils == 1:
        yield batch(everything, None)
    else:
        calibration = (
            gridded_block(kspace, fourier)
            if isinstance(fourier, NonuniformFourier)
            else basis(torch.stack(blocks))
        )
        for chosen, maps in coil_maps(calibration, basis.noise_sigma, fourier.image_shape[1:]):
            yield batch(chosen, encoding(maps, fourier))


def _fourier(plane: Loaded, scan: KSpace) -> Fourier:
    sampling = torch.tensor(plane.sampling, device=plane.samples.device)
    return MaskedFourier(sampling) if plane.cartesian else NonuniformFourier(sampling, scan.grid)


def _virtual_coils(
    kspace: Tensor, blocks: list[Tensor], plane: Loaded, measured_noise: np.ndarray | None
) -> _Basis:
    """Whiten, then keep the strongest `VIRTUAL_COILS` principal components."""
    # Raw units differ by many powers of ten, and their squares would leave the range of float32.
    peak = _peak(kspace)
    kspace = kspace / peak
    if measured_noise is None:
        covariance = noise_covariance(
            kspace, *(torch.from_numpy(x).to(kspace.device) for x in plane.layout())
        )
        if plane.calibration_shares_noise:
            covariance = without_signal(covariance, torch.stack(blocks) / peak)
    else:
        covariance = (torch.from_numpy(measured_noise).to(kspace.device) / peak[:, 0].double() ** 2).to(
            kspace.dtype
        )
    from_coils, to_coils, noise_sigma = whitening(covariance)
    if kspace.shape[1] > VIRTUAL_COILS:
        samples = _mix(from_coils, kspace).flatten(2)
        strongest = torch.linalg.eigh(samples @ samples.mH).eigenvectors[..., -VIRTUAL_COILS:]
        from_coils, to_coils = strongest.mH @ from_coils, to_coils @ strongest
    return _Basis(peak, from_coils, to_coils, noise_sigma)


def _peak(values: Tensor) -> Tensor:
    return per_sample(torch.view_as_real(values).abs().flatten(1).amax(1), values)


def _mix(matrix: Tensor, coils: Tensor) -> Tensor:
    return (matrix @ coils.flatten(2)).unflatten(2, coils.shape[2:])
