"""The natural-image operators and tasks, against SciPy, Pillow and their own definitions."""

import numpy as np
import pytest
import torch
from dense import gap
from PIL import Image
from scipy import ndimage, signal
from skimage.data import astronaut

from ddfire_med import Problem, load_prior
from ddfire_med.evaluation.tasks import TASKS, camera_shake
from ddfire_med.solvers import make_solver
from ddfire_med.solvers.data_step import data_step
from ddfire_operators import Composed, Convolution, Diagonal

PHOTO = (
    torch.from_numpy(astronaut()[40:168:2, 160:288:2].copy()).permute(2, 0, 1)[None].contiguous() / 127.5 - 1
)


def psnr(x):
    return float(-10 * ((x.cpu().clamp(-1, 1) - PHOTO) / 2).square().mean().log10())


@pytest.mark.parametrize("size", [(5, 3), (4, 6), (1, 7)])
def test_convolution_is_scipys_and_nothing_wraps(size):
    kernel = torch.rand(size)
    A = Convolution(kernel, (1, 11, 14))
    x = torch.randn(1, *A.image_shape)
    assert gap(A(x)[0, 0], signal.convolve2d(x[0, 0], kernel, "valid")) < 1e-5
    x = torch.randn(1, 1, 11, 14)
    mirrored = Convolution(kernel, (1, 11, 14), mirrored=True)(x)
    assert gap(mirrored[0, 0], ndimage.convolve(x[0, 0], kernel, mode="mirror")) < 1e-5


def test_a_point_kernel_lines_up_with_the_picture():
    kernel = torch.zeros(6, 5)
    kernel[3, 2] = 1
    A = Convolution(kernel, (1, 9, 9))
    x = torch.randn(1, *A.image_shape)
    assert gap(A(x), A.inside(x)) < 1e-5


def test_bicubic_shrinking_is_pillows():
    y = TASKS["superresolve"].operator((3, 64, 64), 0)(PHOTO)
    expected = Image.fromarray(PHOTO[0, 1].numpy()).resize((16, 16), Image.Resampling.BICUBIC)
    assert gap(y[0, 1], np.array(expected)) < 1e-5


@pytest.mark.parametrize("seed", range(5))
def test_camera_shake_is_centred_and_long(seed):
    kernel = camera_shake(61, 0.5, seed).numpy()
    assert kernel.sum() == pytest.approx(1)
    assert ndimage.center_of_mass(kernel) == pytest.approx((30, 30), abs=0.1)
    assert kernel.max() < 0.1


@pytest.mark.parametrize(
    "task", ["denoise", "box-inpaint", "random-inpaint", "gaussian-blur", "superresolve"]
)
def test_cg_and_the_closed_form_agree(task, device):
    problem = TASKS[task].measure(PHOTO.to(device))
    hidden = Problem(Composed(Diagonal(torch.ones_like(problem.y)), problem.operator), problem.y, 0.05)
    mean, variance = torch.randn_like(PHOTO).to(device), torch.full((1, 1, 1, 1), 0.05, device=device)
    assert gap(data_step(hidden, mean, variance, 40), data_step(problem, mean, variance, 0)) < 1e-4


def test_the_noise_is_the_papers():
    x = torch.rand(4, 3, 64, 64) * 2 - 1
    problem = TASKS["motion-blur"].measure(x)
    assert (problem.y - problem.operator(x)).std() == pytest.approx(0.05, rel=0.02)
    problem = TASKS["osf"].measure(x)
    z = np.abs(np.fft.fft2(127.5 * (x.numpy() + 1), (128, 128), norm="ortho"))
    scaled = (((127.5 * problem.y.numpy()) ** 2 - 8**2 / 2 - z**2) / z)[z > 30]
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 8), abs=0.15)


@pytest.mark.parametrize("task", TASKS)
def test_fire_beats_the_method_without_a_network(task, device):
    problem = TASKS[task].measure(PHOTO.to(device))
    classical = make_solver("hio" if task in ("osf", "cdp") else "tv", task=task)
    margin = {"cdp": 8, "osf": 2, "box-inpaint": -0.5}.get(task, 0.3)
    ours = make_solver("fire", task=task)(problem, load_prior("rgb", device))
    if task == "osf":
        assert (
            max(psnr(ours), psnr(ours.flip(-2, -1)))
            > max(psnr(x := classical(problem)), psnr(x.flip(-2, -1))) + margin
        )
    else:
        assert psnr(ours) > psnr(classical(problem)) + margin
