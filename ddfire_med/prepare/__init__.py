"""From a scan to problems on the prior's scale, and from their solutions back to physical units."""

from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.readers import Scan
from ddfire_med.prepare import ct, mri
from ddfire_med.prepare.batch import Batch, Plan

__all__ = ["Batch", "Plan", "prepare"]


def prepare(scan: Scan) -> Plan:
    return mri.plan(scan) if isinstance(scan, KSpace) else ct.plan(scan)
