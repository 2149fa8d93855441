# %% [markdown]
# # How FIRE works
#
# FIRE repeats three steps: denoise, fit the data, and add noise back. The denoiser was trained on white
# noise of a known level, so the third step is shaped to give it exactly that. We watch one run deblur a
# photograph.

# %%
import matplotlib.pyplot as plt
import numpy as np
import torch
from common import CALLS, portrait, show

from ddfire_med import FIRE, DDfire, load_prior
from ddfire_med.evaluation.tasks import TASKS
from ddfire_med.solvers.fire import residual_variance

x, prior = portrait(), load_prior("rgb")
problem = TASKS["narrow-blur"].measure(x)

# %% [markdown]
# A prior is any function of a noisy image and its noise level, so a wrapper can note what passes through.


# %%
def watch(solver: FIRE) -> list[tuple[torch.Tensor, ...]]:
    calls = []

    def watched(r: torch.Tensor, sigma: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        estimate, variance = prior(r, sigma)
        calls.append((r, sigma, estimate, variance))
        return estimate, variance

    solver(problem, watched)
    return calls


published = {"nfe": CALLS, "sigma_start": 3.0, "sigma_end": 0.05}
calls = watch(FIRE.preset("published", **published))
picked = np.linspace(0, CALLS - 1, 4).astype(int)
show({f"input {n + 1}": calls[n][0] for n in picked}, (-1, 1))
show({f"estimate {n + 1}": calls[n][2] for n in picked}, (-1, 1), x)

# %% [markdown]
# ## The variance estimate
#
# The data step must know how wrong the denoiser is. The paper reads that from the residual `y - A x`, which
# is unbiased if the error is white. It is not: early on it lies at the low frequencies that the blur passes,
# and the residual overstates it. The network's own map says where in the image the error lies, but is too
# sure of itself. Our default takes that map and widens it.

# %%
curves = {
    "input: true error": [(r - x).square().mean() for r, *_ in calls],
    "input: sigma²": [sigma.square().mean() for _, sigma, *_ in calls],
    "output: true error": [(estimate - x).square().mean() for *_, estimate, _ in calls],
    "output: from the residual": [residual_variance(problem, estimate).mean() for *_, estimate, _ in calls],
    "output: the network's map": [variance.mean() for *_, variance in calls],
}
for label, values in curves.items():
    plt.semilogy(values, "-" if "true" in label else "o", label=label)
plt.gca().set(xlabel="iteration", ylabel="variance")
plt.legend()
plt.show()

# %% [markdown]
# ## Coloured noise
#
# The data step removes error at the low frequencies, which the blur passes. Renoising puts back what is
# missing at each frequency. Below is the spectrum of the denoiser's input error, over the level that it is
# told. It should be 1 throughout.

# %%
for renoise in ("coloured", "white", "none"):
    r, sigma, *_ = watch(FIRE.preset("published", renoise=renoise, **published))[CALLS // 2]
    power = torch.fft.rfft((r - x) / sigma, norm="ortho").abs().square().mean((0, 1, 2))
    plt.semilogy(torch.fft.rfftfreq(x.shape[-1]), power, label=renoise)
plt.gca().set(xlabel="cycles per pixel", ylabel="power over sigma²")
plt.legend()
plt.show()

# %% [markdown]
# ## The schedule
#
# `fire` is one run, and estimates the posterior mean. `ddfire` draws a sample: it is DDIM with a FIRE run at
# each level. High levels get several iterations, and low ones a single one.

# %%
for solver in (FIRE(nfe=CALLS), DDfire(nfe=CALLS)):
    plt.semilogy([float(sigma) for _, sigma, *_ in watch(solver)], "o-", label=type(solver).__name__)
plt.gca().set(xlabel="network call", ylabel="sigma")
plt.legend()
plt.show()
