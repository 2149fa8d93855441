"""The JSON record that says how an image was made. `docs/usage.md` defines its keys."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import torch

from ddfire_med.io.readers import Scan
from ddfire_med.io.volume import Volume
from ddfire_med.priors import Prior, TrainedPrior
from ddfire_med.solvers import Solver

FORMAT_VERSION = 1


def make_record(
    path: Path | None, scan: Scan, volume: Volume, solver: Solver, prior: Prior | None, device: torch.device
) -> dict[str, Any]:
    """Nothing in it comes from the text of a scan's header, so it holds no patient details."""
    packages = {name: version(name) for name in ("ddfire-med", "torch", "numpy")}
    return {
        "format_version": FORMAT_VERSION,
        "use": "research only, not for diagnosis",
        "input": path and path.name,
        "format": scan.format,
        "modality": scan.modality,
        "shape": list(volume.image.shape),
        "volumes": list(scan.volumes),
        "unit": volume.unit,
        "oriented": volume.affine is not None,
        "solver": {"name": type(solver).__name__, "settings": asdict(solver)},
        "prior": {"name": prior.name, "sha256": prior.sha256} if isinstance(prior, TrainedPrior) else None,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "versions": {"python": python_version(), **packages},
    }
