"""Siemens raw files, through twixtools."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.mri.assemble import assemble
from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.mri.readouts import TABLE, Loaded, Readouts
from ddfire_med.io.mri.space import Space

_CARTESIAN, _THREE_D, _SEPARATE_REFERENCE = 1, 4, 4  # the protocol's codes
_AUXILIARY = ("RTFEEDBACK", "HPFEEDBACK", "PHASCOR", "PHASESTABSCAN", "REFPHASESTABSCAN", "NOISEADJSCAN")


def is_twix(path: Path) -> bool:
    """Older files open with the protocol, and newer ones with a directory of measurements."""
    with path.open("rb") as file:
        start = file.read(10_300)
    return b"Config\0" in (start[8:15], start[10_248:10_255])


def read_twix(path: Path) -> KSpace:
    """The last measurement in the file. Those before it are adjustments.

    Its noise scans do not record their dwell time, so the noise is estimated from the image data.
    """
    measurement = _parse(path)
    protocol, blocks = measurement["hdr"]["MeasYaps"], measurement["mdb"]
    if not (blocks and blocks[-1].is_flag_set("ACQEND")):
        raise InputError("the file is truncated: its measurement has no end marker")
    _refuse_unsupported(protocol)
    blocks = [block for block in blocks[:-1] if block.is_image_scan() or _is_reference(block)]
    separate = _code(protocol.get("sPat", {}).get("ucRefScanMode", 0)) == _SEPARATE_REFERENCE

    def load(rows: np.ndarray) -> Iterator[Loaded]:
        # The directions hold for the opposite Fourier sign, which gives the same magnitudes as this.
        return ((blocks[row].data.conj(), None) for row in rows)

    table = np.zeros(len(blocks), TABLE)
    for index, block in enumerate(blocks):
        _fill(table[index], index, block)
    readouts = Readouts(table, load, int(blocks[-1].mdh.UsedChannels) if blocks else 0, separate)
    return assemble("Siemens twix", readouts, _space(protocol), cartesian=True)


def _parse(path: Path) -> dict[str, Any]:
    import twixtools

    # twixtools prints its warnings, and adds .dat to a name without a suffix.
    with TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        if not path.suffix:
            (link := Path(folder, "scan.dat")).symlink_to(path.resolve())
            path = link
        options = {"parse_pmu": False, "parse_geometry": False, "keep_syncdata": False, "keep_acqend": True}
        _check_length(path)
        try:
            return twixtools.read_twix(str(path), include_scans=-1, verbose=False, **options)[-1]
        except Exception as error:
            raise InputError(f"a truncated or damaged twix file: {error}") from error


def _check_length(path: Path) -> None:
    """twixtools would walk on past the end of a truncated file for as long as its directory says."""
    from twixtools.hdr_def import MultiRaidFileHeader

    directory = np.fromfile(path, MultiRaidFileHeader, count=1)
    if len(directory) and directory["hdr"]["hdSize_"][0] == 0:
        entries = directory["entry"][0][: directory["hdr"]["count_"][0]]
        if (entries["off_"] + entries["len_"] > path.stat().st_size).any():
            raise InputError("the file is truncated: it is shorter than its directory says")


def _code(value: Any) -> int:
    """Older protocols write codes in hexadecimal."""
    return int(value, 0) if isinstance(value, str) else int(value)


def _refuse_unsupported(protocol: dict[str, Any]) -> None:
    if protocol.get("sFastImaging", {}).get("lEPIFactor", 1) > 1:
        raise InputError("EPI is not supported: it needs ghost and ramp-sampling corrections")
    if protocol.get("sSliceAcceleration", {}).get("lMultiBandFactor", 1) > 1:
        raise InputError("simultaneous multi-slice is not supported")
    if _code(protocol["sKSpace"].get("ucTrajectory", _CARTESIAN)) != _CARTESIAN:
        raise InputError(
            "a non-Cartesian twix file does not store its trajectory; convert it to ISMRMRD with one"
        )


def _is_reference(block: Any) -> bool:
    return block.is_flag_set("PATREFSCAN") and not any(map(block.is_flag_set, _AUXILIARY))


def _fill(row: np.void, index: int, block: Any) -> None:
    from twixtools.geometry import quat_to_rotmat

    head, counter = block.mdh, block.mdh.Counter
    row["row"], row["slice"] = index, counter.Sli
    row["contrast"], row["phase"], row["repetition"], row["set"] = (
        counter.Eco,
        counter.Phs,
        counter.Rep,
        counter.Set,
    )
    row["line"], row["partition"] = counter.Lin - head.CenterLin, counter.Par - head.CenterPar
    row["centre"], row["discard"] = head.CenterCol, (head.CutOff.Pre, head.CutOff.Post)
    row["reversed"], row["imaging"] = block.is_flag_set("REFLECT"), block.is_image_scan()
    row["calibration"] = block.is_flag_set("PATREFSCAN") or block.is_flag_set("PATREFANDIMASCAN")
    position, quaternion = head.SliceData.SlicePos, list(head.SliceData.Quaternion)
    row["position"] = position.Sag, position.Cor, position.Tra
    if any(quaternion):  # its matrix has the phase, readout and slice directions as columns
        row["directions"] = quat_to_rotmat(*quaternion).T[[1, 0, 2]]


def _space(protocol: dict[str, Any]) -> Space:
    kspace, slab = protocol["sKSpace"], protocol["sSliceArray"]["asSlice"][0]
    field = np.array([slab["dReadoutFOV"], slab["dPhaseFOV"], slab["dThickness"]])
    three_d = _code(kspace["ucDimension"]) == _THREE_D
    base = kspace["lBaseResolution"]
    wanted = np.array([base, round(base * field[1] / field[0]), kspace["lImagesPerSlab"] if three_d else 1])
    encoded = np.array([2 * base, kspace["lPhaseEncodingLines"], kspace["lPartitions"] if three_d else 1])
    extra = [
        1,
        kspace.get("dPhaseOversamplingForDialog", 0),
        three_d * kspace.get("dSliceOversamplingForDialog", 0),
    ]
    return Space.between(encoded, field * (1 + np.array(extra)), wanted, field)
