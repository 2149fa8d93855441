"""The manual's commands, Python and files work as printed, and its links lead somewhere."""

import json
import re
import shlex
from importlib import import_module
from pathlib import Path

import numpy as np
import pictures
import pytest
import scans
from PIL import Image

from ddfire_med import reconstruct
from ddfire_med.batch.cases import gather
from ddfire_med.io.images.restoration import Restoration

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    found = [
        (page.name, re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
        for page in PAGES
    ]
    return [pytest.param(text, id=name) for name, texts in found for text in texts]


@pytest.mark.parametrize("code", blocks("python"))
def test_snippet_runs(code, tmp_path, monkeypatch):
    kspace = scans.kspace(scans.phantom(32, 32)[None]) * scans.lines(32)
    scans.write_fastmri(tmp_path / "scan.h5", kspace)
    np.save(tmp_path / "kspace.npy", kspace)
    pictures.write_nifti(tmp_path / "t1.nii.gz", pictures.noisy(pictures.anatomy(2), 0.05, rician=True))
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    exec(code, names)
    image = names["result"].image if "result" in names else names.get("image", names.get("estimate"))
    assert np.percentile(image, 80) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("text", [each for each in blocks("json") if each.id == "ct.md"])
def test_geometry_file_is_accepted(text):
    keys = json.loads(text)
    assert reconstruct(scans.counts(keys), geometry=keys, solver="fbp").image.shape == (1, 256, 256)


@pytest.mark.parametrize("text", [each for each in blocks("json") if each.id == "batch.md"])
def test_data_list_is_accepted(text, tmp_path):
    (tmp_path / "list.json").write_text(text)
    entries = gather([tmp_path / "list.json"], tmp_path / "out", Restoration(task="denoise"), None)
    assert [(each.case.name, each.case.how.modality) for each in entries] == [("a_t1", "mri"), ("b_t1", None)]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """Small stand-ins for every file that the manual's commands name."""
    (here := tmp_path / "main").mkdir()
    monkeypatch.chdir(here)
    image = pictures.anatomy(1, (64, 64))
    for name in ("scan.h5", "raw/a.h5", "../shared/cases/mri/lines4.h5"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        scans.write_fastmri(Path(name), scans.kspace(image) * scans.lines(64))
    np.save("raw/reference.npy", image)
    for name in ("brain.nii.gz", "knees/a.nii.gz"):
        Path(name).parent.mkdir(exist_ok=True)
        pictures.write_nifti(Path(name), pictures.noisy(image, 0.01, rician=True))
    pictures.write_nifti(Path("ct.nii.gz"), 1000 * (image - 1))
    for name in ("series", "studies/p1"):
        pictures.write_series(Path(name), 1000 * (pictures.noisy(image, 0.01) - 1))
    for name in ("photo.jpg", "photo.png", "ffhq/a.png", "../shared/real/photos/a.png", "theirs/a.png"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((150 * image[0]).astype("u1")).convert("RGB").save(name)
    Image.fromarray(image[0] > 1.5).save("scratches.png")
    Image.new("L", (3, 3), 9).save("shake.png")


# What makes each command quick, and stands in for what cannot be downloaded.
QUICK = {
    "reconstruct": "--nfe 2",
    "restore": "--nfe 2",
    "train": "--steps 1 --crop 64",
    "evaluate": "--size 32 --nfe 2",
}
STAND_INS = {
    r"ffhq_10m\.pt": "rgb",
    "--perceptual": "",
    r"(preset=\S+)": r"\1,nfe=3,levels=2",
    r"--solver \w+ --help": "",
}


@pytest.mark.parametrize("text", blocks("sh"))
def test_commands_run(text, workspace):
    """Launchers have tests of their own, so only what they launch is run here."""
    for line in text.replace("\\\n", "").splitlines():
        for pattern, other in STAND_INS.items():
            line = re.sub(pattern, other, line)
        if ours := re.search(r"(?:^|-m |\d )ddfire[-_]med (.*)", line):
            verb, *rest = shlex.split(ours[1], comments=True)
            flags = shlex.split(QUICK.get(verb, "")) + ["--overwrite"] * (verb != "inspect")
            assert pictures.run(verb, *rest, *flags) == 0, line
        elif line.startswith("./dev"):
            verb, *names = shlex.split(line, comments=True)[1:]
            assert f"  {verb})" in (ROOT / "dev").read_text()
            assert verb != "bench" or all((ROOT / f"benchmarks/{name}.py").exists() for name in names)
        else:
            assert "monai.bundle" in line, f"nothing runs {line}"


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "tutorials/README.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize(
    "name", ["ddfire_med", "ddfire_med.monai", "ddfire_med.likelihoods", "ddfire_operators"]
)
def test_the_reference_has_every_public_name(name):
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert not [each for each in import_module(name).__all__ if not re.search(rf"`{each}\b", reference)]
