"""The rivals, total variation and HIO against closed forms and other implementations."""

import numpy as np
import pytest
import scans
import torch
from dense import flat, gap, matrix_of, posterior
from skimage.restoration import denoise_tv_chambolle
from test_fire import Gaussian, measured

from ddfire_med import InputError, Problem, plugins, reconstruct
from ddfire_med.evaluation.tasks import TASKS
from ddfire_med.solvers import make_solver
from ddfire_med.solvers.hio import turned_like
from ddfire_operators import Diagonal, Matrix


@pytest.fixture
def gaussian_case():
    prior, A = Gaussian(0.7), Matrix(torch.randn(8, 16) / 4, (1, 4, 4))
    problem = measured(A, prior.draw(1), 0.1)
    mean, covariance = posterior(
        A.matrix.double(), flat(problem.y), 0.1, torch.zeros(1, 16).double(), prior.covariance
    )
    return prior, problem, mean, covariance


@pytest.mark.parametrize("name", ["diffpir", "dds", "dps"])
def test_samples_centre_on_the_exact_posterior_mean(name, gaussian_case):
    prior, problem, mean, covariance = gaussian_case
    many = Problem(problem.operator, problem.y.expand(300, -1), 0.1)
    options = {"dps": {"step": 30}, "dds": {"image_sigma": 0.12}}.get(name, {})
    samples = flat(make_solver(name, nfe=100, sigma_start=3, sigma_end=0.02, **options)(many, prior))
    assert gap(samples.mean(0), mean[0]) < 0.3
    assert 0.1 < samples.var(0).sum() / covariance.trace() < 2


def test_dpir_at_one_level_is_the_map_estimate_of_the_blurred_prior(gaussian_case):
    """Its fixed point minimises the misfit with `x = z + N(0, sigma^2)` and `z` from the prior."""
    prior, problem, *_ = gaussian_case
    matrix, y = matrix_of(problem.operator, torch.zeros(1, 1, 4, 4)), flat(problem.y)
    noise = 0.1**2 * torch.eye(8) + 0.2**2 * matrix @ matrix.T
    expected = y @ torch.linalg.inv(matrix @ prior.covariance @ matrix.T + noise) @ matrix @ prior.covariance
    x = make_solver("dpir", nfe=300, sigma_start=0.2, sigma_end=0.2, weight=1)(problem, prior)
    assert gap(flat(x), expected) < 1e-3


def test_total_variation_agrees_with_scikit_image(device):
    y = torch.from_numpy(scans.phantom(24, 31)).float()[None, None] + 0.1 * torch.randn(1, 1, 24, 31)
    problem = Problem(Diagonal(torch.ones_like(y)).to(device), y.to(device), 0.1)
    x = make_solver("tv", weight=12, iterations=300)(problem)
    assert gap(x[0, 0], denoise_tv_chambolle(y[0, 0].double().numpy(), 0.12, 1e-9, 5000)) < 2e-3


@pytest.mark.parametrize("task", ["cdp", "osf"])
def test_hio_recovers_a_noise_free_image(task, device):
    x = (0.5 * torch.rand(1, 1, 12, 10) + 0.5) * (torch.rand(1, 1, 12, 10) < 0.5)
    x[..., [0, -1], [0, -1]] = 1  # it fills its frame, so that no shifted copy fits too
    x = (2 * x - 1).to(device)
    problem = type(TASKS[task])(TASKS[task].operator, 0).measure(x)
    assert gap(turned_like(make_solver("hio", beta=0.9, iterations=400)(problem), x), x) < 0.02


def test_hio_refuses_other_problems():
    with pytest.raises(InputError, match="phase retrieval"):
        make_solver("hio")(TASKS["denoise"].measure(torch.zeros(1, 3, 8, 8)))


def test_dps_refuses_a_prior_without_gradients():
    with pytest.raises(InputError, match="differentiate"):
        make_solver("dps")(TASKS["denoise"].measure(torch.zeros(1, 3, 8, 8)), lambda x, s: (x.detach(), s))


@pytest.mark.parametrize("name", ["dpir", "diffpir", "dds", "dps", "tv"])
def test_each_reconstructs_mri_and_ct_better_than_the_classical_method(name, device):
    keys, truth = scans.geometry(12), scans.phantom(48, 48)
    jobs = [
        (scans.kspace(truth[None]) * scans.lines(48), {}, "zero-filled", truth),
        (scans.counts(keys), {"geometry": keys}, "fbp", 1000 * (truth - 1)),
    ]
    for data, hints, classical, expected in jobs:
        ours, theirs = (
            reconstruct(data, solver=s, device=device, **hints).image[0] for s in (name, classical)
        )
        assert np.std(ours - expected) < 0.8 * np.std(theirs - expected)


@pytest.mark.parametrize("name", plugins.names(plugins.SOLVERS))
def test_every_tuning_and_preset_is_valid_and_yields_to_the_user(name):
    solver = make_solver(name)
    assert solver.tunings.keys() <= {*TASKS, "mri", "ct"}
    for preset in solver.presets:
        make_solver(name, preset)
    for task, options in solver.tunings.items():
        assert options.items() <= vars(make_solver(name, task=task)).items()
        if "sigma_start" in options:
            assert make_solver(name, task=task, sigma_start=7).sigma_start == 7
