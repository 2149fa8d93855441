"""A variance-preserving diffusion model, whatever it predicts, as a denoiser of `x + sigma * noise`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ddfire_med.errors import InputError
from ddfire_med.priors.calibration import VarianceTable, interpolate
from ddfire_med.priors.files import is_safetensors
from ddfire_med.priors.trained import Description, TrainedPrior

_CHANNELS = {1: ["grey"], 2: ["real", "imaginary"], 3: ["red", "green", "blue"]}
_PREDICTIONS = ("epsilon", "v_prediction", "sample")


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """`network(x_t, t)` predicts noise, velocity or `x` from `x_t = sqrt(a_t) x + sqrt(1 - a_t) noise`."""

    network: nn.Module
    alphas_cumprod: Tensor
    prediction: str
    clip: tuple[float, float] | None
    channels: int
    stride: int
    side: int = 64
    """Of the images that it was trained on."""

    def as_prior(
        self, name: str, digest: str, device: torch.device, scale: float, offset: float
    ) -> TrainedPrior:
        """The network sees `scale * x + offset`."""
        if self.prediction not in _PREDICTIONS or self.channels not in _CHANNELS or not scale > 0:
            raise InputError(
                f"a prior must predict {' or '.join(_PREDICTIONS)}, in 1 to 3 channels, at a scale above 0"
            )
        denoiser = _Denoiser(self, scale, offset).to(device).eval()
        sigma_range = (denoiser.log_sigmas[[0, -1]].exp() / scale).tolist()
        side = -(-min(self.side, 128) // self.stride) * self.stride
        like = torch.empty(-(-4096 // side**2), self.channels, side, side, device=device)
        denoiser.table = VarianceTable(denoiser.estimate, like, sigma_range)
        keys = {"channels": json.dumps(_CHANNELS[self.channels]), "sigma_range": json.dumps(sigma_range)}
        keys |= {"format_version": "1", "modality": "any", "value_scale": f"{scale:g} x + {offset:g}"}
        return TrainedPrior(denoiser, Description.model_validate(keys), name, digest)


class _Denoiser(nn.Module):
    log_sigmas: Tensor
    steps: Tensor
    table: VarianceTable

    def __init__(self, model: Model, scale: float, offset: float) -> None:
        super().__init__()
        self.network, self.stride, self._model = model.network, model.stride, model
        self._scale, self._offset = scale, offset
        alphas = model.alphas_cumprod.double().cpu()
        steps = ((alphas > 1e-7) & (alphas < 1)).nonzero()[:, 0]  # some schedules end with no signal at all
        self.register_buffer("steps", steps.float())
        self.register_buffer("log_sigmas", ((1 / alphas[steps] - 1).log() / 2).float())

    def forward(self, noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        return self.estimate(noisy, sigma), self.table(sigma).expand(len(noisy), 1, *noisy.shape[2:])

    def estimate(self, noisy: Tensor, sigma: Tensor) -> Tensor:
        x, sigma = self._scale * noisy + self._offset, self._scale * sigma
        step = interpolate(sigma.log().flatten(), self.log_sigmas, self.steps).expand(len(x))
        shrink = (1 + sigma**2).rsqrt()
        output = self.network(shrink * x, step)
        output = getattr(output, "sample", output)[:, : x.shape[1]]  # the rest is a learned sampling variance
        if self._model.prediction == "epsilon":
            output = x - sigma * output
        elif self._model.prediction == "v_prediction":
            output = shrink * (shrink * x - sigma * output)
        return (
            (output.clamp(*self._model.clip) if self._model.clip else output) - self._offset
        ) / self._scale


def read_weights(path: Path) -> dict[str, Tensor]:
    """Never runs code from the file."""
    if is_safetensors(path):
        return load_file(path)
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except UnpicklingError as error:
        raise InputError("not a checkpoint of plain tensors; anything else could run code") from error


@contextmanager
def needing_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(f"{error.name or error} is missing: pip install 'ddfire-med[priors]'") from error
