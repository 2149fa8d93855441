"""Random crops, varied so that a few subjects stand for many."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ddfire_med.training.data import Subjects


class Crops:
    """A subject's weight is the root of its number of slices, so that no one long scan dominates."""

    def __init__(self, subjects: Subjects, modality: str, side: int, device: torch.device) -> None:
        self._slices = [each for slices in subjects.values() for each in slices]
        self._weights = torch.cat([torch.full([len(s)], len(s) ** -0.5) for s in subjects.values()])
        self._modality, self._side, self._device = modality, side, device

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """(count, channels, side, side) on the device. All chance comes from the generator, on the CPU."""
        self._generator = generator
        vary = {"mri": self._mri, "ct": self._ct, "rgb": self._rgb}[self._modality]
        picks = torch.multinomial(self._weights, count, replacement=True, generator=generator).tolist()
        return torch.cat([vary(self._mirrored(self._crop(self._slices[pick]))) for pick in picks])

    def _crop(self, image: Tensor) -> Tensor:
        """Mostly shrunk, and for anatomy also turned."""
        smallest = min(0.8, (self._side if self._modality == "rgb" else 170) / min(image.shape[1:]))
        zoom = smallest ** self._between(0.1, 1) if self._chance(0.8) else 1
        turn = self._between(-0.5, 0.5) if self._modality != "rgb" and self._chance(0.6) else 0
        cos, sin = math.cos(turn), math.sin(turn)
        wide = math.ceil(self._side * (cos + abs(sin)))
        span = round(wide / zoom)
        top, left = (int(self._between(0, 1) * (n - span)) for n in image.shape[1:])
        rows, columns = image.shape[1:]
        x = (
            F.pad(image, (-left, left + span - columns, -top, top + span - rows))[None]
            .to(self._device)
            .float()
        )
        x = F.interpolate(x, wide, mode="bicubic", antialias=True) if span != wide else x
        if not turn:
            return x
        theta = x.new_tensor([[[cos, -sin, 0], [sin, cos, 0]]]) * self._side / wide
        grid = F.affine_grid(theta, [1, 1, self._side, self._side], align_corners=False)
        return F.grid_sample(x, grid, "bicubic", align_corners=False)

    def _mirrored(self, x: Tensor) -> Tensor:
        """Photographs mostly stay upright."""
        often = 0.15 if self._modality == "rgb" else 0.5
        x = x.mT if self._chance(often) else x
        return x.flip([axis for axis, chance in ((-1, 0.5), (-2, often)) if self._chance(chance)])

    def _rgb(self, x: Tensor) -> Tensor:
        x = ((x.roll(1, 1) if self._chance(0.25) else x) / 2 + 0.5).clamp(min=0) ** self._between(0.75, 1.3)
        return (
            2 * (x * x.new_tensor([self._between(0.85, 1.1) for _ in "rgb"]).view(3, 1, 1)).clamp(max=1) - 1
        )

    def _ct(self, x: Tensor) -> Tensor:
        """Other bone densities, and faint lesions, which the prior must not learn to erase."""
        bone = (x - 1.1).clamp(min=0) * self._between(-0.3, 0.6)
        lesion = torch.sigmoid(20 * (self._field(20) - 1.7)) * 0.08 * self._field(3) * (x > 0.8)
        return (x.clamp(min=0) + bone + self._chance(0.4) * lesion) * self._between(0.95, 1.05)

    def _mri(self, parts: Tensor) -> Tensor:
        """Other contrasts, coil shading, and a smooth phase on top of any that was measured."""
        measured = parts.shape[1] == 2
        x, phase = (
            (parts.norm(dim=1, keepdim=True), parts[:, 1:].atan2(parts[:, :1])) if measured else (parts, 0)
        )
        wave = torch.sin(x * self._between(2, 9) + self._between(0, 6.3))
        x = x.clamp(min=0) ** self._between(0.75, 1.4) * (
            1 + self._chance(0.5) * self._between(0, 0.5) * wave
        )
        x = x * (self._between(0, 0.3) * self._field(3)).exp() * self._between(0.55, 1.35)
        if self._chance(0.88):
            tissue = self._chance(0.5) * torch.sin(x * self._between(1, 5) + self._between(0, 6.3))
            for power, size, cells in ((1, 1.5, 3), (2, 0.6, 9), (3, 0.3, 40), (2, tissue, 4)):
                phase = phase + self._between(0, 1) ** power * size * self._field(cells)
        phase = phase + torch.full_like(x, self._between(0, 6.3))
        grain = torch.randn(1, 2, *x.shape[2:], generator=self._generator).to(x.device)
        x = torch.cat([x * phase.cos(), x * phase.sin()], dim=1)
        return x + self._chance(0.4) * self._between(0, 1) ** 2 * 0.02 * grain

    def _field(self, cells: int) -> Tensor:
        """Smooth noise of about unit variance, with that many cells across 192 pixels."""
        coarse = torch.randn(1, 1, *[max(round(cells * self._side / 192), 2)] * 2, generator=self._generator)
        return F.interpolate(coarse.to(self._device), self._side, mode="bicubic", align_corners=True)

    def _between(self, low: float, high: float) -> float:
        return low + (high - low) * float(torch.rand((), generator=self._generator))

    def _chance(self, probability: float) -> bool:
        return self._between(0, 1) < probability
