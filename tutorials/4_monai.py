# %% [markdown]
# # In a MONAI pipeline
#
# `LoadScand` and `Reconstructd` take the place of `LoadImaged`: raw data goes in, and a `MetaTensor` with its
# affine comes out for any other transform.

# %%
from pathlib import Path
from tempfile import mkdtemp

import nibabel
import numpy as np
import torch
from common import CALLS, SIDE, abdomen, show, spine
from monai.data import DataLoader, Dataset
from monai.transforms import Compose, GaussianSmooth, NormalizeIntensityd, Resize, Spacingd

from ddfire_med import FIRE, Problem, load_prior
from ddfire_med.evaluation.simulate_mri import MRISimulation
from ddfire_med.monai import LoadScand, Reconstructd, scans_in, transform_operator

folder = Path(mkdtemp())
nibabel.save(nibabel.Nifti1Image(abdomen().T[..., None], np.diag([2, 2, 5, 1])), folder / "abdomen.nii.gz")
for acceleration in (2, 4):
    MRISimulation(acceleration=acceleration).run(folder / "abdomen.nii.gz", folder / f"raw/{acceleration}")

pipeline = Compose(
    [
        LoadScand("scan"),
        Reconstructd("scan", nfe=CALLS),
        Spacingd("scan", (3.0, 3.0, -1)),
        NormalizeIntensityd("scan"),
    ]
)
(batch,) = DataLoader(Dataset(scans_in(folder / "raw"), pipeline), batch_size=2)
images = batch["scan"]
print(images.shape, images.meta["data_residual"])
show({"half the lines": images[0, 0, ..., 0].T, "a quarter": images[1, 0, ..., 0].T}, (-0.7, 4))

# %% [markdown]
# ## A transform as the operator
#
# Any linear transform describes a measurement, and autograd gives its adjoint. Here a CT image is blurred and
# halved, and FIRE undoes both. The CT prior sees air as 0 and water as 1.

# %%
x = torch.from_numpy(1 + spine() / 1000)[None, None]
A = transform_operator(
    Compose([GaussianSmooth(1.0), Resize((SIDE // 2, SIDE // 2))]), image_shape=x.shape[1:]
)
y = A(x)
y += 0.01 * torch.randn(y.shape, generator=torch.Generator().manual_seed(0))

restored = FIRE(nfe=CALLS)(Problem(A, y, noise_sigma=0.01), load_prior("ct"))
bicubic = torch.nn.functional.interpolate(y, SIDE, mode="bicubic")
show({"truth": x, "measured": y, "bicubic": bicubic, "fire": restored}, (0.5, 2), x)
