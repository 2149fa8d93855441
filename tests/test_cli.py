import json
import re
import subprocess
import sys

import numpy as np
import pytest
import scans
from PIL import Image

from ddfire_med.cli import main
from ddfire_med.io import formats

KEYS = scans.geometry()


@pytest.fixture
def sinogram(tmp_path):
    return scans.write_sinogram(tmp_path / "scan.npy", scans.counts(KEYS), KEYS)


def run(*arguments, out, solver="fbp"):
    return main(["reconstruct", *map(str, arguments), "--out", str(out), "--solver", solver])


@pytest.mark.parametrize("arguments", [["--help"], ["reconstruct", "--help"]])
def test_help_lists_solvers_without_importing_torch(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ddfire_med", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert all(name in done.stdout for name in ("ddfire", "zero-filled", "cg-sense", "fbp"))
    assert "argparse" in done.stderr
    assert not re.search(r"\b(torch|numpy)\b", done.stderr)


def test_flags_come_from_the_solver_and_override_its_preset(sinogram, tmp_path, capsys):
    flags = ["--preset", "published", "--nfe", "4", "--antithetic", "--eta=0.5"]
    assert run(sinogram, *flags, out=tmp_path / "new" / "folder", solver="ddfire") == 0
    settings = json.loads((tmp_path / "new/folder/scan.json").read_text())["solver"]["settings"]
    assert settings.items() >= {"nfe": 4, "variance": "residual", "antithetic": True, "eta": 0.5}.items()
    printed = capsys.readouterr()
    assert printed.out.strip().endswith("scan.nii.gz")
    with pytest.raises(SystemExit, match="2"):
        run(sinogram, "--eta", "1", out=tmp_path, solver="fire")


def test_another_package_can_add_a_solver(sinogram, tmp_path, monkeypatch, capsys):
    (tmp_path / "outsider.py").write_text("""
from dataclasses import dataclass
from ddfire_med import Solver

@dataclass(frozen=True)
class Flat(Solver):
    level: float = 1.0

    def solve(self, problem, prior, noise):
        return 0 * problem.operator.adjoint(problem.y) + self.level
""")
    (info := tmp_path / "outsider-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: outsider\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[ddfire_med.solvers]\nflat = outsider:Flat\nbroken = nowhere:Nothing\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert run(sinogram, "--level", "1.5", "--format", "npy", out=tmp_path / "out", solver="flat") == 0
    assert np.all(np.load(tmp_path / "out/scan.npy") == 500)
    assert run(sinogram, out=tmp_path / "out", solver="broken") == 1
    assert "the plugin 'broken'" in capsys.readouterr().err


def test_one_bad_input_does_not_stop_the_others(sinogram, tmp_path, capsys):
    assert run(tmp_path / "two\nlines.h5", sinogram, "--no-progress", out=tmp_path / "out") == 1
    assert "two\\nlines.h5: no such file" in capsys.readouterr().err.splitlines()[0]
    written = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert written == [".previews", "report.html", "scan.json", "scan.nii.gz", "summary.csv"]


def test_an_input_is_never_replaced(sinogram, tmp_path, capsys):
    before = sinogram.read_bytes()
    assert run(sinogram, "--format", "npy", "--overwrite", out=tmp_path) == 1
    assert "replace the input" in capsys.readouterr().err
    assert sinogram.read_bytes() == before


def test_only_results_of_the_same_input_are_replaced_unasked(sinogram, tmp_path):
    (tmp_path / "other").mkdir()
    namesake, out = (
        scans.write_sinogram(tmp_path / "other/scan.npy", scans.counts(KEYS), KEYS),
        tmp_path / "out",
    )
    assert [run(sinogram, "--format", kind, out=out) for kind in ("nifti", "npy", "nifti")] == [0, 0, 0]
    assert run(namesake, out=out) == 1
    assert run(namesake, "--overwrite", out=out) == 0

    (tmp_path / "scan.json").write_text("my notes")
    assert run(sinogram, out=tmp_path) == 1
    assert (tmp_path / "scan.json").read_text() == "my notes"


def test_a_failed_write_keeps_the_earlier_result(sinogram, tmp_path, monkeypatch, capsys):
    def fill_the_disk(_, path):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    out = tmp_path / "out"
    assert run(sinogram, out=out) == 0
    before = {path: path.read_bytes() for path in out.glob("scan.*")}
    monkeypatch.setattr(formats, "write_nifti", fill_the_disk)
    assert run(sinogram, "--redo", out=out) == 1
    assert "No space left" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in out.glob("scan.*")} == before


def test_demo_beats_the_classical_images_and_saves_a_picture(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr()
    sense, mri, fbp, ct = map(float, re.findall(r"PSNR (\S+) dB", printed.out))
    assert "1.0/1 slices" in printed.err
    assert mri > sense + 3
    assert ct > fbp + 3
    assert np.asarray(Image.open(tmp_path / "demo.png")).std() > 30
