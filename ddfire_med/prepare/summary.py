"""What a scan holds and what preparation would do with it, found by preparing its middle slice."""

import nibabel
import torch

from ddfire_med.io.ct.sinogram import Sinogram
from ddfire_med.io.limits import finite
from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.readers import Scan
from ddfire_med.prepare import ct
from ddfire_med.prepare.mri.planes import load
from ddfire_med.prepare.mri.problems import VIRTUAL_COILS, prepare_planes


def summarise(scan: Scan) -> dict[str, str]:
    facts = _mri(scan) if isinstance(scan, KSpace) else _ct(scan)
    return {
        "format": scan.format,
        **facts,
        "default": f"fire with the {scan.modality}-fire prior; 2D images to solve: {len(scan)}",
    }


def _mri(scan: KSpace) -> dict[str, str]:
    labels = ", ".join(scan.volumes[0])
    facts = {
        "result": f"{_by(scan.shape)} (slices, readout, phase), magnitude"
        + (f"; {len(scan.volumes)} volumes, by {labels}" if labels else ""),
        "voxels": f"{_by(scan.voxel_mm)} mm" if scan.voxel_mm else "size unknown",
        "orientation": "unknown" if scan.affine is None else "".join(nibabel.aff2axcodes(scan.affine)),
        "encoded": f"{_by(scan.grid)}"
        + (" in each plane; 3D, split along the readout" if scan.across else ""),
        "coils": f"{scan.coils}" + (f", compressed to {VIRTUAL_COILS}" if scan.coils > VIRTUAL_COILS else ""),
    }
    middle = scan.shape[scan.across] // 2
    finite(scan.read(middle).samples, middle)
    if (plane := load(scan, middle, torch.device("cpu"))) is None:
        return facts | {"sampling": "the middle slice is empty"}
    (batch,) = prepare_planes([plane], scan)
    if not plane.cartesian:
        sampling = f"non-Cartesian, {plane.samples.shape[2]} readouts of {plane.samples.shape[1]} samples"
    else:
        sampling = (
            f"Cartesian, {(plane.sampling > 0).mean():.0%} of k-space, {plane.sampling.any(0).sum()} lines"
        )
        sampling += f", up to {plane.sampling.max():g} averages" if plane.sampling.max() > 1 else ""
    maps = "given" if plane.maps is not None else "none, for one coil" if scan.coils == 1 else "ESPIRiT"
    maps += f" from a centre of {_by(plane.calibration.shape[1:])}" if plane.calibration is not None else ""
    maps += "; two sets, since anatomy folds over" if batch.problem.operator.image_shape[0] > 1 else ""
    source = "estimated from the data" if scan.noise_covariance is None else "from noise readouts"
    return facts | {
        "sampling": sampling,
        "coil maps": maps,
        "noise": f"sigma {batch.noise_sigma[0]:.3g}, {source}",
    }


def _ct(scan: Sinogram) -> dict[str, str]:
    plan = ct.plan(scan, rows=[scan.values.shape[0] // 2])
    geometry, found, counts = scan.geometry, plan.findings, scan.counts
    pixel = "size unknown" if "lengths" in scan.unknown else f"{geometry.pixel_mm:g} mm"
    values = "line integrals"
    if counts:
        beam = f"{counts.incident:g} incident" if counts.incident else "no flats, so taken relative to air"
        beam = f"{counts.flats.shape[1]} flats" if counts.flats else beam
        values = f"counts, {beam}; {found['units_per_photon']:.3g} for each photon"
    return {
        "result": f"{_by(plan.volume.image.shape)} (slices, rows, columns), {plan.volume.unit}",
        "pixels": f"{pixel}, solved on a grid of {_by(found['grid'])}",
        "slices": "neighbours, solved together" if plan.neighbours else "independent",
        "sampling": f"{type(geometry).__name__.removesuffix('Beam').lower()} beam, "
        f"{len(geometry.angles_deg)} views over {found['arc_deg']:g} degrees, {geometry.detectors} detectors",
        "axis": f"at detector {found['centre']:g}, {'estimated' if 'centre' in scan.unknown else 'as given'}",
        "values": values,
    }


def _by(sizes: tuple[float, ...]) -> str:
    return " x ".join(f"{size:.4g}" for size in sizes)
