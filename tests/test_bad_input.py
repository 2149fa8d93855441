"""Each bad file gets one line that names it and the cause, a non-zero exit, and no output."""

import json

import h5py
import numpy as np
import pytest
import raw
import scans
from scipy.io import savemat

from ddfire_med import InputError, reconstruct
from ddfire_med.cli import main

KSPACE = scans.kspace(scans.phantom(32, 32)[None].repeat(2, 0))
KEYS = scans.geometry()
COUNTS = scans.counts(KEYS, 2)


@pytest.fixture
def refused(tmp_path, capsys):
    def check(path, cause):
        assert main(["reconstruct", str(path), "--out", str(tmp_path / "out"), "--no-progress"]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert path.name in line
        assert cause in line
        assert not list(tmp_path.glob("out/*"))

    return check


def spoilt(array, value):
    array = array.copy()
    array.flat[-5] = value
    return array


def test_what_is_not_a_scan(refused, tmp_path):
    refused(tmp_path / "absent.h5", "no such file")
    refused(tmp_path, "a folder")
    (tmp_path / "empty.h5").touch()
    refused(tmp_path / "empty.h5", "empty")
    (tmp_path / "text.h5").write_text("version https://git-lfs.github.com/spec/v1")
    refused(tmp_path / "text.h5", "neither")


@pytest.mark.parametrize("share", [0.002, 0.5, 0.999])
def test_truncated_files(share, refused, tmp_path):
    for path in (
        scans.write_fastmri(tmp_path / "a.h5", KSPACE),
        scans.write_sinogram(tmp_path / "b.npy", COUNTS, KEYS),
    ):
        whole = path.read_bytes()
        path.write_bytes(whole[: int(share * len(whole))])
        refused(path, "truncated")


@pytest.mark.parametrize(
    ("datasets", "cause"),
    [
        ({"kspace": spoilt(KSPACE, np.nan)}, "slice 1 holds NaN"),
        ({"kspace": spoilt(KSPACE, np.inf)}, "slice 1 holds NaN or infinity"),
        ({"kspace": 0 * KSPACE}, "empty"),
        ({"kspace": KSPACE[:0]}, "empty"),
        ({"kspace": KSPACE.real}, "must be complex"),
        ({"kspace": KSPACE[None]}, "name them with --axes"),
        ({"kspace": None}, "no 'kspace'"),
        ({"kspace": KSPACE * (np.arange(32) % 2 == 0)}, "fully sampled centre"),
        ({"mask": np.ones(31)}, "does not fit"),
        ({"mask": np.zeros(32)}, "masked out"),
        ({"ismrmrd_header": "<ismrmrdHeader>"}, "not valid XML"),
        ({"ismrmrd_header": scans.header((32, 32), (0, 32))}, "reconSpace"),
        ({"ismrmrd_header": scans.header((32, 32), trajectory="radial")}, "'radial'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_fastmri(datasets, cause, refused, tmp_path):
    refused(scans.write_fastmri(tmp_path / "a.h5", KSPACE, **datasets), cause)


@pytest.mark.parametrize("shape", [(1, 8, 10**6, 10**6), (10**9, 8, 64, 64), (1, 10**5, 64, 64)])
def test_absurd_sizes_are_refused_before_reading(shape, refused, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["ismrmrd_header"] = scans.header(shape[2:])
        file.create_dataset("kspace", shape, "c8", chunks=(1, 1, 8, 8))
    refused(tmp_path / "a.h5", "limit")


def test_a_virtual_dataset_needs_its_sources(refused, tmp_path):
    layout = h5py.VirtualLayout(KSPACE.shape, "c8")
    for index, name in enumerate(["first.h5", "second.h5"]):
        layout[index] = h5py.VirtualSource(name, "kspace", KSPACE[0].shape)
    scans.write_fastmri(tmp_path / "first.h5", KSPACE[0])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("kspace", layout)
    refused(tmp_path / "a.h5", "second.h5, which is missing")


@pytest.mark.parametrize(
    ("values", "changes", "cause"),
    [
        (spoilt(COUNTS, np.nan), {}, "slice 1 holds NaN"),
        (0 * COUNTS, {}, "empty"),
        (COUNTS[:0], {}, "empty"),
        (COUNTS + 0j, {}, "must be real"),
        (COUNTS.swapaxes(1, 2), {}, "71 views of 40 detectors"),
        (COUNTS[:, 1:], {}, "39 views"),
        (COUNTS, {"detectors": 70}, "geometry has 40 of 70"),
        (COUNTS, {"values": "line_integrals"}, "are they counts?"),
        (COUNTS, {"values": "line_integrals", "water_mu_per_mm": None}, "are they counts?"),
        (scans.chords(KEYS), {}, "are they line integrals?"),
        (-scans.chords(KEYS), {"values": "line_integrals"}, "negative"),
        (COUNTS, {"incident_counts": 1e4}, "far more than"),
        (COUNTS, {"incident_counts": None}, "counts need incident_counts"),
        (COUNTS, {"angles_deg": np.deg2rad(KEYS["angles_deg"]).tolist()}, "radians"),
        (COUNTS, {"pixel_mm": 0}, "pixel_mm"),
        (COUNTS, {"pixel_mm": float("nan")}, "pixel_mm"),
        (COUNTS, {"pixel_mm": 0.004}, "times wider than the image"),
        (COUNTS, {"detector_spacing_mm": 0.004}, "detector"),
        (COUNTS, {"water_mu_per_m": 0.02}, "water_mu_per_m: Extra"),
        (COUNTS, {"image_size": 10**6}, "limit"),
        (COUNTS, {"beam": "helical"}, "beam"),
        (COUNTS, {"image_slices": 3}, "is it a cone?"),
        (COUNTS, {"beam": "fan"}, "needs source_to_axis_mm"),
        (COUNTS, {"source_to_axis_mm": 500}, "is it a fan?"),
        (COUNTS, {"beam": "fan", "source_to_axis_mm": 50, "source_to_detector_mm": 90}, "inside the image"),
        (COUNTS, {"beam": "fan", "source_to_axis_mm": 900, "source_to_detector_mm": 500}, "at least"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_sinogram(values, changes, cause, refused, tmp_path):
    refused(scans.write_sinogram(tmp_path / "a.npy", values, scans.geometry(**changes)), cause)


def test_bad_geometry_file(refused, tmp_path):
    np.save(tmp_path / "a.npy", COUNTS)
    refused(tmp_path / "a.npy", "a.geometry.json is missing")
    (tmp_path / "a.geometry.json").write_text(json.dumps(KEYS)[:-9])
    refused(tmp_path / "a.npy", "a.geometry.json is not valid JSON")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_geometry_file_as_people_type_it(encoding, tmp_path):
    path = scans.write_sinogram(tmp_path / "scan é 1.npy", COUNTS, KEYS)
    expected = reconstruct(path, solver="fbp").image
    typed = dict(
        reversed((KEYS | {"beam": "Parallel", "pixel_mm": "4", "detectors": 71.0, "note": "x"}).items())
    )
    path.with_suffix(".geometry.json").write_text(json.dumps(typed, indent=1), encoding, newline="\r\n")
    np.save(path, np.asfortranarray(COUNTS.astype(">f8")))
    assert np.array_equal(reconstruct(path, solver="fbp").image, expected)


def damageable(kind, folder):
    """An input, the file to damage, and how many bytes at its start describe the data."""
    match kind:
        case "fastmri":
            return [scans.write_fastmri(folder / "a.h5", KSPACE)] * 2 + [1400]
        case "matlab":
            savemat(folder / "a.mat", {"kspace": KSPACE})
            return [folder / "a.mat"] * 2 + [200]
        case "bart":
            return scans.write_cfl(folder / "a.cfl", KSPACE[0].T[:, :, None]), folder / "a.hdr", 22
        case "sinogram":
            return [scans.write_sinogram(folder / "a.npy", COUNTS, KEYS)] * 2 + [128]
    return scans.write_sinogram(folder / "a.npy", COUNTS, KEYS), folder / "a.geometry.json", 400


def is_refused(source, solver):
    try:
        assert np.isfinite(reconstruct(source, solver=solver, progress=False).image).all()
    except InputError:
        return True
    return False


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["fastmri", "matlab", "bart", "sinogram", "geometry"])
def test_damaged_headers_never_give_a_traceback(kind, tmp_path):
    source, path, length = damageable(kind, tmp_path)
    rng, whole, refusals = np.random.default_rng(0), path.read_bytes(), 0
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[rng.integers(length)] = rng.integers(256)
        path.write_bytes(damaged)
        refusals += is_refused(source, "fbp" if source.suffix == ".npy" else "zero-filled")
    assert refusals > 5


@pytest.mark.filterwarnings("ignore")
def test_damaged_readout_headers_never_give_a_traceback(tmp_path):
    path = raw.write(tmp_path / "a.h5", raw.header((32, 32, 1)), raw.lines(KSPACE[0]))
    with h5py.File(path) as file:
        whole = file["dataset/data"][()]
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(100):
        damaged, head = whole.copy(), whole["head"].copy()
        head.view("u1").reshape(len(head), -1)[rng.integers(32), rng.integers(260, size=8)] = rng.integers(
            256, size=8
        )
        damaged["head"] = head
        with h5py.File(path, "r+") as file:
            file["dataset/data"][...] = damaged
        refusals += is_refused(path, "zero-filled")
    assert refusals > 5
