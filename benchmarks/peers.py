"""Us beside DeepInverse, SigPy, ASTRA's CPU projector and BART, each with its own default inner solver."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from benchmarks.common import anatomy, head, network_seconds, process, row, seconds
from ddfire_med import Problem, load_prior
from ddfire_med.evaluation import sampling, simulate
from ddfire_med.io.mri.raw_writers import write_bart
from ddfire_med.prepare.mri.coil_maps import coil_maps
from ddfire_med.settings import choose_device
from ddfire_med.solvers import make_solver
from ddfire_operators import FanBeam, NonCartesianSense, ParallelBeam, Projector, Sense
from ddfire_operators.batch import centre

SIDE, COILS, NOISE = 320, 16, 0.01


def compare(work: str, ours: float, peer: str, theirs: float) -> None:
    row(work, f"{1000 * ours:.3g}" if ours < 1 else f"{1000 * ours:.0f}", peer, f"{theirs / ours:.1f}")


class Slices:
    """16 x 320 x 320 with a quarter of the lines, and coil maps that everyone shares."""

    def __init__(self, device: torch.device) -> None:
        self.truth = anatomy("mri", SIDE, 32 if device.type == "cuda" else 1)
        self.truth /= np.percentile(self.truth, 99)
        self.mask = torch.from_numpy(sampling.equispaced_lines(SIDE, 4, 26)).to(device)
        self.y = torch.from_numpy(simulate.multicoil_kspace(self.truth, COILS, NOISE)).to(device) * self.mask
        self.maps, self.device = self.find_maps(), device

    def find_maps(self) -> Tensor:
        block = self.y[..., centre(SIDE, 24), centre(SIDE, 24)]
        return torch.cat(
            [
                maps[:, 0]
                for _, maps in coil_maps(block, block.real.new_full([len(block)], NOISE), (SIDE, SIDE))
            ]
        )

    def psnr(self, x: Tensor) -> float:
        return float(
            -10 * np.log10(np.mean((x[:, 0].abs().cpu().numpy() - self.truth) ** 2) / self.truth.max() ** 2)
        )

    def ours(self, nfe: int = 25) -> Callable[[], Tensor]:
        solver, prior = make_solver("fire", task="mri", nfe=nfe), load_prior("mri-fire", self.device)
        return lambda: solver(Problem(Sense(self.maps, self.mask), self.y, NOISE), prior)

    def deepinverse(self) -> Callable[[], Tensor]:
        """Its images lie from 0 to 1, and stand for `2 u - 1` on our scale."""
        import deepinv

        from benchmarks.deepinverse import Denoiser

        mask = self.mask.expand(SIDE, SIDE).float()
        physics = deepinv.physics.MultiCoilMRI(mask, self.maps, (SIDE, SIDE), device=self.device)
        y = torch.stack([self.y.real, self.y.imag], dim=1) / 2
        y = y + physics.A(torch.full((len(y), 2, SIDE, SIDE), 0.5, device=self.device))
        plain = Denoiser(load_prior("mri", self.device, dtype=torch.float32 if y.is_cpu else None))
        solver = deepinv.sampling.DiffPIR(
            plain, deepinv.optim.L2(), NOISE / 2, 25, zeta=1.0, lambda_=15, device=self.device
        )
        return lambda: torch.complex(*(2 * solver(y, physics) - 1).split(1, dim=1))


def mri(device: torch.device) -> None:
    scan, results = Slices(device), []
    ours, solve = seconds(scan.ours()) / len(scan.y), scan.deepinverse()
    theirs = seconds(lambda: results.append(solve()), 1, device.type == "cuda") / len(scan.y)
    work = f"MRI, {COILS} x {SIDE} x {SIDE}, 25 calls"
    compare(
        f"{work}, {scan.psnr(scan.ours()()):.2f} dB",
        ours,
        f"DeepInverse's DiffPIR, {scan.psnr(results[0]):.2f} dB",
        theirs,
    )
    compare(work, ours, "the network alone", 25 * network_seconds("mri", (SIDE, SIDE), device))
    nfe = next((n for n in range(3, 25) if scan.psnr(scan.ours(n)()) >= scan.psnr(results[0])), 25)
    compare(
        f"reaching its PSNR, in {nfe} calls",
        seconds(scan.ours(nfe)) / len(scan.y),
        "DeepInverse's DiffPIR",
        theirs,
    )


def maps_and_wavelets(device: torch.device, folder: Path) -> None:
    import sigpy.mri

    scan = Slices(device)
    ours, kspace = seconds(scan.find_maps) / len(scan.y), scan.y[0].cpu().numpy()
    espirit = sigpy.mri.app.EspiritCalib
    compare("its coil maps", ours, "SigPy", seconds(lambda: espirit(kspace, show_pbar=False).run(), 1, 0))
    if shutil.which("bart"):
        write_bart(folder / "k.cfl", [kspace.transpose(1, 2, 0)[:, :, None]])
        bart = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        compare(
            "its coil maps",
            ours,
            "`bart ecalib`",
            seconds(lambda: bart(["bart", "ecalib", "-m1", "k", "maps"]), 1),
        )
        pics = seconds(lambda: bart(["bart", "pics", "-l1", "-r0.005", "-i100", "k", "maps", "x"]), 1, 0)
        compare(
            "its 25 calls",
            seconds(scan.ours(), 1) / len(scan.y),
            "`bart pics`, 100 iterations with wavelets",
            pics,
        )


def radial(device: torch.device) -> None:
    import sigpy.mri

    maps, trajectory = sigpy.mri.birdcage_maps((8, 256, 256)).astype("c8"), sampling.radial(256, 4)
    A = NonCartesianSense(torch.from_numpy(maps).to(device), torch.from_numpy(trajectory))
    x, theirs = (
        torch.randn(1, 1, 256, 256, dtype=torch.complex64),
        sigpy.mri.linop.Sense(maps, 256 * trajectory).N,
    )
    ours = seconds(partial(A.normal, x.to(device)), 9)
    compare(
        "radial `A'A`, 8 x 256 x 256, 101 spokes", ours, "SigPy", seconds(lambda: theirs(x[0, 0].numpy()))
    )


def ct(device: torch.device) -> None:
    import astra
    import deepinv

    for fan, views in product((False, True), (60, 720)):
        angles = np.arange(views) * (360 if fan else 180) / views
        keys = {"angles_deg": angles, "detectors": 725, "image_size": (512, 512), "pixel_mm": 1}
        distances = {"source_to_axis_mm": 1000, "source_to_detector_mm": 2000}
        beam = (
            FanBeam(**keys, **distances, detector_spacing_mm=2)
            if fan
            else ParallelBeam(**keys, detector_spacing_mm=1)
        )
        A, x = (
            Projector(beam).to(device),
            torch.rand(32 if device.type == "cuda" else 8, 1, 512, 512, device=device),
        )
        ours, work = (
            seconds(partial(A.normal, x)) / len(x),
            f"CT `A'A`, 512 x 512, {views} {'fan' if fan else 'parallel'} views",
        )
        detector = {"n_detector_pixels": 725} if fan else None
        # All 720 views at once would take it over 10 GB.
        physics = deepinv.physics.Tomography(
            angles.astype("f4"),
            512,
            parallel_computation=views < 100,
            normalize=False,
            fan_beam=fan,
            fan_parameters=detector,
            device=device,
        )
        compare(work, ours, "DeepInverse", seconds(partial(physics.A_adjoint_A, x[:1]), 1, views < 100))
        rays = astra.create_proj_geom(
            *(
                ("fanflat", 2, 725, np.deg2rad(angles), 1000, 1000)
                if fan
                else ("parallel", 1, 725, np.deg2rad(angles))
            )
        )
        pair = astra.OpTomo(
            astra.create_projector("line_fanflat" if fan else "linear", rays, astra.create_vol_geom(512, 512))
        )
        compare(
            work,
            ours,
            "ASTRA's CPU pair",
            seconds(lambda pair=pair, x=x: pair.BP(pair.FP(x[0, 0].cpu().numpy())), 1, 0),
        )


def main(device: torch.device) -> None:
    head("Work", "Our ms a slice", "Peer", "Peer / ours")
    with TemporaryDirectory() as folder:
        mri(device)
        maps_and_wavelets(device, Path(folder))
    radial(device)
    ct(device)
    ours, theirs = (process("-m", __name__, who, device)[1] for who in ("ours", "deepinverse"))
    print(
        f"\nPeak memory of a process that solves the MRI: ours {ours:.2f} GB, DeepInverse's {theirs:.2f} GB"
    )


if __name__ == "__main__":
    getattr(Slices(choose_device(sys.argv[2])), sys.argv[1])()()
