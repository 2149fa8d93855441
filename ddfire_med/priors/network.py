"""The network of the bundled priors: a small noise-conditioned U-Net with EDM scaling."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SIGMA_DATA = 0.5
DETAIL_FLOOR = 0.02
EMBEDDING = 64


class Block(nn.Module):
    """Two convolutions around a gain and a shift that depend on the noise level, added to the input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.film = nn.Linear(EMBEDDING, 2 * width)

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        gain, shift = self.film(level)[:, :, None, None].chunk(2, dim=1)
        hidden = F.silu(torch.addcmul(shift, self.conv1(x), 1 + gain), inplace=True)
        return self.conv2(hidden).add_(x)


class Stage(nn.ModuleList):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__(Block(width) for _ in range(depth))

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        for block in self:
            x = block(x, level)
        return x


class UNet(nn.Module):
    """Maps `(x + sigma * noise, sigma)` to an estimate of `x` and its error variance in each pixel.

    Images are real, (batch, channels, rows, columns), with sides that are multiples of `stride`.
    Nothing is normalised over space, so a large image can be tiled.
    """

    def __init__(self, channels: int, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.stride: int = 2 ** len(widths)
        self.embed = nn.Sequential(
            nn.Linear(16, EMBEDDING), nn.SiLU(), nn.Linear(EMBEDDING, EMBEDDING), nn.SiLU()
        )
        self.stem = nn.Conv2d(8 * channels, widths[0], 3, padding=1)
        self.encoder = nn.ModuleList(map(Stage, widths, depths))
        self.decoder = nn.ModuleList(map(Stage, widths[:-1], depths))
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2, bias=False) for a, b in pairwise(widths))
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(b, a, 2, stride=2, bias=False) for a, b in pairwise(widths)
        )
        self.head = nn.Conv2d(widths[0], 4 * channels, 3, padding=1)
        self.spread = nn.Sequential(nn.Conv2d(widths[0], 32, 1), nn.SiLU(), nn.Conv2d(32, 4, 3, padding=1))

    def forward(self, noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        """`sigma` is (batch, 1, 1, 1) or (1, 1, 1, 1). The variance has one channel."""
        total = (sigma**2 + SIGMA_DATA**2).sqrt()
        # The high-pass copy is formed in float32, so that half precision keeps faint noise visible.
        smooth = F.avg_pool2d(noisy, 3, stride=1, padding=1, count_include_pad=False)
        detail = torch.asinh((noisy - smooth) / (sigma**2 + DETAIL_FLOOR**2).sqrt())
        angle = sigma.log().flatten(1) * torch.arange(1, 9, device=noisy.device) / 4

        dtype = self.stem.weight.dtype
        x = F.pixel_unshuffle(torch.cat([noisy / total, detail], dim=1), 2)
        x = x.to(dtype).contiguous(memory_format=torch.channels_last)
        level = self.embed(torch.cat([angle.cos(), angle.sin()], dim=1).to(dtype))
        features = self._features(self.stem(x), level)
        residual, spread = (F.pixel_shuffle(head(features), 2).float() for head in (self.head, self.spread))

        scale = sigma * SIGMA_DATA / total
        estimate = (SIGMA_DATA / total) ** 2 * noisy + scale * residual
        return estimate, scale**2 * (spread.clamp(-12, 4).exp() + 1e-3)

    def _features(self, x: Tensor, level: Tensor) -> Tensor:
        skips = []
        for stage, down in zip(self.encoder, self.down, strict=False):
            skips.append(stage(x, level))
            x = down(skips[-1])
        x = self.encoder[-1](x, level)
        for stage, up in reversed(list(zip(self.decoder, self.up, strict=True))):
            x = stage(up(x).add_(skips.pop()), level)
        return x
