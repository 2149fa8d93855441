"""From a scan to problems on the prior's scale, and from their solutions back to physical units."""

from ddfire_med.io.images.picture_scan import PictureScan
from ddfire_med.io.images.scan import ImageScan
from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.readers import Scan
from ddfire_med.prepare import ct, images, mri
from ddfire_med.prepare.batch import Batch, Plan
from ddfire_med.prepare.images import pictures

__all__ = ["AnyScan", "Batch", "Plan", "prepare"]


AnyScan = Scan | ImageScan | PictureScan


def prepare(scan: AnyScan) -> Plan:
    if isinstance(scan, PictureScan):
        return pictures.plan(scan)
    if isinstance(scan, ImageScan):
        return images.plan(scan)
    return mri.plan(scan) if isinstance(scan, KSpace) else ct.plan(scan)
