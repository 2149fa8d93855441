"""Each likelihood's moments against brute-force integration of densities written with SciPy."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy import stats

from ddfire_med import InputError
from ddfire_med.likelihoods import (
    Likelihood,
    Magnitude,
    PoissonEmission,
    PoissonTransmission,
    Quantised,
    StudentT,
)


class Laplace(Likelihood):
    def log_density(self, y, z):
        return -(y - z).abs() / 0.02


class Gaussian(Likelihood):
    pooled = False

    def log_density(self, y, z):
        return -((y - z) ** 2) / (2 * 0.03**2)


def brute_force(log_density, mean, sigma, span=(-60, 60)):
    """Two million nodes over the span, and as many again over wherever the mass turns out to be."""
    for _ in range(2):
        z = np.linspace(*span, 200_001)
        with np.errstate(all="ignore"):
            values = np.nan_to_num(log_density(z), nan=-1e300) - ((z - mean) / sigma) ** 2 / 2
        held = np.flatnonzero(values > values.max() - 40)
        span = z[max(held[0] - 2, 0)], z[min(held[-1] + 2, len(z) - 1)]
    weights = np.exp(values - values.max())
    centre = np.average(z, weights=weights)
    return centre, np.average((z - centre) ** 2, weights=weights)


def poisson(count, rate):
    return count * np.log(rate) - rate


EDGES = [-1.0, 0.0, 0.001, 0.7]
SCALAR = {
    "transmission": (PoissonTransmission(300), [0, 1, 7, 300], lambda y, z: poisson(y, 300 * np.exp(-z))),
    "a million counts": (
        PoissonTransmission(2e6),
        [0, 1e6],
        lambda y, z: poisson(y, 2e6 * np.exp(-z)),
    ),
    "background and electronic noise": (
        PoissonTransmission(1e3, background=2, electronic_noise=3),
        [-4, 0, 5, 700],
        lambda y, z: poisson(y + 9, 1e3 * np.exp(-z) + 11),
    ),
    "emission": (
        PoissonEmission(20, background=1),
        [0, 1, 40],
        lambda y, z: poisson(y, (20 * z + 1).clip(1e-300)),
    ),
    "bright emission": (PoissonEmission(1e6), [1e6], lambda y, z: poisson(y, (1e6 * z).clip(1e-300))),
    "quantised": (
        Quantised(EDGES),
        [-5, -0.5, 0.0005, 0.3, 9],
        lambda y, z: np.where(np.digitize(z, EDGES) == np.digitize(y, EDGES), 0, -1e300),
    ),
    "one bit": (Quantised([0.0]), [-1, 1], lambda y, z: np.where(y * z > 0, 0, -1e300)),
    "student": (StudentT(0.05, 3), [0, 0.6, 50], lambda y, z: stats.t.logpdf(y - z, 3, scale=0.05)),
    "cauchy": (StudentT(0.01, 1), [0.1, 2], lambda y, z: stats.cauchy.logpdf(y - z, scale=0.01)),
    "a user's own": (Laplace(), [0, 0.6, 9], lambda y, z: stats.laplace.logpdf(y - z, scale=0.02)),
}


@pytest.mark.parametrize("name", SCALAR)
def test_moments_match_brute_force(name, device):
    likelihood, values, log_density = SCALAR[name]
    cases = list(product(values, [-0.2, 0.5, 6.0], [0.01, 0.1, 0.5, 3.0]))
    y, mean, sigma = torch.tensor(cases, dtype=torch.float64, device=device).T.contiguous()
    found = torch.stack(likelihood.moments(y, mean, sigma**2), dim=1).tolist()
    for (value, *belief), (centre, variance) in zip(cases, found, strict=True):
        expected, spread = brute_force(lambda z, value=value: log_density(value, z), *belief)
        if name == "emission" and value and 20 * expected + 1 < 0.15:
            continue  # the rate is softened below 0.1 counts
        assert abs(centre - expected) < 0.02 * spread**0.5, (value, belief)
        assert variance == pytest.approx(spread, rel=0.03), (value, belief)


@pytest.mark.parametrize(
    ("y", "mean", "variance"), list(product([0.0, 0.3, 40], [0j, 0.2 - 0.1j, 30j], [1e-3, 2]))
)
def test_magnitude_moments_match_a_sum_around_the_circle(y, mean, variance):
    arguments = torch.tensor([y]).double(), torch.tensor([mean]).cdouble(), torch.tensor([variance]).double()
    for circle, parts in ((np.exp(2j * np.pi * np.arange(100_000) / 100_000), 2), (np.array([1, -1]), 1)):
        z, belief = y * circle, mean if parts == 2 else mean.real
        exponent = -(abs(z - belief) ** 2) / (2 * variance)
        weights = np.exp(exponent - exponent.max())
        expected = np.average(z, weights=weights)
        middle = arguments[1] if parts == 2 else arguments[1].real
        centre, spread = Magnitude().moments(arguments[0], middle, arguments[2])
        assert centre.item() == pytest.approx(expected, rel=1e-5, abs=1e-6)
        assert spread.item() == pytest.approx(
            np.average(abs(z - expected) ** 2, weights=weights) / parts, 1e-4
        )


def test_a_gaussian_likelihood_gives_back_its_own_measurements_whatever_the_belief(device):
    y, mean = torch.randn(2, 2, 1, 500, device=device)
    z, variance = Gaussian().extrinsic(y, mean, torch.logspace(-6, 1, 500, device=device))
    torch.testing.assert_close(z, y, atol=2e-3, rtol=0)
    torch.testing.assert_close(variance, torch.full_like(y, 0.03**2), atol=0, rtol=5e-3)


@pytest.mark.parametrize(
    "likelihood", [*(case[0] for case in SCALAR.values()), Magnitude()], ids=[*SCALAR, "abs"]
)
def test_extreme_measurements_and_beliefs_give_finite_measurements_with_positive_variance(likelihood, device):
    cases = product([0.0, 1, 1e6], [-1e4, -30, 0, 30, 1e4], [0.0, 1e-12, 1e-4, 1, 1e6])
    z, variance = likelihood.extrinsic(*torch.tensor(list(cases), device=device).T[..., None].contiguous())
    assert z.isfinite().all()
    assert (variance.isfinite() & (variance > 0)).all()


def test_quantising_gives_the_middle_of_each_interval_and_saturates():
    levels = Quantised.uniform(2, -1, 1).quantise(torch.tensor([-7, -0.6, -0.1, 0.0, 0.49, 3]))
    assert levels.tolist() == [-0.75, -0.75, -0.25, 0.25, 0.25, 0.75]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Quantised([1, 0]),
        lambda: Quantised([]),
        lambda: Quantised.uniform(0, 0, 1),
        lambda: PoissonTransmission(0),
        lambda: PoissonEmission(1).check(torch.tensor([-1.0])),
        lambda: Magnitude().check(torch.tensor([-1.0])),
        lambda: StudentT(float("nan")),
    ],
)
def test_impossible_settings_and_data_are_refused(make):
    with pytest.raises(InputError):
        make()
