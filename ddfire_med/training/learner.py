"""A network with all that changes it from step to step, which is what a checkpoint holds."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, distributed, nn

from ddfire_med.errors import SolverError
from ddfire_med.training.muon import Muon
from ddfire_med.training.objective import Examples, Objective


class Learner:
    """Muon moves the inner convolutions and Adam the rest. The running `average` is the result."""

    def __init__(self, objective: Objective) -> None:
        self._network, self.average = objective.network, deepcopy(objective.network)
        inner, rest = list[Tensor](), list[Tensor]()
        for name, parameter in objective.named_parameters():
            outer = name.startswith(("network.stem", "network.head", "network.spread"))
            (inner if parameter.ndim == 4 and not outer else rest).append(parameter)
        self._optimisers = Muon(inner, 0), torch.optim.Adam(rest, 0, (0.9, 0.99))
        self._scaler = torch.GradScaler(rest[0].device.type, 1024.0, enabled=rest[0].is_cuda)
        self._parts: list[Any] = [objective, self.average, *self._optimisers, self._scaler]
        self._loss = (
            nn.parallel.DistributedDataParallel(objective) if distributed.is_initialized() else objective
        )
        self.steps = 0

    def step(self, examples: Examples, rate: float) -> None:
        self._loss.zero_grad()
        self._scaler.scale(self._loss(*examples)).backward()
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = rate
            self._scaler.unscale_(optimiser)
        norm = nn.utils.clip_grad_norm_(self._network.parameters(), 2.0)
        if not (self._scaler.is_enabled() or norm.isfinite()):  # in float16, the scaler skips such a step
            raise SolverError("the training diverged; try a lower --learning-rate")
        for optimiser in self._optimisers:
            self._scaler.step(optimiser)
        self._scaler.update()
        for mean, latest in zip(self.average.parameters(), self._network.parameters(), strict=True):
            mean.data.lerp_(latest.data, max(0.003, 9 / (self.steps + 10)))
        self.steps += 1

    def state(self) -> dict[str, Any]:
        return {"steps": self.steps, "parts": [part.state_dict() for part in self._parts]}

    def load(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        for part, saved in zip(self._parts, state["parts"], strict=True):
            part.load_state_dict(saved)
