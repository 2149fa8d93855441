"""FIRE and DDfire with likelihoods other than the Gaussian."""

from dataclasses import dataclass

import numpy as np
import pytest
import scans
import torch
from PIL import Image
from pydicom import dcmread
from pydicom.data import get_testdata_file

from ddfire_med import FIRE, DDfire, Problem, Solver, load_prior, reconstruct
from ddfire_med.io.ct.geometry import GeometryFile
from ddfire_med.likelihoods import (
    Likelihood,
    Magnitude,
    PoissonEmission,
    PoissonTransmission,
    Quantised,
    Shifted,
    StudentT,
)
from ddfire_operators import Diagonal, LinearOperator, Matrix, Projector


class Coded(LinearOperator):
    """Random phases and then a Fourier transform. Its real form is orthogonal, with random signs."""

    def __init__(self, shape, masks=0):
        super().__init__(shape)
        turns = torch.rand(masks, *shape) if masks else torch.randint(2, (1, *shape)) / 2
        self.register_buffer("codes", torch.exp(2j * torch.pi * turns) / len(turns) ** 0.5)
        self.real = not masks

    def forward(self, x):
        z = torch.fft.fft2(self.codes * x[:, None], norm="ortho")
        return z.real + z.imag if self.real else z

    def adjoint(self, y):
        z = torch.fft.ifft2(y * (1 + 1j) if self.real else y, norm="ortho")
        return (self.codes.conj() * z).real.sum(1)


def psnr(x, truth):
    return float(-10 * ((x.cpu() - truth) / 2).square().mean().log10())


@pytest.fixture(scope="module")
def photo():
    pixels = dcmread(get_testdata_file("examples_rgb_color.dcm", download=False)).pixel_array
    crop = np.array(Image.fromarray(pixels[50:210, 80:240]).resize((64, 64)))
    return torch.from_numpy(crop).permute(2, 0, 1)[None] / 160 - 0.6


@pytest.mark.parametrize(
    "solver", [FIRE(), DDfire(), FIRE.preset("published")], ids=["fire", "ddfire", "paper"]
)
def test_a_gaussian_log_density_gives_what_gaussian_noise_does(solver, device):
    class Gaussian(Likelihood):
        def log_density(self, y, z):
            return -((y - z) ** 2) / (2 * 0.04**2)

        def approximate(self, y, vague):
            return y, y.new_full((1, 1), 0.04**2)

    def prior(noisy, sigma):
        return noisy / (1 + sigma**2), sigma**2 / (1 + sigma**2)

    A = Matrix(torch.randn(30, 36) / 6, (1, 6, 6)).to(device)
    y = A(torch.randn(2, 1, 6, 6, device=device))
    expected = solver(Problem(A, y, 0.05), prior)
    torch.testing.assert_close(solver(Problem(A, y, 0.03, Gaussian()), prior), expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("bits", [1, 2, 3])
def test_the_quantised_likelihood_beats_gaussian_noise_of_any_level(bits, shared):
    files = sorted(shared.glob("real/photos/*.png"))[1::4]
    x = torch.from_numpy(np.stack([np.array(Image.open(file))[80:176, 80:176] for file in files]))
    x, A, prior = x.permute(0, 3, 1, 2) / 127.5 - 1, Coded((3, 96, 96)), load_prior("rgb")
    spread = float(A(x).std())
    levels = Quantised.uniform(bits, *(sign * [1.6, 2.0, 2.35][bits - 1] * spread for sign in (-1, 1)))
    y = levels.quantise(A(x) + 0.02 * torch.randn_like(A(x)))
    fire, error = FIRE(cg_iterations=3), float((y - A(x)).std())
    ours = psnr(fire(Problem(A, y, 0.02, levels), prior), x)
    theirs = [psnr(fire(Problem(A, y, factor * error), prior), x) for factor in (0.6, 0.8, 1, 1.3)]
    print(f"{bits} bits: {ours:.2f} dB; as Gaussian {np.round(theirs, 2)}")
    assert ours > max(theirs) + 2


@pytest.mark.parametrize("solver", [FIRE, DDfire])
def test_phase_is_retrieved_from_coded_diffraction(solver, photo, device):
    A = Coded((3, 64, 64), masks=4).to(device)
    offset = A(torch.ones_like(photo).to(device))
    y = (A(photo.to(device)) + offset + 0.02 * torch.randn_like(offset)).abs()
    x = solver(cg_iterations=3)(Problem(A, y, 0.02, Shifted(Magnitude(), offset)), load_prior("rgb", device))
    assert psnr(x, photo) > 32


def test_heavy_tails_ignore_outliers(photo, device):
    y = photo + 0.03 * torch.distributions.StudentT(1.0).sample(photo.shape)
    problem = Problem(Diagonal(torch.ones_like(photo)).to(device), y.to(device), likelihood=StudentT(0.03, 1))
    robust, plain = (psnr(FIRE(glm=glm)(problem, load_prior("rgb", device)), photo) for glm in (True, False))
    assert robust > max(plain + 5, 26)


@pytest.mark.parametrize("peak", [2, 30])
def test_emission_counts_are_denoised_without_bias(peak, photo, device):
    counts = torch.poisson(peak * (photo + 1) / 2).to(device)
    problem = Problem(Diagonal(torch.ones_like(counts)), counts, 0, PoissonEmission(peak / 2, peak / 2))
    x = FIRE()(problem, load_prior("rgb", device)).cpu()
    assert psnr(x, photo) > psnr(2 * counts / peak - 1, photo) + 7
    assert abs(x.mean() - photo.mean()) < 0.03


def test_at_300_photons_poisson_beats_the_logarithm_and_keeps_water_right(device):
    keys = scans.geometry(180, incident_counts=300, pixel_mm=7.0, detector_spacing_mm=7.0)
    counts, truth = scans.counts(keys, 2, size_mm=336), 1000 * (scans.phantom(48, 48) - 1)
    assert (counts == 0).mean() > 0.03
    poisson, logarithm = (
        reconstruct(counts, geometry=keys, glm=glm, device=device).image - truth for glm in (True, False)
    )
    assert 20 * np.log10(logarithm.std() / poisson.std()) > 1
    assert abs(poisson[:, truth == 0].mean()) < 10


def test_rays_that_miss_the_image_do_not_drown_the_others():
    keys = scans.geometry(detectors=101)
    A = Projector(GeometryFile(**keys).geometry()).weighted(torch.tensor(scans.WATER))
    problem = Problem(A, torch.from_numpy(scans.counts(keys))[None], likelihood=PoissonTransmission(1e5))
    assert psnr(FIRE()(problem, load_prior("ct")), torch.from_numpy(scans.phantom(48, 48))) > 28


def test_a_solver_that_knows_no_likelihoods_is_given_a_gaussian_problem():
    @dataclass(frozen=True)
    class Own(Solver):
        def solve(self, problem, prior, noise):
            assert problem.likelihood is None
            return problem.operator.direct_inverse(problem.y)

    keys = scans.geometry()
    ours, fbp = (reconstruct(scans.counts(keys), geometry=keys, solver=s).image for s in (Own(), "fbp"))
    np.testing.assert_array_equal(ours, fbp)
