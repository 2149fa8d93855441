"""The manual's example package, really installed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scans
from dense import gap
from pictures import run

IMAGE = scans.phantom(48, 48)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    shutil.copytree(Path(__file__).parents[1] / "docs/example_plugin", folder / "source")
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "site", folder / "source"]
    subprocess.run([sys.executable, *install], check=True)
    (broken := folder / "site/broken-1.dist-info").mkdir()
    (broken / "METADATA").write_text("Name: broken\nVersion: 1\n")
    groups = (f"[ddfire_med.{kind}]\nbroken = nowhere:Nothing\n" for kind in ("priors", "readers"))
    (broken / "entry_points.txt").write_text("".join(groups))
    return folder / "site"


@pytest.fixture
def archive(site, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site)
    kspace = (scans.kspace(IMAGE[None]) * scans.lines(48, step=2))[0].transpose(1, 2, 0)
    (tmp_path / "in").mkdir()
    np.savez(tmp_path / "in/a.npz", kspace=kspace, doubled=2 * kspace)
    return tmp_path / "in/a.npz"


def test_plugins_and_their_flags_show_in_the_help(archive, capsys):
    for arguments, words in [
        ([], ["landweber", "smooth", "npz"]),
        (
            ["reconstruct", "--solver", "landweber", "--prior", "smooth", "--reader", "npz"],
            ["--steps", "--roughness", "--member"],
        ),
    ]:
        with pytest.raises(SystemExit, match="0"):
            run(*arguments, "--help")
        printed = capsys.readouterr().out
        assert all(word in printed for word in words)


def test_each_kind_runs_with_its_own_flags(archive, tmp_path):
    def image(*flags):
        assert (
            run("reconstruct", archive, "--reader", "npz", "--out", tmp_path, "--format", "npy", *flags) == 0
        )
        return np.load(tmp_path / "a.npy")[0]

    assert gap(image("--solver", "landweber", "--steps", 40, "--member", "doubled"), 2 * IMAGE) < 0.05
    assert json.loads((tmp_path / "a.json").read_text())["solver"]["settings"] == {"steps": 40}
    assert (
        gap(image("--prior", "smooth"), IMAGE)
        < 0.05
        < gap(image("--prior", "smooth", "--roughness", 0.002), IMAGE)
    )


def test_a_broken_plugin_is_named_and_stops_no_other(archive, tmp_path, capsys):
    with pytest.warns(UserWarning, match="the reader 'broken' is left out"):
        assert run("reconstruct", archive.parent, "--out", tmp_path, "--nfe", 2) == 0
    assert (tmp_path / "a.nii.gz").exists()
    assert run("reconstruct", archive, "--out", tmp_path, "--prior", "broken") == 1
    assert "the plugin 'broken' (nowhere:Nothing) failed" in capsys.readouterr().err
