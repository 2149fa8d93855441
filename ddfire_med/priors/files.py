"""Our own priors: safetensors files that describe themselves."""

from collections.abc import Mapping
from pathlib import Path

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from ddfire_med.digest import digest
from ddfire_med.errors import InputError, explain
from ddfire_med.priors.network import UNet
from ddfire_med.priors.precision import fastest_dtype
from ddfire_med.priors.trained import Description, TrainedPrior

BUNDLED = {path.stem: path for path in sorted((Path(__file__).parent / "weights").glob("*.safetensors"))}


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def read_prior(path: Path, device: torch.device, dtype: torch.dtype | None = None) -> TrainedPrior | None:
    """None if it holds another program's network."""
    try:
        with safe_open(path, "pt") as file:
            if "stem.weight" not in (names := file.keys()) and "format_version" not in (
                file.metadata() or {}
            ):
                return None
            description = Description.model_validate(file.metadata() or {})
            weights = {name: file.get_tensor(name) for name in names}
        if (architecture := description.network) is None:
            raise InputError("its metadata does not describe a prior: it names no network")
        with torch.device("meta"):  # allocates nothing, whatever the metadata claims
            network = UNet(len(description.channels), architecture.widths, architecture.depths)
        network.load_state_dict(weights, assign=True)
    except ValidationError as error:
        raise InputError(f"its metadata does not describe a prior: {explain(error)}") from error
    except (SafetensorError, OSError) as error:
        raise InputError(f"not a readable safetensors file: {error}") from error
    except RuntimeError as error:
        raise InputError("its tensors do not fit the network that its metadata names") from error

    dtype = dtype or fastest_dtype(device)
    network.to(device, dtype, memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]
    return TrainedPrior(network, description, path.stem, digest([path]))


def write_prior(
    network: torch.nn.Module, description: Description, notes: Mapping[str, str], path: Path
) -> None:
    weights = {name: tensor.half().contiguous().cpu() for name, tensor in network.state_dict().items()}
    path.write_bytes(save(weights, description.model_dump(round_trip=True) | dict(notes)))
