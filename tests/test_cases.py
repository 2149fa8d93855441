"""Full-size scans with default settings, scored by the script that comes with them."""

import json
import runpy

import numpy as np
import pytest

from ddfire_med.cli import main

FLOORS = {
    "mri/lines4.h5": 38.3,
    "mri/lines8.h5": 30.3,
    "mri/radial32.cfl": 33.4,
    "ct/views60.npy": 36.3,
    "ct/views20.npy": 32.5,
    "ct/arc120.npy": 31.4,
    "ct/lowdose.npy": 33.5,
    "ct/disc30.npy": 35.0,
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
    assert json.loads((tmp_path / f"{path.stem}.json").read_text())["doubt"] is None
