"""From a scan to problems on the prior's scale, and from their solutions back to physical units."""

from ddfire_med.io.images.scan import ImageScan
from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.readers import Scan
from ddfire_med.prepare import ct, images, mri
from ddfire_med.prepare.batch import Batch, Plan

__all__ = ["Batch", "Plan", "prepare"]


def prepare(scan: Scan | ImageScan) -> Plan:
    if isinstance(scan, ImageScan):
        return images.plan(scan)
    return mri.plan(scan) if isinstance(scan, KSpace) else ct.plan(scan)
