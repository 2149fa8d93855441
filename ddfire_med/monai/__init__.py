"""Reconstruction and restoration as MONAI transforms, and MONAI transforms as operators."""

from ddfire_med.monai.augmentation import RandSimulateScan
from ddfire_med.monai.dictionary import LoadScand, RandSimulateScand, Reconstructd, Restored
from ddfire_med.monai.inferer import ReconstructionInferer
from ddfire_med.monai.operator import transform_operator
from ddfire_med.monai.transforms import LoadScan, Reconstruct, Restore, scans_in

__all__ = [
    "LoadScan",
    "LoadScand",
    "RandSimulateScan",
    "RandSimulateScand",
    "Reconstruct",
    "Reconstructd",
    "ReconstructionInferer",
    "Restore",
    "Restored",
    "scans_in",
    "transform_operator",
]
