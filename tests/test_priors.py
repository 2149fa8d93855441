import json

import numpy as np
import pytest
import torch
from dense import flat, white
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from ddfire_med import InputError, load_prior
from ddfire_med.evaluation import demo
from ddfire_med.priors import BUNDLED, trained

# Root mean square error at sigma 0.02, 0.1 and 0.5, each with the network's own prediction of it.
CHECK_VALUES = {
    "ct": [(0.0131, 0.0131), (0.0331, 0.0319), (0.0671, 0.0608)],
    "mri": [(0.0079, 0.0078), (0.0218, 0.0216), (0.0470, 0.0461)],
    "rgb": [(0.0124, 0.0125), (0.0365, 0.0371), (0.0846, 0.0830)],
}


def errors(prior, x, sigma):
    estimate, variance = prior(x + sigma * white(x), sigma)
    return flat(estimate - x).square().mean().sqrt().item(), variance.mean().sqrt().item()


@pytest.mark.parametrize("name", CHECK_VALUES)
def test_check_values(name, shared, device):
    if name == "rgb":
        photos = [np.asarray(Image.open(path)) for path in sorted((shared / "real/photos").glob("*.png"))]
        x = torch.from_numpy(np.stack(photos)).permute(0, 3, 1, 2) / 127.5 - 1
    else:
        x = torch.from_numpy(np.load(shared / "cases" / name / "reference.npy"))[:, None]
        x = 1 + x / 1000 if name == "ct" else 1e4 * x + 0j
    prior = load_prior(name, device)
    for sigma, expected in zip((0.02, 0.1, 0.5), CHECK_VALUES[name], strict=True):
        assert errors(prior, x.to(device), sigma) == pytest.approx(expected, rel=0.02)


def test_priors_denoise_real_images_and_know_their_error(device):
    mri, ct = (
        torch.from_numpy(case.reference).to(device)[None, None] for case in (demo.mri_case(), demo.ct_case())
    )
    for name, x in (("mri", mri / mri.quantile(0.99) + 0j), ("ct", 1 + ct / 1000)):
        error, predicted = errors(load_prior(name, device), x, 0.1)
        assert error < 0.04
        assert predicted == pytest.approx(error, rel=0.2)


def test_each_file_describes_itself():
    channels = {name: load_prior(path).description.channels for name, path in BUNDLED.items()}
    plain = {"ct": ("attenuation",), "mri": ("real", "imaginary"), "rgb": ("red", "green", "blue")}
    assert channels == plain | {"ct-fire": plain["ct"], "mri-fire": plain["mri"]}
    assert load_prior("rgb").description.sigma_range == (0.005, 80)


@pytest.mark.parametrize("size", [(1, 1), (3, 40), (8, 9), (33, 17)])
@pytest.mark.parametrize("sigma", [0.0, 0.1, 157.0])
def test_any_size_and_sigma_gives_finite_values(size, sigma, device):
    noisy = sigma * torch.randn(2, 1, *size, device=device)
    estimate, variance = load_prior("ct", device)(noisy, sigma)
    assert estimate.shape == variance.shape == noisy.shape
    assert estimate.abs().max() < 10
    assert 0 < variance.min() <= variance.max() < 20


def test_tiles_match_the_whole_image(monkeypatch):
    prior, noisy = load_prior("ct", dtype=torch.float32), torch.rand(1, 1, 40, 601)
    whole = prior(noisy, 0.3)
    monkeypatch.setattr(trained, "TILE", 160)
    torch.testing.assert_close(prior(noisy, 0.3), whole, atol=1e-3, rtol=0)


def test_the_wrong_kind_of_image_is_refused():
    with pytest.raises(InputError, match="'mri' takes complex"):
        load_prior("mri")(torch.zeros(1, 1, 16, 16), 0.1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": "2"}, "format_version"),
        ({"sigma_range": "wide"}, "sigma_range"),
        ({"network": json.dumps({"name": "unet", "widths": [60_000, 8], "depths": [1, 1]})}, "do not fit"),
        ({"network": json.dumps({"name": "unet", "widths": [8, 8], "depths": [1]})}, "depth"),
    ],
)
def test_a_file_that_misdescribes_itself_is_refused(changes, cause, tmp_path):
    with safe_open(BUNDLED["ct"], "pt") as file:
        save_file(load_file(BUNDLED["ct"]), tmp_path / "mine", file.metadata() | changes)
    with pytest.raises(InputError, match=f"mine: .*{cause}"):
        load_prior(tmp_path / "mine")


def test_missing_and_truncated_files_are_named(tmp_path):
    (tmp_path / "cut").write_bytes(BUNDLED["ct"].read_bytes()[:100_000])
    for source in (tmp_path / "cut", "brain"):
        with pytest.raises(InputError, match=f"{source}: not a"):
            load_prior(source)
