"""From a scan to problems on the prior's scale, and from their solutions back to physical units."""

from collections.abc import Iterator

import torch

from ddfire_med.io.kspace import KSpace
from ddfire_med.io.readers import Scan
from ddfire_med.io.volume import Volume
from ddfire_med.prepare import ct, mri
from ddfire_med.prepare.batch import Batch

__all__ = ["Batch", "prepare"]


def prepare(
    scan: Scan, device: torch.device, batch_size: int | None = None
) -> tuple[Volume, Iterator[Batch]]:
    """A blank volume for the result, and the batches that fill it, each prepared when it is asked for."""
    if isinstance(scan, KSpace):
        return mri.blank_volume(scan), mri.batches(scan, device, batch_size)
    return ct.blank_volume(scan), ct.batches(scan, device, batch_size)
