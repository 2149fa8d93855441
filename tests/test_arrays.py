"""K-space in BART, NumPy, MATLAB and HDF5 files."""

import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import raw
import scans
from dense import gap
from scipy.io import savemat

from ddfire_med import InputError, reconstruct
from ddfire_med.cli import main

IMAGES = np.stack([scans.phantom(48, 40), scans.phantom(48, 40, 30)[::-1]])
FULL, MASK = scans.kspace(IMAGES), scans.lines(40)
KSPACE = FULL * MASK
SQUARE, SPOKES = scans.phantom(40, 40), scans.spokes(24, 40)
RADIAL = scans.along(SPOKES, scans.birdcage_maps((6, 40, 40)) * SQUARE)

needs_bart = pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")


def quickly(source, **options):
    return reconstruct(source, nfe=3, device="cpu", **options).image


def write_matlab_73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = np.ascontiguousarray(array.T, "c16").view([("real", "f8"), ("imag", "f8")])
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def test_one_data_set_gives_one_image_in_every_format(tmp_path):
    matlab_order = KSPACE.transpose(2, 3, 1, 0)
    np.save(tmp_path / "a.npy", KSPACE)
    np.save(tmp_path / "full.npy", FULL)
    np.save(tmp_path / "mask.npy", np.tile(MASK, (48, 1)))
    savemat(tmp_path / "a.mat", {"data": FULL.transpose(2, 3, 1, 0), "mask": MASK, "TR": 9.0})
    write_matlab_73(tmp_path / "b.mat", data=matlab_order, other=KSPACE[0])
    with h5py.File(tmp_path / "plain.h5", "w") as file:
        file["scan/raw"] = KSPACE.swapaxes(0, 1)
    scans.write_cfl(tmp_path / "a.cfl", matlab_order.reshape(48, 40, 1, 6, *[1] * 9, 2))
    readouts = [r for n in (1, 0) for r in raw.lines(KSPACE[n], np.flatnonzero(MASK), counters={"slice": n})]
    raw.write(tmp_path / "mrd.h5", raw.header((48, 40, 1)), readouts)
    scans.write_fastmri(tmp_path / "fast.h5", KSPACE)

    expected = quickly(KSPACE)
    for name, options in [
        ("a.npy", {}),
        ("full.npy", {"mask": tmp_path / "mask.npy"}),
        ("a.mat", {"axes": "readout,phase,coil,slice"}),
        ("b.mat", {"axes": "readout, phase, coil, slice", "variable": "data"}),
        ("plain.h5", {"axes": ["coil", "slice", "readout", "phase"]}),
        *((name, {}) for name in ("a.cfl", "a.hdr", "a", "mrd.h5", "fast.h5")),
    ]:
        assert gap(quickly(tmp_path / name, **options), expected) < 1e-5, name


def test_coils_come_first_or_last():
    assert np.array_equal(quickly(KSPACE[0]), quickly(KSPACE[0].transpose(1, 2, 0)))


def test_given_maps_need_no_calibration_lines(tmp_path):
    np.save(tmp_path / "a.npy", FULL * (np.arange(40) % 2 == 0))
    np.save(tmp_path / "maps.npy", 1e-3 * scans.birdcage_maps((6, 48, 40)))
    arguments = ["reconstruct", tmp_path / "a.npy", "--out", tmp_path / "out", "--format", "npy"]
    assert main(list(map(str, arguments))) == 1
    assert main(list(map(str, [*arguments, "--maps", tmp_path / "maps.npy"]))) == 0
    assert gap(np.load(tmp_path / "out/a.npy"), IMAGES) < 0.03


def test_3d_and_time_axes():
    volume = np.stack([scans.phantom(20, 24, 14 + z) for z in range(10)])
    coils = scans.birdcage_maps((4, 10, 24))[:, :, None] * volume
    kspace = np.fft.fftshift(
        np.fft.fftn(np.fft.ifftshift(coils, (1, 2, 3)), axes=(1, 2, 3), norm="ortho"), (1, 2, 3)
    )
    result = reconstruct(
        np.stack([kspace, 2 * kspace]), axes="time,coil,partition,readout,phase", solver="zero-filled"
    )
    assert result.record["volumes"] == [{"time": 0}, {"time": 1}]
    assert gap(result.image, np.stack([volume, 2 * volume])) < 0.02


def test_radial_gives_one_image_however_it_is_laid_out(tmp_path, device):
    assert gap(reconstruct(RADIAL, trajectory=SPOKES, device=device).image[0], SQUARE) < 0.03
    expected = quickly(RADIAL, trajectory=SPOKES)
    scans.write_cfl(tmp_path / "a.traj.cfl", np.pad(SPOKES.T, [(0, 1), (0, 0), (0, 0)]))
    for source, options in [
        (scans.write_cfl(tmp_path / "a.cfl", RADIAL.T[None]), {}),
        (RADIAL.T, {"trajectory": SPOKES.swapaxes(0, 1)}),
        (RADIAL, {"trajectory": SPOKES.T}),
        (RADIAL, {"trajectory": (SPOKES @ [1, 1j]) / 40, "image_size": 40}),
    ]:
        assert gap(quickly(source, **options), expected) < 1e-2
    assert gap(reconstruct(RADIAL.reshape(6, -1), trajectory=SPOKES.reshape(-1, 2)).image[0], SQUARE) < 0.04


@needs_bart
def test_bart_own_files_match_its_own_images(tmp_path):
    script = """
        bart phantom -x 64 -s 6 -k cartesian; bart fft -iu 3 cartesian coils; bart rss 8 coils expected
        bart traj -x 64 -y 101 -r -G radial.traj; bart nufft radial.traj coils radial
        bart phantom -3 -x 16 -s 4 -k cube; bart fft -iu 7 cube coils; bart rss 8 coils expected_cube
        bart traj -x 64 -y 101 -r -3 koosh.traj; bart copy radial koosh
    """
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True)
    expected, cube = (abs(scans.read_cfl(tmp_path / f"{name}.cfl")) for name in ("expected", "expected_cube"))
    assert gap(reconstruct(tmp_path / "cartesian.cfl", solver="zero-filled").image[0], expected) < 0.05
    assert gap(reconstruct(tmp_path / "radial.cfl").image[0], expected) < 0.12
    assert gap(reconstruct(tmp_path / "cube.cfl", solver="zero-filled").image, cube.transpose(2, 0, 1)) < 0.06
    with pytest.raises(InputError, match="3D radial"):
        reconstruct(tmp_path / "koosh.cfl")


def test_a_stack_of_stars_with_its_partitions_in_the_trajectory():
    volume = np.stack([scans.phantom(40, 40, size) for size in (28, 34, 40, 46)])
    slices = scans.along(SPOKES, scans.birdcage_maps((6, 40, 40))[:, None] * volume)
    samples = np.fft.fftshift(np.fft.fft(np.fft.ifftshift(slices, 1), axis=1, norm="ortho"), 1)
    trajectory = np.concatenate([np.dstack([SPOKES, np.full(SPOKES.shape[:2], z)]) for z in range(-2, 2)])
    assert gap(reconstruct(samples.reshape(6, -1, 80), trajectory=trajectory).image, volume) < 0.04


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (np.fft.ifftshift(FULL, (2, 3)), {}, "its centre must be in the middle"),
        (
            np.exp(-abs(np.indices((4, 16, 32, 32))[1:].T - [8, 16, 16]).sum(-1)).T + 0j,
            {},
            "what we took for coils",
        ),
        (KSPACE.transpose(2, 3, 1, 0), {}, "with --axes"),
        (KSPACE, {"axes": "coil,readout,phase"}, "do not fit"),
        (KSPACE, {"axes": "z,coil,readout,phase"}, "axes must be"),
        (KSPACE, {"maps": KSPACE[0, :5]}, "maps of shape"),
        (KSPACE, {"maps": np.nan * KSPACE}, "NaN"),
        (KSPACE, {"maps": 0 * KSPACE}, "maps .* zero"),
        (KSPACE, {"geometry": {}, "mask": MASK}, "mask does not apply"),
        (RADIAL, {"trajectory": SPOKES[1:]}, "does not fit"),
        (RADIAL, {"trajectory": SPOKES / 40}, "--image-size"),
        (RADIAL, {"trajectory": SPOKES, "image_size": 20}, "beyond images of 20"),
        (RADIAL, {"trajectory": SPOKES * 1e6}, "limit"),
        (RADIAL, {"trajectory": SPOKES * np.nan}, "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unclear_arrays_are_refused(source, options, cause):
    with pytest.raises(InputError, match=cause):
        quickly(source, **options)


def test_bad_bart_files(tmp_path):
    path = scans.write_cfl(tmp_path / "a.cfl", RADIAL.T[None])
    with pytest.raises(InputError, match="trajectory"):
        quickly(path)
    for text, cause in [
        ("# Dimensions\n1 80 24 7", "truncated"),
        ("# Dimensions\n80 24 1 3 2", "dimension 4"),
        ("?", "header"),
    ]:
        path.with_suffix(".hdr").write_text(text)
        with pytest.raises(InputError, match=cause):
            quickly(path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
def test_memory_does_not_grow_with_slices(name, tmp_path):
    one, peaks = scans.kspace(scans.phantom(256, 64)[None], coils=24), []
    for slices in (4, 70):
        if name == "a.npy":
            np.save(tmp_path / name, one.repeat(slices, 0))
        else:
            readouts = [r for n in range(slices) for r in raw.lines(one[0], counters={"slice": n})]
            raw.write(tmp_path / name, raw.header((256, 64, 1)), readouts)
        program = (
            "import sys, ddfire_med as d; d.reconstruct(sys.argv[1], solver='zero-filled', device='cpu'); "
        )
        program += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        peaks.append(int(subprocess.check_output([sys.executable, "-c", program, tmp_path / name])))
    assert peaks[1] - peaks[0] < 70_000  # kilobytes; the larger file has 220 MB
