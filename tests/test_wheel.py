"""A wheel that is built from the tracked files works away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pictures
import scans

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_all_that_a_run_needs(tmp_path):
    skipped = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "out")
    source, site = shutil.copytree(ROOT, tmp_path / "source", ignore=skipped), tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True
    )
    weights = list(site.glob("ddfire_med/priors/weights/*.safetensors"))
    assert len(weights) == 5
    assert sum(file.stat().st_size for file in weights) < 45e6
    assert (site / "ddfire_med/monai/bundle/configs/inference.json").exists()

    scans.write_fastmri(tmp_path / "scan.h5", scans.kspace(pictures.anatomy(1)))
    script = "import sys, ddfire_med.cli, ddfire_operators as o; print(ddfire_med.__file__, o.__file__); "
    script += "sys.exit(ddfire_med.cli.main(['reconstruct', 'scan.h5', '--out', 'out', '--nfe', '2']))"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, text=True
    )
    assert printed.count(str(site)) == 2
    assert (tmp_path / "out/report.html").exists()
