"""FIRE and DDfire against what theory says of them, with Gaussian and ideal denoisers."""

from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import torch
from dense import blank, flat, gap, matrix_of, posterior, white
from hypothesis import given, settings
from hypothesis import strategies as st
from test_operators import OPERATORS
from torch.utils._python_dispatch import TorchDispatchMode

from ddfire_med import FIRE, DDfire, InputError, Problem, Solver, SolverError, load_prior
from ddfire_med.solvers import Noise
from ddfire_med.solvers.fire import residual_variance
from ddfire_med.solvers.renoising import svd, svd_free
from ddfire_med.solvers.schedules import Run, geometric, share_calls
from ddfire_operators import Matrix

SAMPLES = 12_000


def measured(A, x, sigma):
    y = A(x)
    return Problem(A, y + sigma * white(y) * (y != 0), sigma)


class Oracle:
    """A denoiser that knows the truth, and errs independently with variance `variance(sigma)`."""

    def __init__(self, truth, variance):
        self.truth, self.variance, self.calls = truth, variance, []

    def __call__(self, noisy, sigma):
        self.calls.append((noisy, sigma))
        return self.truth + self.variance(sigma).sqrt() * white(noisy), self.variance(sigma)


class Gaussian:
    """The exact denoiser for Gaussian images of 4 x 4, with `correlation` between neighbours."""

    def __init__(self, correlation):
        position = torch.cartesian_prod(torch.arange(4.0), torch.arange(4.0)).double()
        self.covariance = 0.25 * correlation ** torch.cdist(position, position)
        self.powers, self.basis = torch.linalg.eigh(self.covariance.float())

    def draw(self, count):
        return ((torch.randn(count, 16) * self.powers.sqrt()) @ self.basis.T).view(-1, 1, 4, 4)

    def __call__(self, noisy, sigma):
        shrink = self.powers / (self.powers + sigma.view(-1, 1) ** 2)
        estimate = ((noisy.flatten(1) @ self.basis) * shrink) @ self.basis.T
        return estimate.view_as(noisy), ((self.powers * (1 - shrink)) @ self.basis.T**2).view(-1, 1, 4, 4)


@pytest.mark.parametrize("name", ["matrix", "sense columns", "weighted"])
def test_renoised_error_is_white_for_any_operator_and_variance_map(name):
    A = OPERATORS[name]((4, 5))
    truth, shares = white(blank(A, SAMPLES)), 0.02 + 0.4 * torch.rand(1, 1, 4, 5)
    oracle = Oracle(truth, lambda sigma: shares * sigma**2)
    solver = FIRE(
        nfe=3, sigma_start=1, sigma_end=0.49, variance="prior", quiet=0, flips=False, cg_iterations=25
    )
    solver(measured(A, truth, 0.3), oracle)
    for r, sigma in oracle.calls[1:]:
        covariance = flat((r - truth) / sigma).T.cov()
        assert (covariance - torch.eye(len(covariance))).abs().max() < 0.05


@pytest.mark.parametrize("name", ["matrix", "fourier points"])
def test_svd_noise_completes_the_error_to_white(name):
    A, nu, sigma = OPERATORS[name]((5, 6)), torch.full((1, 1, 1, 1), 0.3), torch.full((1, 1, 1, 1), 0.6)
    problem, matrix = Problem(A, A(blank(A)), 0.5), matrix_of(A, blank(A))
    identity = torch.eye(matrix.shape[1]).double()
    _, error = posterior(matrix, flat(problem.y), 0.5, flat(blank(A)), 0.3 * identity)
    colour = matrix_of(lambda e: svd(problem, nu, sigma, e, None)[1], blank(A))
    assert gap(error + colour @ colour.T, 0.36 * identity) < 1e-4


def test_svd_free_noise_is_exact_when_all_singular_values_are_equal_or_zero():
    A = Matrix(3 * torch.linalg.qr(torch.randn(12, 5)).Q.T, (1, 3, 4))
    problem, nu, sigma = Problem(A, torch.zeros(SAMPLES, 5), 0.5), torch.tensor(0.3), torch.tensor(0.6)
    _, error = posterior(
        A.matrix.double(), torch.zeros(5), 0.5, torch.zeros(12).double(), 0.3 * torch.eye(12).double()
    )
    _, added = svd_free(problem, nu, sigma, white(blank(A, SAMPLES)), Noise(0, range(SAMPLES)))
    assert gap(error + flat(added).T.cov(), 0.36 * torch.eye(12)) < 0.03


@pytest.mark.parametrize("name", ["matrix", "sense columns", "fourier points", "parallel"])
def test_the_published_variance_estimate_is_unbiased(name):
    A = OPERATORS[name]((9, 8))
    truth = white(blank(A, 4000))
    noise_sigma = 0.2 * (A.trace() / A.measurements()).sqrt().item()  # half of the residual is noise
    estimates = residual_variance(measured(A, truth, noise_sigma), truth + 0.2 * white(truth))
    assert estimates.mean().item() == pytest.approx(0.04, rel=0.04)


@pytest.mark.parametrize("renoise", ["svd", "svd-free", "coloured"])
def test_published_fire_converges_with_the_ideal_denoiser(renoise):
    A = Matrix(torch.randn(300, 576) / 24, (1, 24, 24))
    truth = white(blank(A, 8))
    oracle = Oracle(truth, lambda sigma: 0.25 * sigma**2)
    solver = FIRE.preset("published", nfe=30, sigma_start=100, sigma_end=1e-3, renoise=renoise)
    assert gap(solver(measured(A, truth, 1e-3), oracle), truth) < 1e-3
    # The theorem's premise must hold all the way: the denoiser gets the noise that it is told of.
    tolerance = 0.15 if renoise == "svd-free" else 0.05  # it is an approximation
    for r, sigma in oracle.calls:
        assert ((r - truth) / sigma).std().item() == pytest.approx(1, abs=tolerance)


def test_published_sigma_waits_for_a_poor_denoiser():
    A = Matrix(torch.randn(300, 576) / 24, (1, 24, 24))
    truth = white(blank(A))
    oracle = Oracle(truth, lambda sigma: torch.full_like(sigma, 0.04))
    FIRE.preset("published")(measured(A, truth, 0.01), oracle)
    assert oracle.calls[-1][1].item() == pytest.approx(0.2, rel=0.15)


def gaussian_case(prior, count, repeated=False):
    A = Matrix(torch.randn(7, 16) / 4, (1, 4, 4))
    truth = prior.draw(1 if repeated else count)
    y = measured(A, truth, 0.02).y.expand(count, -1)
    exact = posterior(A.matrix.double(), flat(y), 0.02, torch.zeros(16).double(), prior.covariance)
    return Problem(A, y, 0.02), flat(truth), *exact


def test_fire_is_as_close_to_the_truth_as_a_posterior_sample_or_closer():
    prior = Gaussian(correlation=0.6)
    problem, truth, mean, _ = gaussian_case(prior, 1000)
    error = (flat(FIRE(flips=False)(problem, prior)) - truth).square().mean()
    assert 1 <= error / (mean - truth).square().mean() < 2


def test_ddfire_samples_the_exact_posterior_where_its_gaussian_belief_is_exact():
    prior = Gaussian(correlation=0)
    problem, _, mean, covariance = gaussian_case(prior, 2000, repeated=True)
    solver = DDfire(nfe=152, levels=150, delta=0.99, sigma_start=10, eta=1, variance="prior", flips=False)
    samples = flat(solver(problem, prior))
    assert gap(samples.mean(0), mean[0]) < 0.08
    assert gap(samples.T.cov(), covariance) < 0.12


@settings(max_examples=200, deadline=None, derandomize=True)
@given(levels=st.integers(2, 700), delta=st.floats(0, 0.99), spare=st.integers(0, 1000))
def test_the_schedule_meets_its_budget(levels, delta, spare):
    sigmas, single = geometric(157, 0.01, levels), 1 + int(delta * (levels - 1))
    budget = 2 * levels - single + spare
    calls, rho = share_calls(sigmas, delta, budget)
    assert sum(calls) == budget
    assert calls[-single:] == [1] * single
    assert calls == sorted(calls, reverse=True)
    assert all(
        s**2 / rho ** (n - 1) <= sigmas[-single] ** 2 * (1 + 1e-9) for s, n in zip(sigmas, calls, strict=True)
    )
    with pytest.raises(ValueError, match="network calls or more"):
        share_calls(sigmas, delta, 2 * levels - single - 1)


@pytest.mark.parametrize("kind", [FIRE, DDfire])
@pytest.mark.parametrize("nfe", [1, 2, 3, 4, 25])
@pytest.mark.parametrize("published", [False, True])
def test_solvers_make_exactly_the_calls_asked_for(kind, nfe, published):
    A = OPERATORS["parallel"]((7, 6))
    oracle = Oracle(torch.ones(1, 1, 1, 1), lambda sigma: 0.1 * sigma**2)
    (kind.preset("published", nfe=nfe) if published else kind(nfe=nfe))(
        measured(A, blank(A) + 1, 0.1), oracle
    )
    assert len(oracle.calls) == nfe


@contextmanager
def no_synchronisation(device):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            results = args and any(isinstance(x, torch.Tensor) for x in args)
            if results and function.overloadpacket.__name__ in ("_local_scalar_dense", "nonzero", "equal"):
                raise RuntimeError(f"{function} would be synchronizing")
            return function(*args, **kwargs or {})

    if device.type == "cpu":
        with Watch():
            yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(
    ("name", "prior"), [("sense columns", "mri"), ("fourier lines", "mri"), ("weighted", "ct")]
)
@pytest.mark.parametrize(
    "solver", [FIRE(), DDfire(), FIRE.preset("published")], ids=["fire", "ddfire", "published"]
)
def test_the_loop_never_waits_for_the_device(name, prior, solver, device):
    A = OPERATORS[name]((16, 16)).to(device)
    x, prior, noise = white(blank(A, 2)), load_prior(prior, device), Noise(0, range(2), device)
    problem = measured(A, x, 0.1)
    with no_synchronisation(device):
        result = solver.iterate(problem, prior, noise, x, Run(1.0, 4.0, 5))
        with pytest.raises(RuntimeError, match="synchronizing"):
            result.abs().sum().item()


def test_no_solver_returns_nan_silently():
    @dataclass(frozen=True)
    class Plugin(Solver):
        def solve(self, problem, prior, noise):
            return problem.y / 0 * 0

    problem = Problem(OPERATORS["matrix"]((3, 3)), torch.ones(1, 20), 0.1)
    for solver in (FIRE(nfe=3), DDfire(nfe=3), FIRE.preset("published", nfe=3), Plugin()):
        with pytest.raises(SolverError, match="NaN"):
            solver(problem, lambda noisy, sigma: (noisy * torch.nan, sigma**2))


@pytest.mark.parametrize(
    "options",
    [
        {"nfe": 0},
        {"nfe": 2.5},
        {"sigma_end": 9},
        {"quiet": float("nan")},
        {"variance": "other"},
        {"renoise": "svd"},
        {"levels": 26},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        DDfire(**options)


@pytest.mark.parametrize(
    ("renoise", "low", "high"), [("coloured", 0.9, 1.1), ("white", 1.15, 2), ("none", 0, 0.4)]
)
def test_only_coloured_noise_gives_the_prior_the_level_it_is_told(renoise, low, high):
    A = Matrix(torch.randn(200, 400) / 20, (1, 20, 20))
    prior = Oracle(truth := white(blank(A, 20)), lambda sigma: 0.3 * sigma**2)
    FIRE.preset("published", nfe=8, sigma_end=0.1, renoise=renoise)(measured(A, truth, 0.05), prior)
    for noisy, sigma in prior.calls[1:]:
        assert low < (noisy - truth).var() / sigma.square().mean() < high


def test_a_large_budget_is_shared_between_runs_whose_errors_average_out():
    A = OPERATORS["weighted"]((8, 8))
    truth = white(blank(A, 200))
    problem, errors = measured(A, truth, 3.0), []
    for run_length in (0, 5):
        oracle = Oracle(truth, lambda sigma: 0.01 + 0 * sigma)
        solver = FIRE(nfe=23, run_length=run_length, variance="prior", quiet=0, flips=False)
        errors.append(gap(solver(problem, oracle), truth))
        assert len(oracle.calls) == 23
    assert errors[1] == pytest.approx(errors[0] / 2, rel=0.1)
