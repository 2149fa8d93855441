"""The manual's Python and its geometry file work as printed."""

import json
import re
from pathlib import Path

import numpy as np
import pictures
import pytest
import scans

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
