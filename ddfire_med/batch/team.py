"""Shares cases between the processes that `torchrun` or `srun` started, through a torch.distributed store.

Each takes the next case when it is ready for one, so they stay balanced whatever the cases' sizes.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed


@dataclass(frozen=True, eq=False)
class Team:
    store: distributed.Store
    rank: int
    size: int

    def count(self, name: str, more: int = 0) -> int:
        """Adds to a counter that all share, and returns it."""
        return self.store.add(name, more)


def local_device(device: str) -> str:
    """With `auto` or `cuda`, the processes on a machine spread over its GPUs."""
    rank = os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID"))
    if rank is None or device not in ("auto", "cuda") or not torch.cuda.is_available():
        return device
    torch.cuda.set_device(index := int(rank) % torch.cuda.device_count())
    return f"cuda:{index}"


@contextmanager
def joined(job: str, out: Path) -> Iterator[Team]:
    """Only processes with the same `job` share work, so ranks that were given other inputs keep their own."""
    environment = os.environ
    if int(environment.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in environment:
        store, rank, size = next(distributed.rendezvous("env://", timeout=timedelta(hours=1)))
        store = distributed.PrefixStore(f"ddfire-med/{environment.get('TORCHELASTIC_RESTART_COUNT')}", store)
        try:
            yield Team(distributed.PrefixStore(job, store), rank, size)
        finally:
            store.add("left", 1)
        while rank == 0 and store.add("left", 0) < size:  # the store lives on its machine
            time.sleep(0.2)
    elif (size := int(environment.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        # Slurm names no host to meet at, but all tasks see the output folder.
        step = "-".join(
            environment.get(f"SLURM_{name}", "0") for name in ("JOB_ID", "STEP_ID", "RESTART_COUNT")
        )
        out.mkdir(parents=True, exist_ok=True)
        store = distributed.FileStore(str(out / f".slurm-{step}"), size)
        yield Team(distributed.PrefixStore(job, store), int(environment["SLURM_PROCID"]), size)
    else:
        yield Team(distributed.HashStore(), 0, 1)
