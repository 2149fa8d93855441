"""The Muon optimiser for convolutions. torch's own takes only matrices."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ddfire_med.priors.precision import fastest_dtype


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, made orthogonal, and scaled so that it can share Adam's learning rate."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.08) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                gradient = weight.grad.flatten(1)
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(gradient))
                update = _orthogonal(gradient.lerp(momentum.lerp_(gradient, 0.05), 0.95))
                weight.mul_(1 - group["weight_decay"] * group["lr"])
                weight.sub_(update.view(weight.shape), alpha=0.2 * update.shape[1] ** 0.5 * group["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps bring the singular values of a wide matrix near 1."""
    x = matrix if fastest_dtype(matrix.device) == torch.float32 else matrix.bfloat16()
    x = x / (x.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()
