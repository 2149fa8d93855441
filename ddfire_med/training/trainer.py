"""The training loop: resumable, and the same under `torchrun`."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn
from tqdm.auto import tqdm

from ddfire_med.errors import InputError, naming, reading
from ddfire_med.io.atomic import atomic, refuse_to_replace, remove_drafts
from ddfire_med.priors import Description, TrainedPrior, load_prior
from ddfire_med.priors.files import write_prior
from ddfire_med.priors.network import UNet
from ddfire_med.training import data
from ddfire_med.training.crops import Crops
from ddfire_med.training.iterates import reconstruction_error, rehearse
from ddfire_med.training.learner import Learner
from ddfire_med.training.objective import Examples, Objective, noised

_CHECKPOINT_STEPS = 50
_VALIDATION_SIGMAS = (0.02, 0.1, 0.5)


@dataclass(frozen=True, kw_only=True)
class Training:
    """`docs/priors.md` describes each field."""

    modality: str
    init: str | None = None
    iterates: bool = False
    steps: int = 2000
    batch_size: int | None = None
    crop: int | None = None
    learning_rate: float | None = None
    blend: float = 1.0
    validation: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        sizes = [
            self.steps,
            *(1 if n is None else n for n in (self.batch_size, self.crop, self.learning_rate)),
        ]
        if min(sizes) <= 0 or (self.crop or 16) % 16 or not 0 <= self.validation < 1 or self.seed < 0:
            raise InputError(
                "sizes must be positive, crop a multiple of 16, and validation from 0 to below 1"
            )
        if not 0 < self.blend <= 1 or (self.blend < 1 and self.init == "scratch"):
            raise InputError("blend must be above 0 and at most 1, and needs a prior to start from")
        if self.iterates and (self.modality == "rgb" or (self.crop or 64) < 64):
            raise InputError("iterates needs the modality mri or ct, and a crop of 64 or more")

    def run(
        self,
        folders: Sequence[Path],
        out: Path,
        device: torch.device,
        overwrite: bool,
        tell: Callable[[str], object],
    ) -> None:
        """Writes the prior to `out`. Until then, a checkpoint beside it lets the same command resume."""
        if out.suffix != ".safetensors":
            raise InputError(f"{out}: a prior's name must end in .safetensors")
        refuse_to_replace([out], [Path(self.init)] if self.init else [], overwrite)
        out.parent.mkdir(parents=True, exist_ok=True)
        network, description = self._network()
        initial = [each.detach().clone() for each in network.parameters()]
        with _processes(device) as rank:
            say = tell if rank == 0 else lambda text: None
            training, held = data.split(data.load(folders, self.modality, say), self.validation, self.seed)
            say(f"{len(training)} subjects for training, and {len(held)} for validation")
            side = self.crop or (192 if device.type == "cuda" else 160 if self.iterates else 64)
            crops, checks = (Crops(s, self.modality, side, device) if s else None for s in (training, held))
            assert crops is not None
            before = self._errors(network.to(device), description, checks)
            sizes = [[tuple(each.shape), float(each.float().sum())] for s in training.values() for each in s]
            job = hashlib.sha256(json.dumps([asdict(self), sizes]).encode()).hexdigest()
            checkpoint = out.with_suffix(".checkpoint")
            learner = Learner(Objective(network).to(device))
            _resume(learner, checkpoint, job, overwrite)
            for step in self._steps(learner, description, crops, device, rank):
                if rank == 0 and step % _CHECKPOINT_STEPS == 0:
                    with atomic(checkpoint) as (draft,):
                        torch.save(learner.state() | {"job": job}, draft)
        if rank:
            return
        for trained, start in zip(learner.average.parameters(), initial, strict=True):
            trained.data.lerp_(start.to(device), 1 - self.blend)
        after = self._errors(learner.average, description, checks)
        for kind in after:
            where = "in fire" if self.iterates else f"at sigma {kind}"
            tell(f"validation error {where}: from {before[kind]:.4f} to {after[kind]:.4f}")
        notes = {"init": Path(self._start).stem, "subjects": len(training), "errors": after}
        with atomic(out) as (draft,):
            write_prior(learner.average, description, {"training": json.dumps(asdict(self) | notes)}, draft)
        checkpoint.unlink(missing_ok=True)
        remove_drafts(out.parent, [out.name, checkpoint.name])

    @property
    def _start(self) -> str:
        return self.init or self.modality + "-fire" * self.iterates

    def _errors(self, network: nn.Module, description: Description, crops: Crops | None) -> dict[str, float]:
        if crops is None:
            return {}
        return (
            {"fire": reconstruction_error(network, description, crops)}
            if self.iterates
            else _denoising_errors(network, crops)
        )

    def _network(self) -> tuple[nn.Module, Description]:
        prior = load_prior(self.modality if self.init == "scratch" else self._start, dtype=torch.float32)
        if not (isinstance(prior, TrainedPrior) and prior.description.modality == self.modality):
            raise InputError(f"{self.init}: only one of our own {self.modality} priors can be fine-tuned")
        if self.init != "scratch":
            return prior.network.requires_grad_(), prior.description
        shape = prior.description.network
        assert shape is not None
        torch.manual_seed(self.seed)
        network = UNet(len(prior.description.channels), shape.widths, shape.depths)
        # Each block, and the whole, starts by adding nothing.
        for name, parameter in network.named_parameters():
            if any(part in name for part in ("conv2.", "film.", "head.", "spread.2.")):
                nn.init.zeros_(parameter)
        return network, prior.description

    def _steps(
        self, learner: Learner, description: Description, crops: Crops, device: torch.device, rank: int
    ) -> Iterator[int]:
        """Takes the steps that are left, counting. Each has its own seed, so resuming changes nothing."""
        peak = self.learning_rate or (1e-3 if self.init == "scratch" else 2e-4)
        size, done = self.batch_size or (24 if device.type == "cuda" else 4), learner.steps
        for step in tqdm(range(done, self.steps), initial=done, total=self.steps, disable=bool(rank) or None):
            seed = np.random.SeedSequence([self.seed, step, rank]).generate_state(1)[0]
            generator = torch.Generator().manual_seed(int(seed))
            rising, falling = (step + 1) / min(400, 1 + self.steps / 10), (1 - step / self.steps) / 0.7
            if not self.iterates:
                examples = noised(crops.draw(size, generator), description, generator)
            else:
                if (place := step % _CHECKPOINT_STEPS) == 0:
                    count = size * min(_CHECKPOINT_STEPS, self.steps - step)
                    seen = rehearse(learner.average, description, crops, count, generator)
                examples = Examples(*(each[place * size :][:size] for each in seen))
            learner.step(examples, peak * min(rising, 1, falling))
            yield learner.steps


def _resume(learner: Learner, checkpoint: Path, job: str, overwrite: bool) -> None:
    if checkpoint.exists():
        with naming(checkpoint), reading():
            saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
            if saved["job"] == job:
                learner.load(saved)
            elif not overwrite:
                raise InputError("it is from other data or settings; --overwrite starts afresh")


@contextmanager
def _processes(device: torch.device) -> Iterator[int]:
    """This process's rank."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield 0
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank()
    finally:
        distributed.destroy_process_group()


@torch.no_grad()
def _denoising_errors(network: nn.Module, crops: Crops) -> dict[str, float]:
    """The root mean square error on the same crops and noise each time."""
    generator = torch.Generator().manual_seed(0)
    x = crops.draw(32, generator)
    noise = torch.randn(x.shape, generator=generator).to(x.device)
    return {
        f"{sigma}": float(
            (network(x + sigma * noise, x.new_full((1, 1, 1, 1), sigma))[0] - x).square().mean().sqrt()
        )
        for sigma in _VALIDATION_SIGMAS
    }
