"""Full-size scans with default settings, scored by the script that comes with them."""

import runpy

import numpy as np
import pytest

from ddfire_med.cli import main

FLOORS = {
    "mri/lines4.h5": 36.7,
    "mri/lines8.h5": 29.4,
    "mri/radial32.cfl": 32.6,
    "ct/views60.npy": 35.4,
    "ct/views20.npy": 31.6,
    "ct/arc120.npy": 29.7,
    "ct/lowdose.npy": 32.4,
    "ct/disc30.npy": 32.6,
}


@pytest.mark.cases
@pytest.mark.parametrize("name", FLOORS)
def test_case_reaches_its_floor(name, shared, tmp_path):
    path = shared / "cases" / name
    assert main(["reconstruct", str(path), "--out", str(tmp_path), "--format", "npy"]) == 0
    own = path.with_suffix(".reference.npy")
    reference = np.load(own if own.exists() else path.with_name("reference.npy"))
    psnr, _ = runpy.run_path(shared / "cases/score.py")["score"](
        np.load(tmp_path / f"{path.stem}.npy"), reference
    )
    assert psnr >= FLOORS[name]
