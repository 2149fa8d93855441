# %% [markdown]
# # Multicoil MRI, from ISMRMRD to DICOM
#
# We write a small undersampled scan as a scanner's converter would, reconstruct it with one call, and
# compare with SigPy. With your own file, start at the second section.

# %%
from pathlib import Path
from tempfile import mkdtemp

import ismrmrd
import numpy as np
import pydicom
import sigpy
import sigpy.mri
import torch
from common import CALLS, QUICK, SIDE, abdomen, show

import ddfire_med
from ddfire_med.evaluation import sampling, simulate
from ddfire_operators import SigPyOperator

folder, truth = Path(mkdtemp()), abdomen()
kspace = simulate.multicoil_kspace(truth[None], coils=8, noise=0.01)[0]
mask = sampling.equispaced_lines(SIDE, acceleration=4, central=SIDE // 10 + 4)

space = f"<matrixSize><x>{SIDE}</x><y>{SIDE}</y><z>1</z></matrixSize>"
space += "<fieldOfView_mm><x>380</x><y>380</y><z>5</z></fieldOfView_mm>"
with ismrmrd.Dataset(folder / "scan.h5") as dataset:
    dataset.write_xml_header(
        f"<ismrmrdHeader><encoding><encodedSpace>{space}</encodedSpace><reconSpace>{space}</reconSpace>"
        "<trajectory>cartesian</trajectory></encoding></ismrmrdHeader>"
    )
    for line in np.flatnonzero(mask):
        readout = ismrmrd.Acquisition.from_array(kspace[..., line].copy(), center_sample=SIDE // 2)
        readout.idx.kspace_encode_step_1 = line
        readout.read_dir[:], readout.phase_dir[:], readout.slice_dir[:] = (0, 1, 0), (1, 0, 0), (0, 0, -1)
        dataset.append_acquisition(readout)

# %% [markdown]
# ## One call
#
# Noise, coil maps and scale come from the data. On the command line this is
# `ddfire-med reconstruct scan.h5 --out out --format dicom`.

# %%
result = ddfire_med.reconstruct(folder / "scan.h5", folder / "out", format="dicom", nfe=CALLS, progress=False)
(file,) = map(pydicom.dcmread, result.path.iterdir())
print(file.SeriesDescription, file.PixelSpacing, file.ImageOrientationPatient)
print({key: result.record[key] for key in ("noise_sigma", "data_residual", "doubt")})

# %% [markdown]
# A `data_residual` near 1 says that the image explains the data down to the noise. Here it is beside the
# zero-filled image, and SigPy's compressed sensing at an untuned weight.

# %%
maps = sigpy.mri.app.EspiritCalib(kspace * mask, SIDE // 10 + 4, show_pbar=False).run()
wavelets = sigpy.mri.app.L1WaveletRecon(kspace * mask, maps, 0.005, max_iter=4 * CALLS, show_pbar=False).run()
plain = ddfire_med.reconstruct(folder / "scan.h5", solver="zero-filled", progress=False)
show({"truth": truth, "zero-filled": plain.image, "SigPy": abs(wavelets), "fire": result.image}, truth=truth)

# %% [markdown]
# ## Radial
#
# An array needs its trajectory, in cycles per field of view. Any SigPy `Linop` can also be the operator, if
# you bring the coil maps and the noise level, and scale the image so that its 99th percentile is near 1.

# %%
coordinates = SIDE * sampling.radial(SIDE, acceleration=4 if QUICK else 8)
sense = sigpy.mri.linop.Sense(sigpy.mri.birdcage_maps((8, SIDE, SIDE)).astype("c8"), coordinates)
samples = simulate.with_noise(sense(truth.astype("c8")), 0.01, [0])

options = {"trajectory": coordinates, "image_size": SIDE, "progress": False}
gridded = ddfire_med.reconstruct(samples[None], solver="zero-filled", **options).image
radial = ddfire_med.reconstruct(samples[None], nfe=CALLS, **options).image

problem = ddfire_med.Problem(SigPyOperator(sense), torch.from_numpy(samples)[None], noise_sigma=0.01)
own = ddfire_med.FIRE(nfe=CALLS)(problem, ddfire_med.load_prior("mri-fire")).abs()
show({"truth": truth, "gridded": gridded, "fire": radial, "SigPy's operator": own}, truth=truth)
