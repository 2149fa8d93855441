"""What a derived DICOM image inherits. Only listed attributes are copied, so nothing stale gets in."""

from copy import deepcopy

from pydicom import Dataset

# These must be present, even if empty.
STUDY_REQUIRED = [
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
]
STUDY = [
    "SpecificCharacterSet",
    "StudyInstanceUID",
    "StudyDescription",
    "IssuerOfPatientID",
    "PatientAge",
    "PatientSize",
    "PatientWeight",
    "TimezoneOffsetFromUTC",
]
IMAGE = [
    "FrameOfReferenceUID",
    "BodyPartExamined",
    "Laterality",
    "AcquisitionDate",
    "AcquisitionTime",
    "ContrastBolusAgent",
    "LossyImageCompression",
]
IMAGE_REQUIRED = {
    "MR": [
        "PatientPosition",
        "PositionReferenceIndicator",
        "ScanOptions",
        "MRAcquisitionType",
        "RepetitionTime",
        "EchoTime",
        "EchoTrainLength",
    ],
    "CT": ["PatientPosition", "PositionReferenceIndicator", "KVP", "AcquisitionNumber"],
}
ACQUISITION = {
    "MR": [
        "ScanningSequence",
        "SequenceVariant",
        "FlipAngle",
        "MagneticFieldStrength",
        "ImagingFrequency",
        "EchoNumbers",
        "TemporalPositionIdentifier",
        "AcquisitionNumber",
    ],
    "CT": ["GantryDetectorTilt", "XRayTubeCurrent", "ExposureTime"],
}
_GATED = {"CG", "PPG"}


def inherit_study(image: Dataset, source: Dataset) -> None:
    """The patient and the study, under which an archive files the image."""
    _copy(image, source, STUDY + STUDY_REQUIRED)
    if source.get("PatientIdentityRemoved") == "YES":
        image.PatientIdentityRemoved = "YES"
        image.DeidentificationMethod = source.get("DeidentificationMethod") or "As in the source images"


def inherit_acquisition(image: Dataset, source: Dataset) -> None:
    """How the source was acquired. With an empty one, this adds only what the standard requires."""
    _copy(image, source, IMAGE + IMAGE_REQUIRED[image.Modality] + ACQUISITION[image.Modality])
    for keyword in STUDY_REQUIRED + IMAGE_REQUIRED[image.Modality]:
        image.setdefault(keyword, None)
    if "BodyPartExamined" not in image:
        image.setdefault("Laterality", None)
    if image.Modality == "MR":
        image.setdefault("ScanningSequence", "RM")  # research mode, for want of the real one
        image.setdefault("SequenceVariant", "NONE")
        if "IR" in image.ScanningSequence:
            image.InversionTime = source.get("InversionTime")
        if any(option in (image.ScanOptions or "") for option in _GATED):
            image.TriggerTime = source.get("TriggerTime")


def _copy(image: Dataset, source: Dataset, keywords: list[str]) -> None:
    for keyword in keywords:
        if keyword in source and not source[keyword].is_empty:
            image[keyword] = element = deepcopy(source[keyword])
            if element.VR == "DS" and len(str(element.value)) > 16 and element.VM == 1:
                element.value = f"{float(element.value):.8g}"
