"""Finished images: NIfTI and DICOM, in and out."""
