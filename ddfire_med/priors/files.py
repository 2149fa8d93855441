"""Loads a prior from a safetensors file that describes itself."""

import hashlib
from os import PathLike
from pathlib import Path

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from ddfire_med.errors import InputError, explain
from ddfire_med.priors.network import UNet
from ddfire_med.priors.trained import Description, TrainedPrior

BUNDLED = {path.stem: path for path in sorted((Path(__file__).parent / "weights").glob("*.safetensors"))}


def load_prior(source: str | PathLike[str], device: str | torch.device = "cpu") -> TrainedPrior:
    """Load a bundled prior by name (`mri`, `ct`, `rgb`), or a file.

    The network runs in float16 on CUDA and in float32 elsewhere.
    """
    path = BUNDLED[source] if isinstance(source, str) and source in BUNDLED else Path(source)
    if not path.is_file():
        raise InputError(f"{source}: not a file, nor one of the bundled priors ({', '.join(BUNDLED)})")
    try:
        with safe_open(path, "pt") as file:
            description = Description.model_validate(file.metadata() or {})
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        with torch.device("meta"):  # allocates nothing, whatever the metadata claims
            network = UNet(len(description.channels), description.network.widths, description.network.depths)
        network.load_state_dict(weights, assign=True)
    except ValidationError as error:
        raise InputError(f"{source}: its metadata does not describe a prior: {explain(error)}") from error
    except (SafetensorError, OSError) as error:
        raise InputError(f"{source}: not a readable safetensors file: {error}") from error
    except RuntimeError as error:
        raise InputError(f"{source}: its tensors do not fit the network that its metadata names") from error

    dtype = torch.float16 if torch.device(device).type == "cuda" else torch.float32
    network.to(device, dtype, memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]
    with path.open("rb") as stream:
        return TrainedPrior(
            network, description, path.stem, hashlib.file_digest(stream, "sha256").hexdigest()
        )
