# %% [markdown]
# # Your own operator, likelihood, solver and prior
#
# The four parts know each other only by small interfaces, so each can be replaced alone.
#
# ## An operator
#
# It needs `forward` and `adjoint`. This one is a scanner that loses every second row.

# %%
from dataclasses import dataclass

import torch
from common import CALLS, show, spine
from torch import Tensor

from ddfire_med import FIRE, Likelihood, Prior, Problem, Solver, load_prior
from ddfire_med.solvers import Noise
from ddfire_med.solvers.data_step import data_step
from ddfire_operators import LinearOperator, adjoint_error


class Interlaced(LinearOperator):
    def forward(self, x: Tensor) -> Tensor:
        return x[..., ::2, :]

    def adjoint(self, y: Tensor) -> Tensor:
        return torch.stack([y, 0 * y], dim=-2).flatten(-3, -2)

    def direct_inverse(self, y: Tensor) -> Tensor:
        """Optional: where solvers start."""
        return y.repeat_interleave(2, dim=-2)


torch.manual_seed(0)
x, prior, window = torch.from_numpy(1 + spine() / 1000)[None, None], load_prior("ct"), (0.5, 2)
A = Interlaced(image_shape=x.shape[1:])
assert adjoint_error(A) < 1e-5

problem = Problem(A, A(x) + 0.03 * torch.randn_like(A(x)), noise_sigma=0.03)
show({"truth": x, "measured": problem.direct_inverse(), "fire": FIRE(nfe=CALLS)(problem, prior)}, window, x)

# %% [markdown]
# ## A likelihood
#
# It needs a log-density. Here one reading in twenty is garbage.


# %%
class Spiky(Likelihood):
    pooled = False  # each reading gets its own weight

    def log_density(self, y: Tensor, z: Tensor) -> Tensor:
        return -1.5 * torch.log1p(((y - z) / 0.05) ** 2)


spiky = problem.y.where(torch.rand_like(problem.y) > 0.05, 2)
gaussian, robust = Problem(A, spiky, 0.2), Problem(A, spiky, likelihood=Spiky())
images = {name: FIRE(nfe=CALLS)(each, prior) for name, each in (("Gaussian", gaussian), ("Spiky", robust))}
show({"measured": A.direct_inverse(spiky), **images}, window, x)

# %% [markdown]
# ## A solver
#
# It is a frozen dataclass with `solve`. This one alternates the prior and our data step at a fixed level.


# %%
@dataclass(frozen=True)
class Alternating(Solver):
    nfe: int = 10
    sigma: float = 0.04

    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        x, sigma = problem.direct_inverse(), torch.full((1, 1, 1, 1), self.sigma)
        for _ in range(self.nfe):
            x = prior(data_step(problem, x, 3 * sigma**2, iterations=5), sigma)[0]
        return x


# %% [markdown]
# ## A prior
#
# It is any denoiser. If it reports no variance, `load_prior` measures one. This one believes only that
# neighbouring pixels are alike.


# %%
def smooth(noisy: Tensor, sigma: Tensor) -> Tensor:
    rows, columns = (2 * torch.pi * torch.fft.fftfreq(n) for n in noisy.shape[-2:])
    gains = 1 / (1 + (sigma / 0.1) ** 2 * (rows[:, None] ** 2 + columns**2))
    return torch.fft.ifft2(gains * torch.fft.fft2(noisy)).real


images = {
    "our solver": Alternating()(problem, prior),
    "our prior": FIRE(nfe=CALLS)(problem, load_prior(smooth)),
}
show(images, window, x)

# %% [markdown]
# ## As a plugin
#
# An entry point in your package's `pyproject.toml` puts the solver on the command line, with a flag for each
# field: `--solver alternating --sigma 0.02`. [Here](../docs/example_plugin) is a whole package.
#
# ```toml
# [project.entry-points."ddfire_med.solvers"]
# alternating = "my_package:Alternating"
# ```
