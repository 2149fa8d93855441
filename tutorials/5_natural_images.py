# %% [markdown]
# # The paper's tasks, phase retrieval and quantised data
#
# Each task makes a `Problem` from an image, and each solver has settings for each task.
# `ddfire-med evaluate` does this over a folder.

# %%
from common import CALLS, portrait, show

from ddfire_med import load_prior
from ddfire_med.evaluation.tasks import TASKS
from ddfire_med.solvers import make_solver

x, prior = portrait(), load_prior("rgb")


def compare(task: str, *solvers: str) -> None:
    problem = TASKS[task].measure(x)
    images = {task: problem.direct_inverse()}
    for name in solvers:
        budget = {"nfe": CALLS} if make_solver(name).network_calls else {}
        image = make_solver(name, task=task, **budget)(problem, prior).clamp(-1, 1)
        # Fourier magnitudes do not say which way is up.
        images[name] = min(image, image.flip(-2, -1), key=lambda each: (each - x).norm())
    show(images, (-1, 1), x)


for task in ("random-inpaint", "motion-blur", "superresolve"):
    compare(task, "tv", "diffpir", "fire")

# %% [markdown]
# The bundled prior knows edges and textures, not faces, so it fills a large hole with a smooth guess. The
# paper's checkpoints, given as the prior, invent a face.

# %%
compare("box-inpaint", "fire", "ddfire")

# %% [markdown]
# ## Phase retrieval
#
# Only magnitudes are measured: through four random masks (CDP), or of the padded Fourier transform (OSF),
# which is far harder. There, `fire` starts from the result of hybrid input-output.

# %%
for task in ("cdp", "osf"):
    compare(task, "hio", "fire")

# %% [markdown]
# ## Two bits, and few photons
#
# `dpir` takes both for Gaussian noise, and `fire` uses their own likelihoods.

# %%
for task in ("dequantise", "poisson"):
    compare(task, "dpir", "fire")
