"""`restore` on PNG, JPEG and TIFF, read back with other libraries."""

import json

import imagecodecs
import numpy as np
import pictures
import pytest
import tifffile
from pictures import run
from PIL import Image, ImageCms, ImageOps
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve
from skimage.data import astronaut

from ddfire_med import InputError, restore
from ddfire_med.io.images import tiles
from ddfire_med.io.images.pictures import read_picture

PHOTO = astronaut()[30:158:2, 140:300:2]
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def noisy(pixels=PHOTO, sigma=15):
    return (
        (pixels + np.random.default_rng(0).normal(0, sigma, pixels.shape)).clip(0, 255).round().astype("u1")
    )


def psnr(pixels, truth=PHOTO):
    return -10 * np.log10(np.mean((np.asarray(pixels, float) - truth) ** 2) / 255**2)


def restored(path, *flags):
    assert run("restore", path, "--out", path.parent / "out", *flags) == 0
    return (
        path.parent
        / "out"
        / json.loads((path.parent / f"out/{path.stem}.json").read_text())["output"]["image"]
    )


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("RGB", "a.png"),
        ("L", "a.png"),
        ("RGBA", "a.png"),
        ("LA", "a.png"),
        ("RGB", "a.jpg"),
        ("L", "a.jpg"),
        ("RGBA", "a.tif"),
    ],
)
def test_a_picture_comes_back_of_the_same_kind_and_cleaner(mode, name, tmp_path):
    clean = np.array(Image.fromarray(PHOTO).convert(mode.removesuffix("A")))
    image, alpha = Image.fromarray(noisy(clean)), np.arange(64 * 80).reshape(64, 80).astype("u1")
    if mode.endswith("A"):
        image.putalpha(Image.fromarray(alpha))
    image.save(
        tmp_path / name, icc_profile=PROFILE, **({"quality": 100, "subsampling": 0} if "jpg" in name else {})
    )
    with Image.open(path := restored(tmp_path / name, "--task", "denoise")) as result:
        assert (path.name, result.mode, result.info["icc_profile"]) == (name, mode, PROFILE)
        assert psnr(result.convert(mode.removesuffix("A")), clean) > psnr(noisy(clean), clean) + 2.5
        assert not mode.endswith("A") or (np.array(result)[..., -1] == alpha).all()


@pytest.mark.parametrize("kind", ["png", "grey png", "planar lzw tiff", "float tiff"])
def test_deep_pictures_keep_their_depth(kind, tmp_path):
    clean, scale = PHOTO[..., 1] if "grey" in kind else PHOTO, 1 / 255 if "float" in kind else 16
    pixels, path = (
        (scale * noisy(clean).astype(float)).astype("f4" if "float" in kind else "u2"),
        tmp_path / "a",
    )
    if "png" in kind:
        path.write_bytes(imagecodecs.png_encode(pixels))
    elif "planar" in kind:
        tifffile.imwrite(
            path, np.moveaxis(pixels, -1, 0), photometric="rgb", planarconfig="separate", compression="lzw"
        )
    else:
        tifffile.imwrite(path, pixels, photometric="rgb")
    result = imagecodecs.imread(restored(path, "--task", "denoise"))
    assert result.dtype == pixels.dtype
    assert len(np.unique(result)) > 1000
    assert psnr(result / scale, clean) > psnr(pixels / scale, clean) + 2.5


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_read_as_a_viewer_shows_them(orientation, suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PHOTO).save(path := tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(path) as file:
        np.testing.assert_array_equal(
            read_picture(path).image.transpose(1, 2, 0), ImageOps.exif_transpose(file)
        )


def test_a_turned_picture_is_written_upright_and_without_its_exif(tmp_path):
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "Photographer"
    Image.fromarray(PHOTO).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(path := restored(tmp_path / "a.jpg", "--task", "denoise", "--noise", 1)) as result:
        assert psnr(ImageOps.exif_transpose(result), np.rot90(PHOTO, -1)) > 26
    assert b"Photographer" not in path.read_bytes()


@pytest.mark.parametrize("form", ["npy", "png", "csv"])
def test_a_users_kernel_sharpens_up_to_the_border(form, tmp_path):
    kernel = np.zeros((9, 9), "u1")
    kernel[4, :5], kernel[4:, 4] = 250, 100
    blurred = fftconvolve(PHOTO, kernel[..., None] / kernel.sum(), "valid")
    Image.fromarray(noisy(blurred, 1)).save(tmp_path / "a.png")
    np.save(tmp_path / "k.npy", kernel)
    Image.fromarray(kernel).save(tmp_path / "k.png")
    np.savetxt(tmp_path / "k.csv", kernel, delimiter=",", encoding="utf-8-sig", newline="\r\n")
    result = np.array(
        Image.open(restored(tmp_path / "a.png", "--task", "deblur", "--kernel", tmp_path / f"k.{form}"))
    )
    truth, rim = PHOTO[4:-4, 4:-4], ~np.pad(np.ones((48, 64), bool), 4)
    assert psnr(result, truth) > psnr(blurred, truth) + 6
    assert psnr(result[rim], truth[rim]) > psnr(blurred[rim], truth[rim]) + 3


def test_superresolution_beats_bicubic_and_enlarges_the_alpha(tmp_path):
    small = Image.fromarray(PHOTO).resize((40, 32), Image.Resampling.BICUBIC)
    small.convert("RGBA").save(tmp_path / "a.png")
    result = np.array(Image.open(restored(tmp_path / "a.png", "--task", "superresolve")))
    assert (result[..., 3] == 255).all()
    assert psnr(result[..., :3]) > psnr(small.resize((80, 64), Image.Resampling.BICUBIC)) + 0.7


def test_inpainting_changes_only_the_holes(tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "SIDE", 32)
    holes = np.zeros((64, 80), bool)
    holes[10:50, 25:28] = True
    Image.fromarray(PHOTO * ~holes[..., None]).save(tmp_path / "a.png")
    Image.fromarray(holes).save(tmp_path / "mask.png")
    result = np.array(
        Image.open(
            restored(tmp_path / "a.png", "--task", "inpaint", "--mask", tmp_path / "mask.png", "--nfe", 10)
        )
    )
    np.testing.assert_array_equal(result[~holes], PHOTO[~holes])
    assert psnr(result[holes], PHOTO[holes]) > 20


def test_counts_and_few_levels_are_restored(tmp_path):
    counts, coarse = np.random.default_rng(0).poisson(PHOTO / 10).astype("u2"), PHOTO // 32 * 32 + 16
    tifffile.imwrite(tmp_path / "a.tif", counts)
    result = restore(tmp_path / "a.tif", task="denoise", photons=1).image.transpose(1, 2, 0)
    assert psnr(10 * result) > psnr(10 * counts) + 6
    Image.fromarray(coarse).save(tmp_path / "a.png")
    assert psnr(Image.open(restored(tmp_path / "a.png", "--task", "dequantise"))) > psnr(coarse) + 2


@pytest.mark.parametrize(
    "options", [{"task": "denoise"}, {"task": "superresolve"}, {"task": "deblur", "blur": 2}]
)
def test_tiles_leave_no_seams(options, monkeypatch):
    image = noisy(gaussian_filter(astronaut()[:150:2, 100:260], (0.85, 0.85, 0)), 4).transpose(2, 0, 1)
    whole = restore(image, modality="rgb", noise=4, nfe=6, **options)
    monkeypatch.setattr(tiles, "SIDE", 80 * whole.image.shape[2] // 160)
    tiled = restore(image, modality="rgb", noise=4, nfe=6, **options)
    assert len(tiled.record["data_residual"]) == 2
    by_column = np.abs(tiled.image - whole.image).mean((0, 1))
    near = np.abs(np.linspace(-1, 1, len(by_column))) < 0.1
    assert by_column[near].max() < 1.5 * np.percentile(by_column[~near], 90) + 0.5
    assert abs((tiled.image - whole.image).mean()) < 0.2


@pytest.mark.parametrize("factor", [1, 3, 8])
@pytest.mark.parametrize("size", [(1, 769), (1537, 800), (97, 2000)])
def test_the_weights_of_tiles_sum_to_one(size, factor):
    total = np.zeros((1, *np.multiply(size, min(factor, 3))), "f4")
    for tile in tiles.tiles(size, min(factor, 3), factor):
        tile.add(total, np.ones(1, "f4"))
    assert np.abs(total - 1).max() < 1e-5


def test_pictures_beside_scans_are_left_alone_and_a_grey_one_can_be_mri(tmp_path):
    (folder := tmp_path / "study").mkdir()
    image = pictures.noisy(pictures.anatomy(1), 0.05, rician=True)
    pictures.write_nifti(folder / "t1.nii.gz", image)
    Image.fromarray((120 * image[0]).astype("u1")).save(folder / "shot.png")
    assert run("restore", folder, "--out", tmp_path / "o", "--task", "denoise", "--modality", "mri") == 0
    assert [path.name for path in (tmp_path / "o").glob("*.json")] == ["t1.json"]
    result = np.array(Image.open(restored(folder / "shot.png", "--task", "denoise", "--modality", "mri")))
    assert np.std(result / 120 - pictures.anatomy(1)[0]) < 0.03


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("cut", "cannot be read"),
        ("cmyk", "CMYK"),
        ("pages", "stack of 2"),
        ("huge", "past the limit"),
        ("nan", "finite"),
        ("jpeg", "alpha"),
        ("nifti", "not as nifti"),
        ("mri", "in colour"),
    ],
)
def test_bad_pictures_are_refused_by_name(fault, cause, tmp_path):
    path, options = (
        tmp_path / "bad.png",
        {"jpeg": {"format": "jpeg"}, "nifti": {"format": "nifti"}, "mri": {"modality": "mri"}},
    )
    Image.fromarray(PHOTO).convert("CMYK" if fault == "cmyk" else "RGBA").save(
        path, "JPEG" if fault == "cmyk" else "PNG"
    )
    if fault == "cut":
        path.write_bytes(path.read_bytes()[:500])
    elif fault == "huge":
        Image.new("1", (20000, 20000)).save(path, compress_level=1)
    elif fault in ("pages", "nan"):
        tifffile.imwrite(path, np.full((1 + (fault == "pages"), 9, 9), np.nan, "f4"))
    with pytest.raises(InputError, match=f"bad.png: .*{cause}"):
        restore(path, tmp_path / "out", task="denoise", **options.get(fault, {}))
    assert not list(tmp_path.glob("out/*"))
