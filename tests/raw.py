"""Writes ISMRMRD files through the format's own library."""

import ismrmrd
import numpy as np


def header(
    encoded,
    recon=None,
    field=None,
    recon_field=None,
    centre=None,
    trajectory="cartesian",
    inside="",
    after="",
):
    """Sizes are (x, y, z). Voxels are 2 x 3 x 5 mm unless a field of view is given."""
    recon = recon or encoded
    field, recon_field = (
        field or np.multiply(encoded, (2, 3, 5)),
        recon_field or np.multiply(recon, (2, 3, 5)),
    )

    def xyz(name, values):
        return f"<{name}>{''.join(f'<{a}>{v}</{a}>' for a, v in zip('xyz', values, strict=True))}</{name}>"

    centre = centre or (encoded[1] // 2, encoded[2] // 2)
    limits = "".join(
        f"<kspace_encoding_step_{step}><center>{centre[step - 1]}</center></kspace_encoding_step_{step}>"
        for step in (1, 2)
    )
    return (
        f'<?xml version="1.0"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">{after}<encoding>'
        f"<encodedSpace>{xyz('matrixSize', encoded)}{xyz('fieldOfView_mm', field)}</encodedSpace>"
        f"<reconSpace>{xyz('matrixSize', recon)}{xyz('fieldOfView_mm', recon_field)}</reconSpace>"
        f"<encodingLimits>{limits}</encodingLimits><trajectory>{trajectory}</trajectory>{inside}"
        "</encoding></ismrmrdHeader>"
    )


def readout(samples, line=0, partition=0, flags=(), trajectory=None, counters=None, **fields):
    points = None if trajectory is None else np.ascontiguousarray(trajectory, "f4")
    fields = {"center_sample": samples.shape[1] // 2} | fields
    vectors = {name: fields.pop(name) for name in list(fields) if name.endswith(("_dir", "position"))}
    acquisition = ismrmrd.Acquisition.from_array(np.ascontiguousarray(samples, "c8"), points, **fields)
    for name, vector in vectors.items():
        getattr(acquisition, name)[:] = list(vector)
    for name, value in (
        {"kspace_encode_step_1": line, "kspace_encode_step_2": partition} | (counters or {})
    ).items():
        setattr(acquisition.idx, name, value)
    for flag in flags:
        acquisition.set_flag(getattr(ismrmrd, f"ACQ_{flag}"))
    return acquisition


def lines(kspace, which=None, **options):
    """The readouts of (coils, readout, phase)."""
    return [
        readout(kspace[..., line], line, **options)
        for line in (range(kspace.shape[2]) if which is None else which)
    ]


def write(path, xml, readouts):
    with ismrmrd.File(path, "w") as file:
        file["dataset"].acquisitions = readouts
    with ismrmrd.Dataset(path) as dataset:
        dataset.write_xml_header(xml)
    return path
