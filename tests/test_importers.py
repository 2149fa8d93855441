"""Other libraries' diffusion models against those libraries' own predictions."""

import json
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from unittest.mock import Mock

import numpy as np
import pytest
import scans
import torch
from dense import gap
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
from monai.networks import nets, schedulers
from PIL import Image
from safetensors.torch import save_file

from ddfire_med import DDfire, InputError, Problem, load_prior, reconstruct
from ddfire_med.priors.importers import from_adm
from ddfire_operators import Diagonal, Separable
from ddfire_operators.images import gaussian_blur

PREDICTIONS = ["epsilon", "v_prediction", "sample"]


def shaken(network):
    """Untrained networks end in zeros, which any adapter would get right."""
    for parameter in network.parameters():
        if not parameter.any():
            parameter.data.normal_(0, 0.05)
    return network.eval()


@torch.no_grad()
def assert_agrees(prior, predict, alphas_cumprod, shape, scale=1.0, offset=0.0):
    """`predict(x_t, t)` is the library's estimate of the clean image."""
    for step in (3, 150, 700):
        alpha, x_t = float(alphas_cumprod[step]), 0.5 * torch.randn(shape)
        expected = predict(x_t, step)
        estimate, variance = prior((x_t / alpha**0.5 - offset) / scale, (1 / alpha - 1) ** 0.5 / scale)
        assert gap(scale * estimate + offset, expected) < 1e-3
        assert ((variance > 0) & (variance <= 1.001 * (1 / alpha - 1) / scale**2)).all()


@pytest.mark.parametrize("prediction", PREDICTIONS)
def test_diffusers(prediction, tmp_path):
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    unet = UNet2DModel(16, block_out_channels=(32, 32), layers_per_block=1, **blocks).eval()
    scheduler = DDPMScheduler(
        prediction_type=prediction, beta_schedule="squaredcos_cap_v2", clip_sample=False
    )
    DDPMPipeline(unet, scheduler).save_pretrained(tmp_path)

    def predict(x, t):
        return scheduler.step(unet(x, t).sample, t, x).pred_original_sample

    for prior in (load_prior(tmp_path), load_prior(unet, scheduler=scheduler)):
        assert_agrees(prior, predict, scheduler.alphas_cumprod, (2, 3, 16, 16))
    assert prior(torch.randn(1, 3, 9, 13), 0.1)[0].shape == (1, 3, 9, 13)


@pytest.mark.parametrize("prediction", PREDICTIONS)
def test_monai(prediction, tmp_path):
    network = {
        "spatial_dims": 2,
        "in_channels": 1,
        "out_channels": 1,
        "channels": [8, 8],
        "num_res_blocks": 1,
    }
    network |= {"attention_levels": [False, False], "norm_num_groups": 4}
    unet, scheduler = nets.DiffusionModelUNet(**network), schedulers.DDPMScheduler(prediction_type=prediction)
    with pytest.raises(InputError, match="untrained"):
        load_prior(unet, scheduler=scheduler)
    torch.save(shaken(unet).state_dict(), tmp_path / "model.pt")
    manifest = {
        "network": network,
        "scheduler": {"prediction_type": prediction},
        "scale": 0.5,
        "offset": -0.3,
    }
    (tmp_path / "prior.json").write_text(json.dumps(manifest), "utf-8-sig")

    def predict(x, t):
        return scheduler.step(unet(x, torch.tensor([t] * len(x))), t, x)[1]

    for prior in (load_prior(tmp_path), load_prior(unet, scheduler=scheduler, scale=0.5, offset=-0.3)):
        assert_agrees(prior, predict, scheduler.alphas_cumprod, (2, 1, 16, 16), 0.5, -0.3)


def test_adm_matches_an_independent_implementation_of_the_ffhq_network(monkeypatch):
    folder = Path((find_spec("deepinv") or pytest.skip("needs deepinv")).origin).parent
    for name, path in (("deepinv", folder), ("deepinv.models", folder / "models")):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))  # its own __init__ needs torchvision
        sys.modules[name].__path__ = [str(path)]
    monkeypatch.setitem(sys.modules, "deepinv.utils.io", Mock())
    original = shaken(import_module("deepinv.models.diffunet").DiffUNet(pretrained=None))
    model, x, t = (
        from_adm.convert(dict(original.named_parameters())),
        torch.randn(1, 3, 64, 64),
        torch.tensor([321.0]),
    )
    with torch.no_grad():
        expected = original.forward_diffusion(x, t)
        assert expected.std() > 0.1
        assert gap(model.network(x, t).sample, expected) < 1e-4


def test_a_prior_on_magnitudes_reconstructs_complex_images():
    class Exact(torch.nn.Module):
        """The bundled CT prior, posing as a diffusers model that predicts the image."""

        class_embedding, inner = None, load_prior("ct")
        config = type("Config", (), {"in_channels": 1, "block_out_channels": [1], "sample_size": 64})

        def forward(self, x, t):
            sigma = torch.from_numpy(
                np.interp(t, range(1000), (1 / scheduler.alphas_cumprod - 1).sqrt())
            ).float()
            return self.inner(x * (1 + sigma.view(-1, 1, 1, 1) ** 2).sqrt(), sigma)[0]

    scheduler, image = DDPMScheduler(prediction_type="sample", clip_sample=False), scans.phantom(48, 48)[None]
    kspace = scans.kspace(image) * scans.lines(48, step=4)
    ours = reconstruct(kspace, prior=load_prior(Exact(), scheduler=scheduler)).image
    assert gap(ours, image) < 0.6 * gap(reconstruct(kspace, solver="cg-sense").image, image)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_a_bare_denoiser_gets_the_variance_of_its_exact_posterior(dtype):
    prior = load_prior(lambda noisy, sigma: noisy * 0.25 / (0.25 + sigma**2))
    sigma = torch.tensor([0.01, 0.3, 2.0]).view(3, 1, 1, 1)
    _, variance = prior(torch.randn(3, 1, 64, 64, dtype=dtype), sigma)
    torch.testing.assert_close(variance, 0.25 * sigma**2 / (0.25 + sigma**2), rtol=0.1, atol=0)


def test_checkpoints_cannot_run_code_and_typos_stay_off_the_network(tmp_path, monkeypatch):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"weight": Payload()}, tmp_path / "a.pt")
    save_file({"weight": torch.ones(1)}, tmp_path / "b.safetensors")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *a, **k: pytest.fail("asked the hub"))
    monkeypatch.chdir(tmp_path.parent)
    for source, cause in [
        (tmp_path / "a.pt", "could run code"),
        (tmp_path / "b.safetensors", "neither one of our priors"),
        (tmp_path, "exactly one checkpoint"),
        ("models/mine.safetensors", "not a file"),
        (f"{tmp_path.name}/mine", "not a file"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_prior(source)
    assert not (tmp_path / "ran").exists()


@pytest.fixture(scope="module")
def cifar():
    from huggingface_hub import snapshot_download

    try:
        folder = snapshot_download("google/ddpm-cifar10-32", allow_patterns=["*.json", "*.safetensors"])
    except Exception as error:
        pytest.skip(f"needs the Hugging Face hub: {error}")
    return load_prior("google/ddpm-cifar10-32"), folder


def test_cifar_predicts_what_its_own_scheduler_does(cifar):
    prior, folder = cifar
    unet, scheduler = UNet2DModel.from_pretrained(folder), DDPMScheduler.from_pretrained(folder)

    def predict(x, t):
        return scheduler.step(unet(x, t).sample, t, x).pred_original_sample

    assert_agrees(prior, predict, scheduler.alphas_cumprod, (1, 3, 32, 32))


@pytest.mark.parametrize("task", ["inpainting", "deblurring"])
def test_cifar_solves_with_ddfire_and_knows_its_error(task, cifar, shared):

    photos = [np.array(Image.open(p).resize((32, 32))) for p in sorted(shared.glob("real/photos/*.png"))[:2]]
    x, prior = torch.tensor(np.stack(photos)).permute(0, 3, 1, 2) / 127.5 - 1, cifar[0]
    estimate, variance = prior(x + 0.2 * torch.randn_like(x), 0.2)
    assert variance.mean().sqrt().item() == pytest.approx((estimate - x).std().item(), rel=0.35)
    mask = (torch.rand(1, 1, 32, 32) < 0.4).float().expand(1, 3, 32, 32)
    A = Diagonal(mask) if task == "inpainting" else Separable(*[gaussian_blur(32, 1.2)] * 2, channels=3)
    y = A(x) + 0.01 * torch.randn_like(x) * (mask if task == "inpainting" else 1)
    assert gap(DDfire()(Problem(A, y, 0.01), prior), x) < 0.8 * gap(y, x)
