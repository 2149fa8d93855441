"""The JSON record that says how an image was made. `docs/usage.md` defines its keys."""

from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import torch

from ddfire_med.io.hints import Hints
from ddfire_med.io.images.restoration import Restoration
from ddfire_med.prepare import AnyScan
from ddfire_med.priors import TrainedPrior
from ddfire_med.solving import Solving
from ddfire_med.trust import doubt

FORMAT_VERSION = 1


def make_record(path: Path | None, scan: AnyScan, how: Hints | Restoration, run: Solving) -> dict[str, Any]:
    """Nothing in it comes from the text of a scan's header, so it holds no patient details."""
    volume, prior = run.plan.volume, run.prior
    figures = {"noise_sigma": run.noise_sigma, "data_residual": run.residual}
    figures |= {"line_residual": run.line_residual} if run.line_residual.any() else {}
    wander = run.plan.findings.get("wander_pixels", 0)
    return {
        "format_version": FORMAT_VERSION,
        "use": "research only, not for diagnosis",
        "input": path and path.name,
        "format": scan.format,
        "modality": scan.modality,
        "hints": how.described(),
        "found": run.plan.findings,
        "shape": list(volume.image.shape),
        "volumes": list(scan.volumes),
        "unit": volume.unit,
        "oriented": volume.affine is not None or volume.slice_affines is not None,
        "solver": {"name": type(run.solver).__name__, "settings": asdict(run.solver)},
        "prior": {"name": prior.name, "sha256": prior.sha256} if isinstance(prior, TrainedPrior) else None,
        "seed": run.seed,
        "samples": run.draws,
        **{name: [float(f"{value:.4g}") for value in values] for name, values in figures.items()},
        "doubt": None if prior is None else doubt(run.residual, run.line_residual, wander),
        "device": torch.cuda.get_device_name(run.device) if run.device.type == "cuda" else "cpu",
        "versions": dict(versions()),
    }


@cache
def versions() -> dict[str, str]:
    return {"python": python_version()} | {name: version(name) for name in ("ddfire-med", "torch", "numpy")}
