import numpy as np
import pytest
import scans
import sigpy.mri
import torch
from dense import gap

from ddfire_med import FIRE, InputError, Problem, load_prior
from ddfire_med.prepare.mri.calibration import calibration_block
from ddfire_med.prepare.mri.coil_maps import coil_maps
from ddfire_med.prepare.mri.espirit import Espirit
from ddfire_med.prepare.mri.noise import noise_covariance, whitening
from ddfire_operators import NonCartesianSense, NonuniformFourier, Sense, SigPyOperator


@pytest.mark.parametrize("size", [(16, 16), (15, 22), (18, 13)])
@pytest.mark.parametrize("mask_rows", [1, None], ids=["lines", "points"])
def test_sense_equals_sigpy(size, mask_rows, device):
    maps = torch.randn(2, 4, *size, dtype=torch.complex64)
    mask = torch.randint(3, (mask_rows or size[0], size[1])).float()  # 2 is two averages
    x, y = torch.randn(2, 1, *size, dtype=torch.complex64), torch.randn_like(maps)
    ours = Sense(maps, mask).to(device)
    for i in range(2):
        theirs = sigpy.mri.linop.Sense(maps[i].numpy(), weights=mask.expand(size).numpy())
        assert gap(ours(x.to(device))[i], theirs(x[i, 0].numpy())) < 1e-5
        assert gap(ours.adjoint(y.to(device))[i, 0], theirs.H(y[i].numpy())) < 1e-5
        assert gap(ours.normal(x.to(device))[i, 0], theirs.N(x[i, 0].numpy())) < 1e-5


@pytest.mark.parametrize("size", [(64, 64), (57, 46)])
def test_espirit_agrees_with_sigpy(size, device):
    images = np.stack([scans.phantom(*size), scans.phantom(*size)[::-1] ** 2])
    kspace = scans.kspace(images, coils=8, sigma=0.003)
    calibration = torch.from_numpy(sigpy.resize(kspace, (2, 8, 24, 24))).to(device)
    maps, eigenvalues = (x[:, 0].cpu().numpy() for x in Espirit(calibration, threshold=0.02).maps(size))
    for i, inside in enumerate(images > 0.05):
        app = sigpy.mri.app.EspiritCalib(kspace[i], crop=0, output_eigenvalue=True, show_pbar=False)
        their_maps, their_eigenvalues = app.run()
        # Maps are defined up to a phase in each pixel.
        assert abs((maps[i] * their_maps.conj()).sum(0))[inside].min() > 0.9999
        assert abs(eigenvalues[i] - their_eigenvalues[0])[inside].max() < 1e-3


@pytest.mark.parametrize(("central", "sigma"), [(8, 0.01), (24, 0.3)], ids=["8 lines", "heavy noise"])
def test_maps_match_the_true_coils_over_the_whole_object(central, sigma):
    image = scans.phantom(64, 64, discs=[(0, 0, 0.4, 1), (0, 0, 0.28, -0.98)])  # dark inside
    calibration = sigpy.resize(scans.kspace(image[None], 8, sigma), (1, 8, 40, central))
    ((_, maps),) = coil_maps(torch.from_numpy(calibration), torch.tensor([sigma]), image.shape)
    assert maps.shape[1] == 1
    assert (
        abs((maps[0, 0].numpy() * sigpy.mri.birdcage_maps((8, 64, 64)).conj()).sum(0))[image > 0].min() > 0.9
    )


def test_calibration_block_is_fully_sampled():
    mask = np.tile(scans.lines(64, step=4, central=10), (30, 1))
    assert calibration_block(mask) == (slice(0, 30), slice(27, 37))
    with pytest.raises(InputError, match="fully sampled centre"):
        calibration_block(np.tile(np.arange(64) % 2 == 0, (30, 1)))


@pytest.mark.parametrize("points", [False, True], ids=["lines", "points"])
def test_whitening_finds_unequal_correlated_noise(points, device):
    mixing = (np.eye(6) + 0.2 * scans.complex_noise((6, 6), 1)) * np.linspace(1, 2, 6)[:, None]
    noise = np.einsum("ab,nbhw->nahw", 0.02 * mixing, scans.complex_noise((1, 6, 200, 180)))
    mask = torch.rand(200, 180) < 0.3 if points else torch.from_numpy(scans.lines(180)).expand(200, 180)
    kspace = (
        torch.from_numpy((scans.kspace(scans.phantom(200, 180)[None], sigma=0) + noise).astype("c8")) * mask
    )
    radius = torch.hypot(torch.arange(-100.0, 100)[:, None], torch.arange(-90.0, 90)).to(device)
    whiten, unwhiten, sigma = (
        x[0].cpu() for x in whitening(noise_covariance(kspace.to(device), mask.to(device), radius))
    )
    assert sigma.item() == pytest.approx(noise.real.std(), rel=0.1)
    whitened = whiten.numpy() @ noise.reshape(6, -1)
    spread = np.sqrt(np.linalg.eigvalsh(np.cov(whitened)) / 2) / sigma.item()
    assert spread.min() > 0.75
    assert spread.max() < 1.25
    assert gap(unwhiten @ whiten, torch.eye(6)) < 1e-5


@pytest.mark.parametrize("size", [(16, 16), (15, 22)])
def test_nonuniform_fourier_is_the_direct_sum(size, device):
    trajectory, x = torch.rand(30, 4, 2) - 0.5, torch.randn(2, 3, *size, dtype=torch.complex64)
    rows, columns = (
        torch.exp(-2j * np.pi * trajectory[..., a, None] * (torch.arange(n) - n // 2))
        for a, n in enumerate(size)
    )
    expected = torch.einsum("srh,srw,bchw->bcsr", rows, columns, x) / np.prod(size) ** 0.5
    assert gap(NonuniformFourier(trajectory, size).to(device)(x.to(device)), expected) < 5e-5


def test_non_cartesian_sense_agrees_with_sigpy():
    maps, x = torch.randn(4, 32, 26, dtype=torch.complex64), torch.randn(1, 1, 32, 26, dtype=torch.complex64)
    coordinates = sigpy.mri.radial((20, 64, 2), (32, 26))
    theirs = sigpy.mri.linop.Sense(maps.numpy(), coord=coordinates)
    ours = NonCartesianSense(maps, torch.from_numpy(coordinates / (32, 26)))
    assert gap(ours(x)[0], theirs(x[0, 0].numpy())) < 0.015  # SigPy's own error is 0.7%


def test_a_sigpy_linop_reconstructs_like_our_own_operator(device):
    maps, mask = (
        sigpy.mri.birdcage_maps((4, 32, 32)).astype("c8"),
        np.tile(scans.lines(32, central=6), (32, 1)),
    )
    ours = Sense(torch.from_numpy(maps), torch.from_numpy(mask)).to(device)
    place = sigpy.Device(0 if device.type == "cuda" and sigpy.config.cupy_enabled else -1)
    linop = sigpy.mri.linop.Sense(
        sigpy.to_device(maps, place), weights=sigpy.to_device(mask.astype("f4"), place)
    )
    y = ours(torch.from_numpy(scans.phantom(32, 32)).to(device, torch.complex64)[None, None])
    solver, prior = FIRE(sigma_end=0.01), load_prior("mri", device)
    results = [solver(Problem(A, y, 0.01), prior) for A in (SigPyOperator(linop).to(device), ours)]
    assert gap(*results) < 0.02


@pytest.mark.parametrize(("coils", "tolerance"), [(5, 1e-5), (24, 2e-3)])
def test_the_compact_form_has_the_same_normal_equations(coils, tolerance, device):
    maps = torch.from_numpy(sigpy.mri.birdcage_maps((coils, 21, 30)))
    A = Sense(maps, torch.arange(30) % 4 // 2 * (1 + torch.arange(30) % 2)).to(device)
    x = torch.randn(2, 1, 21, 30, dtype=torch.complex64, device=device)
    y = A(x) + 0.1 * A.fourier(torch.randn(2, coils, 21, 30, dtype=x.dtype, device=device))
    small, fewer = A.compact(y)
    assert fewer.shape == (2, min(coils, 8), 21, 14)
    assert gap(small.normal(x), A.normal(x)) < tolerance
    assert gap(small.adjoint(fewer), A.adjoint(y)) < 10 * tolerance
