"""A volume as a derived DICOM series: one classic file for each slice, marked as research use."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.valuerep import format_number_as_ds

from ddfire_med.io.images.dicom_attributes import inherit_acquisition, inherit_study
from ddfire_med.io.images.dicom_reader import Sources
from ddfire_med.io.images.frames import Frame
from ddfire_med.io.volume import LPS, Volume

_CLASSES = {"MR": uid.MRImageStorage, "CT": uid.CTImageStorage}
_SERIES_OFFSET = 9000  # lists a result after the scanner's own series


@dataclass(frozen=True, eq=False)
class Derivation:
    """How a result came about."""

    method: str
    """Such as `FIRE denoise`."""
    content: str
    """A hash of the result. A magnitude and its phase share it, and with it their study."""
    study: Dataset | None = None


def write_dicom(volume: Volume, folder: Path, derivation: Derivation) -> None:
    """UIDs follow from the content and its source, so a rerun does not give an archive a second copy."""
    sources = volume.header.frames if isinstance(volume.header, Sources) else None
    first = sources[0][0].header if sources else Dataset()
    study = derivation.study or first
    seeds = [derivation.content, str(first.get("SeriesInstanceUID")), str(study.get("StudyInstanceUID"))]

    def new_uid(*names: object) -> uid.UID:
        return uid.UID(f"2.25.{int(hashlib.sha256(repr([seeds, names]).encode()).hexdigest()[:32], 16)}")

    series = _series(volume, first, derivation.method)
    series.StudyInstanceUID, series.FrameOfReferenceUID = new_uid("study"), new_uid("space")
    series.SeriesInstanceUID = new_uid(volume.unit, derivation.method, volume.voxel_mm)
    if not study:  # an archive would take all images without an ID for one patient's
        series.PatientID = f"ddfire-{series.StudyInstanceUID[-12:]}"
    inherit_study(series, study)
    stacks, slope = volume.planes(0), float(series.RescaleSlope)
    folder.mkdir()
    for number, (time, index) in enumerate(np.ndindex(stacks.shape[:2]), 1):
        image = Dataset(dict(series.items()))
        source = sources[time][index * len(sources[time]) // stacks.shape[1]] if sources else None
        image.SOPInstanceUID, image.InstanceNumber = new_uid(series.SeriesInstanceUID, number), number
        inherit_acquisition(image, source.header if source else Dataset())
        if len(stacks) > 1:
            image.AcquisitionNumber = time + 1
        same_slices = sources and len(sources[time]) == stacks.shape[1]
        _place(image, volume, index, source.header.get("SliceThickness") if source and same_slices else None)
        if source:
            _refer(image, source)
        stored = np.nan_to_num(stacks[time, index] / slope, nan=-1000 * (volume.unit == "HU"))
        image.add_new("PixelData", "OW", stored.round().clip(-32768, 32767).astype("<i2").tobytes())
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        image.save_as(folder / f"{number:05d}.dcm", enforce_file_format=True)


def _series(volume: Volume, source: Dataset, method: str) -> Dataset:
    """What all images share. One without an orientation is a secondary capture, since MR and CT need one."""
    series, is_ct = Dataset(), volume.modality == "ct"
    series.Modality = "CT" if is_ct else "MR"
    oriented = volume.affine is not None or volume.slice_affines is not None
    series.SOPClassUID = _CLASSES[series.Modality] if oriented else uid.SecondaryCaptureImageStorage
    if not oriented:
        series.ConversionType, series.PatientOrientation = "WSD", None
    series.ImageType = [
        "DERIVED",
        "SECONDARY",
        "AXIAL" if is_ct else "P" if volume.unit == "rad" else "OTHER",
    ]
    series.SeriesNumber = (_SERIES_OFFSET + int(source.get("SeriesNumber") or 0)) % 2**31
    series.SeriesDescription = f"RESEARCH ONLY {method} {source.get('SeriesDescription') or ''}"[:64].strip()
    series.DerivationDescription = series.ImageComments = f"{method} by ddfire-med. Not for diagnosis."
    series.ContentQualification = "RESEARCH"
    series.Manufacturer, series.SoftwareVersions = "ddfire-med", version("ddfire-med")

    series.Rows, series.Columns = volume.image.shape[-2:]
    series.SamplesPerPixel, series.PixelRepresentation = 1, 1
    series.BitsAllocated, series.BitsStored, series.HighBit = 16, 16, 15
    series.PhotometricInterpretation = source.get("PhotometricInterpretation", "MONOCHROME2")
    peak = float(max(np.nanmax(volume.image), -np.nanmin(volume.image)))
    slope = 1 if (volume.unit == "HU" and peak < 32767) or not peak else float(f"{peak / 31000:.2g}")
    series.RescaleSlope, series.RescaleIntercept = f"{slope:g}", "0"
    series.RescaleType = "HU" if volume.unit == "HU" else "US"
    if volume.padding is not None:
        series.add_new("PixelPaddingValue", "SS", round(min(max(volume.padding / slope, -32768), 32767)))
    return series


def _place(image: Dataset, volume: Volume, index: int, thickness: float | None) -> None:
    def decimals(values: np.ndarray) -> list[str]:
        return [format_number_as_ds(float(value) + 0.0) for value in values.round(9)]

    if volume.voxel_mm:
        image.PixelSpacing = decimals(np.array(volume.voxel_mm[1:]))
    if volume.slice_affines is not None:
        affine, index = LPS @ volume.slice_affines[index], 0
    elif volume.affine is not None:
        affine = LPS @ volume.affine
    else:
        del image.FrameOfReferenceUID, image.PositionReferenceIndicator
        return
    along, down = (affine[:3, :2] / np.linalg.norm(affine[:3, :2], axis=0)).T
    image.ImageOrientationPatient = decimals(np.concatenate([along, down]))
    image.ImagePositionPatient = decimals((affine @ [0, 0, index, 1])[:3])
    gap = abs(affine[:3, 2] @ np.cross(along, down))
    image.SliceThickness = decimals(np.array([thickness or gap]))[0]


def _refer(image: Dataset, source: Frame) -> None:
    if not (source.header.get("SOPClassUID") and source.header.get("SOPInstanceUID")):
        return
    reference = Dataset()
    reference.ReferencedSOPClassUID = source.header.SOPClassUID
    reference.ReferencedSOPInstanceUID = source.header.SOPInstanceUID
    if int(source.header.get("NumberOfFrames") or 1) > 1:
        reference.ReferencedFrameNumber = source.index + 1
    image.SourceImageSequence = [reference]
