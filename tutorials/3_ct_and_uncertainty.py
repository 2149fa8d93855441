# %% [markdown]
# # Sparse-view and low-dose CT, and how far to trust it
#
# `CTSimulation` is what `ddfire-med simulate` runs. It gives photon counts and the keys of a geometry file.

# %%
import warnings

import numpy as np
from common import CALLS, SIDE, show, spine

import ddfire_med
from ddfire_med.evaluation.simulate_ct import CTSimulation
from ddfire_med.io.volume import Volume

volume, window = Volume(spine()[None], "HU", (1, 200 / SIDE, 200 / SIDE)), (-500, 1000)
counts, geometry, truth = CTSimulation(views=20).measure(volume)
print({key: value for key, value in geometry.items() if key != "angles_deg"})


def solve(**options: object) -> ddfire_med.Reconstruction:
    return ddfire_med.reconstruct(counts, **{"geometry": geometry, "progress": False} | options)


images = {name: solve(solver=name).image for name in ("fbp", "tv")}
show({"truth": truth, **images, "fire": solve(nfe=CALLS).image}, window, truth)

# %% [markdown]
# ## Uncertainty
#
# Twenty views leave much to the prior. Samples of the posterior all fit the data, and differ where it does
# not decide. `std` is meant to match the error of their mean.

# %%
result = solve(samples=4, keep_samples=True, nfe=CALLS)
show({"a sample": result.samples[0], "another": result.samples[1], "mean": result.image}, window, truth)
show({"std, up to 150 HU": result.std, "true error": abs(result.image - truth)}, (0, 150))
inside = (abs(result.image - truth) < 1.645 * result.std)[truth > -500]
print(f"{inside.mean():.0%} of the body lies inside the 90% interval")

# %% [markdown]
# A wrong geometry is another matter: no image explains the data, and the record says so.

# %%
with warnings.catch_warnings(action="ignore"):
    wrong = solve(geometry=geometry | {"detector_offset_mm": 6.0}, nfe=CALLS)
print(result.record["data_residual"], wrong.record["data_residual"], wrong.record["doubt"])

# %% [markdown]
# ## Low dose
#
# With 80 photons a ray, many detectors count nothing, and the logarithm is biased. By default counts keep
# their Poisson likelihood; `glm=False` takes the logarithm first.

# %%
counts, geometry, truth = CTSimulation(beam="fan", views=SIDE, photons=80).measure(volume)
print(f"{np.mean(counts == 0):.0%} of the counts are zero")
images = {"logarithm": solve(nfe=CALLS, glm=False).image, "Poisson": solve(nfe=CALLS).image}
show({"truth": truth, "fbp": solve(solver="fbp").image, **images}, window, truth)
