"""Files from real scanners."""

import shutil
import subprocess

import numpy as np
import pytest
import scans
import torch
import twixtools
from dense import gap

from ddfire_med import InputError, load_prior, reconstruct
from ddfire_med.io.hints import Hints
from ddfire_med.io.readers import open_scan
from ddfire_med.prepare import prepare
from ddfire_med.solvers import make_solver


@pytest.fixture
def gre(shared):
    return shared / "real/kspace-twix/gre.dat"


def test_twix_gradient_echo_is_the_root_sum_of_squares(gre, tmp_path):
    blocks = twixtools.read_twix(str(gre), verbose=False)[-1]["mdb"]
    kspace = np.stack([block.data for block in blocks], axis=-1)
    expected = np.linalg.norm(scans.to_kspace(kspace), axis=0)[80:240]  # Siemens' sign is the forward FFT's
    result = reconstruct(shutil.copy(gre, tmp_path / "no suffix"))
    inside = expected > 0.3 * expected.max()
    assert gap(result.image[0][inside], expected[inside]) < 0.06
    assert result.image[0, :12, :12].mean() < 0.3 * expected[:12, :12].mean()
    assert result.voxel_mm == (4, 1.25, 1.25)
    # The protocol states the slice's centre and normal apart from the readouts' own headers.
    assert (result.affine @ [80, 80, 0, 1])[:3] == pytest.approx([2.5897, -53.9224, -53.9995], abs=1e-3)
    assert result.affine[:3, 2] / 4 == pytest.approx([0, -0.0384, 0.9993], abs=1e-3)
    assert gap(reconstruct(kspace.conj(), image_size=160).image, result.image) < 1e-4


def test_twix_with_undersampling_and_two_echoes(gre, tmp_path):
    (measurement,) = twixtools.read_twix(str(gre), verbose=False, keep_acqend=True)
    *blocks, end = measurement["mdb"]
    measurement["mdb"] = []
    for echo in (0, 1):
        for block in (
            block.convert_to_local() for block in blocks if block.cLin % 2 == 0 or 68 <= block.cLin < 92
        ):
            block.mdh.Counter.Eco, block.data = echo, block.data / (1 + echo)
            if 68 <= block.cLin < 92:
                block.add_flag("PATREFSCAN" if block.cLin % 2 else "PATREFANDIMASCAN")
            measurement["mdb"].append(block)
    measurement["mdb"].append(end)
    twixtools.write_twix([measurement], str(tmp_path / "a.dat"))
    full = reconstruct(gre).image
    assert gap(reconstruct(tmp_path / "a.dat").image, np.stack([full, full / 2])) < 0.1


def test_twix_epi_and_truncation_are_refused(gre, tmp_path):
    with pytest.raises(InputError, match=r"epi.dat: EPI"):
        reconstruct(gre.with_name("epi.dat"))
    for length in (20_000, 1_200_000):
        (tmp_path / "a.dat").write_bytes(gre.read_bytes()[:length])
        with pytest.raises(InputError, match="truncated"):
            reconstruct(tmp_path / "a.dat")


@pytest.mark.cases
@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_withheld_samples_of_a_real_brain_are_predicted_better_than_by_bart(shared, tmp_path):
    kspace = np.load(shared / "real/kspace-brain/cartesian_ksp.npy")
    withheld = kspace.any(0) & (np.random.default_rng(0).random(kspace.shape[1:]) < 0.1)
    withheld[115 - 12 : 115 + 12, 90 - 12 : 90 + 12] = False
    given = kspace * ~withheld

    def error(coil_images, whole):
        """After the best mixing of coils, fitted on the given samples; each method has its own basis."""
        predicted, known = scans.to_kspace(coil_images), given.any(0)
        mixing = np.linalg.lstsq(predicted[:, known].T, whole[:, known].T, rcond=None)[0]
        return gap(predicted[:, withheld].T @ mixing, whole[:, withheld].T)

    with open_scan(given, Hints()) as scan:
        (batch,) = prepare(scan).batches(torch.device("cpu"), None)
    image = make_solver("fire", task="mri")(batch.problem, load_prior("mri-fire"))
    ours = error(batch.problem.operator.coil_images(image)[0].numpy(), kspace)

    scans.write_cfl(tmp_path / "k.cfl", given.transpose(1, 2, 0)[:, :, None])
    subprocess.run(["bart", "ecalib", "-m1", "k", "maps"], cwd=tmp_path, check=True)
    theirs = []
    for weight in (0.0003, 0.001, 0.003, 0.01, 0.03):
        subprocess.run(
            ["bart", "pics", "-S", "-l1", f"-r{weight}", "-i100", "k", "maps", "x"], cwd=tmp_path, check=True
        )
        coil_images = scans.read_cfl(tmp_path / "maps.cfl") * scans.read_cfl(tmp_path / "x.cfl")[..., None]
        theirs.append(error(coil_images.transpose(2, 0, 1), kspace))
    print(f"relative error on withheld samples: ours {ours:.4f}, BART {np.round(theirs, 4)}")
    assert 0 < np.argmin(theirs) < len(theirs) - 1
    assert ours < min(theirs)
