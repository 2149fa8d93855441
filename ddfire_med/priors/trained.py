"""Presents a trained network as a prior: complex channels, padding, tiling and the range of sigma."""

from itertools import product
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import BaseModel, Field, Json, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from ddfire_med.errors import InputError
from ddfire_operators.batch import per_sample

TILE = 768  # pixels kept from each tile of a large image
MARGIN = 128  # context around them, which matches the whole image within about 1e-4
SMOOTH_PHASE = 0.04  # its bandwidth in cycles per pixel
OFF_PHASE = 0.02  # the deviation of an image across it


class Architecture(BaseModel, frozen=True):
    name: Literal["unet"]
    widths: tuple[PositiveInt, ...] = Field(min_length=1, max_length=7)
    depths: tuple[Annotated[int, Field(ge=1, le=64)], ...]

    @model_validator(mode="after")
    def _one_depth_each(self) -> Self:
        if len(self.depths) != len(self.widths):
            raise ValueError("each width needs one depth")
        return self


class Description(BaseModel, frozen=True):
    """What a prior's file says of itself: its safetensors metadata, as `docs/priors.md` defines it."""

    format_version: Literal["1"]
    modality: str
    network: Json[Architecture] | None = None
    """None for an imported network."""
    channels: Json[tuple[str, ...]]
    value_scale: str
    sigma_range: Json[tuple[PositiveFloat, PositiveFloat]]

    @property
    def is_complex(self) -> bool:
        return self.channels == ("real", "imaginary")


class TrainedPrior(nn.Module):
    """A `Prior` for images of any size. Sigma is held inside the range that the network was trained on."""

    def __init__(self, network: Any, description: Description, name: str, sha256: str) -> None:
        """`network` takes real images whose sides are multiples of its `stride`, as `UNet` does."""
        super().__init__()
        self.network, self.description, self.name, self.sha256 = network, description, name, sha256

    def forward(self, noisy: Tensor, sigma: Tensor | float) -> tuple[Tensor, Tensor]:
        sigma = per_sample(torch.as_tensor(sigma, dtype=torch.float32, device=noisy.device), noisy)
        if noisy.is_complex() and self.description.channels == ("grey",):
            return self._through_phase(noisy, sigma)
        if noisy.shape[1] == 1 and len(self.description.channels) == 3 and not noisy.is_complex():
            return self._through_colour(noisy, sigma)
        self._check(noisy)
        if not noisy.is_complex():
            return self._real(noisy, sigma)
        # Each complex channel is an image of its own.
        parts = torch.view_as_real(noisy.resolve_conj().flatten(0, 1)).movedim(-1, 1)
        estimate, variance = self._real(parts, sigma.expand(*noisy.shape[:2], 1, 1).reshape(-1, 1, 1, 1))
        return torch.complex(*estimate.unbind(1)).view(noisy.shape), variance.reshape(noisy.shape)

    def _through_phase(self, noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        """A prior on magnitudes denoises what lies along the image's smooth phase. The rest is shrunk."""
        frequency = [torch.fft.fftfreq(n, device=noisy.device) for n in noisy.shape[-2:]]
        smooth = torch.exp(-(frequency[0][:, None] ** 2 + frequency[1] ** 2) / (2 * SMOOTH_PHASE**2))
        phase = torch.fft.ifft2(torch.fft.fft2(noisy) * smooth).sgn()
        aligned = noisy * phase.conj()
        estimate, variance = self._real(
            aligned.real.flatten(0, 1)[:, None], sigma.expand(*noisy.shape[:2], 1, 1).reshape(-1, 1, 1, 1)
        )
        kept = OFF_PHASE**2 / (OFF_PHASE**2 + sigma**2)
        estimate = phase * torch.complex(estimate.reshape(noisy.shape), kept * aligned.imag)
        return estimate, (variance.reshape(noisy.shape) + kept * sigma**2) / 2

    def _through_colour(self, noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        """A grey image is the mean of three channels, whose noise is white if their differences get some."""
        generator = torch.Generator(noisy.device).manual_seed(0)
        white = torch.randn(1, 3, *noisy.shape[2:], generator=generator, device=noisy.device)
        sigma = 3**0.5 * sigma
        estimate, variance = self._real(noisy + sigma * (white - white.mean(1, keepdim=True)), sigma)
        return estimate.mean(1, keepdim=True), variance

    def _real(self, x: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        lowest, highest = self.description.sigma_range
        x = x * (highest / sigma).clamp(max=1)  # stronger noise than it knows has already drowned the image
        sigma = sigma.clamp(lowest, highest).expand(len(x), 1, 1, 1)
        # A CPU is fastest while the activations fit in its cache, and a GPU when it has plenty to do.
        pixels = 2**23 if x.is_cuda else 2**15 * torch.get_num_threads()
        step = max(1, pixels // x[0, 0].numel())
        both = torch.cat(list(map(self._tiled, x.float().contiguous().split(step), sigma.split(step))))
        return both[:, :-1], both[:, -1:]

    def _check(self, noisy: Tensor) -> None:
        is_complex = self.description.is_complex
        channels = "any" if is_complex else len(self.description.channels)
        if noisy.ndim != 4 or channels not in ("any", noisy.shape[1]) or noisy.is_complex() != is_complex:
            raise InputError(
                f"the prior {self.name!r} takes {'complex' if is_complex else 'real'} images of shape "
                f"(batch, {channels}, rows, columns), not {noisy.dtype} of shape {tuple(noisy.shape)}"
            )

    def _tiled(self, x: Tensor, sigma: Tensor) -> Tensor:
        """The estimate with its variance as a last channel."""
        if max(x.shape[-2:]) <= TILE + 2 * MARGIN:
            return self._padded(x, sigma)
        result = x.new_empty(len(x), x.shape[1] + 1, *x.shape[-2:])
        for row, column in product(*(range(0, n, TILE) for n in x.shape[-2:])):
            top, left = max(row - MARGIN, 0), max(column - MARGIN, 0)
            tile = self._padded(x[..., top : row + TILE + MARGIN, left : column + TILE + MARGIN], sigma)
            kept = tile[..., row - top :, column - left :][..., :TILE, :TILE]
            result[..., row : row + TILE, column : column + TILE] = kept
        return result

    def _padded(self, x: Tensor, sigma: Tensor) -> Tensor:
        rows, columns = x.shape[-2:]
        below, right = -rows % self.network.stride, -columns % self.network.stride
        x = F.pad(x, (0, right, 0, below), "reflect" if below < rows and right < columns else "replicate")
        return torch.cat(self.network(x, sigma), dim=1)[..., :rows, :columns]
