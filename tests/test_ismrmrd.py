import shutil
import subprocess

import h5py
import nibabel
import numpy as np
import pytest
import raw
import scans
from dense import gap
from scipy.spatial.transform import Rotation

from ddfire_med import InputError, reconstruct

IMAGE = scans.phantom(48, 40)
KSPACE = scans.kspace(IMAGE[None])[0]
XML = raw.header((48, 40, 1))
SIEMENS = "<acquisitionSystemInformation><systemVendor>SIEMENS</systemVendor></acquisitionSystemInformation>"


@pytest.fixture
def run(tmp_path):
    def write_and_reconstruct(xml, readouts, solver="zero-filled", **options):
        return reconstruct(raw.write(tmp_path / "a.h5", xml, readouts), solver=solver, **options)

    return write_and_reconstruct


@pytest.mark.skipif(not shutil.which("ismrmrd_generate_cartesian_shepp_logan"), reason="needs ismrmrd-tools")
@pytest.mark.parametrize(
    ("flags", "volumes"), [("-C", 1), ("-r 2", 2), ("-C -a 4 -w 16", 4), ("-a 2 -k", 2), ("-C -a 3", 3)]
)
def test_files_from_ismrmrd_tools_match_their_phantom(flags, volumes, tmp_path):
    path = tmp_path / "a.h5"
    command = ["ismrmrd_generate_cartesian_shepp_logan", "-m", "96", "-n", "0.01", "-o", path, *flags.split()]
    subprocess.run(command, check=True)
    before = path.read_bytes()
    with h5py.File(path) as file:
        phantom, maps = (file[f"dataset/{name}"][0].view("c8") for name in ("phantom", "csm"))
    result = reconstruct(path)
    assert path.read_bytes() == before
    assert result.image.size == volumes * 96 * 96
    assert result.affine is None
    if "-C" in flags or "-a" not in flags:  # otherwise nothing tells such faint noise from the sharp edges
        assert result.record["noise_sigma"] == pytest.approx([0.01] * volumes, rel=0.1)
    for image in result.image.reshape(-1, 96, 96):
        assert gap(image, np.linalg.norm(maps * phantom, axis=0).T) < 0.05


@pytest.mark.parametrize("three_d", [False, True], ids=["interleaved slices", "3D"])
@pytest.mark.parametrize("siemens", [False, True])
def test_an_asymmetric_object_lands_at_its_world_coordinates(three_d, siemens, run, tmp_path):
    """The signal of two blobs is written down in the patient's coordinates, with no grid."""
    axes, middle = (
        Rotation.from_euler("xyz", [25, -40, 110], degrees=True).as_matrix(),
        np.array([11, -23, 37]),
    )
    blobs = [(middle + np.array([14, -21, 10]) @ axes, 1.0), (middle + np.array([-18, 6, -10]) @ axes, 0.4)]
    size = (64, 32, 12 if three_d else 1)
    k = np.meshgrid(
        *((np.arange(n) - n // 2) / (n * mm) for n, mm in zip(size, (2, 3, 5), strict=True)), indexing="ij"
    )
    k, readouts = np.stack(k, axis=-1) @ axes, []
    for number, height in enumerate([0] if three_d else [-15, -5, 5, 15, -20, -10, 0, 10, 20]):
        position = middle + height * axes[2]
        signal = sum(
            value
            * np.exp(-0.5 * (not three_d) * ((place - position) @ axes[2] / 5) ** 2)
            * np.exp(
                -2 * (np.pi * 5) ** 2 * (k**2).sum(-1)
                + (2j if siemens else -2j) * np.pi * k @ (place - position)
            )
            for place, value in blobs
        )
        where = {"position": position, "read_dir": axes[0], "phase_dir": axes[1], "slice_dir": axes[2]}
        for partition in range(size[2]):
            readouts += raw.lines(
                signal[None, ..., partition], partition=partition, counters={"slice": number}, **where
            )
    run(raw.header(size, (33, 32, 10 if three_d else 1), after=SIEMENS * siemens), readouts, out=tmp_path)

    image = nibabel.load(tmp_path / "a.nii.gz")
    values = image.get_fdata()
    world = nibabel.affines.apply_affine(image.affine, np.indices(values.shape).reshape(3, -1).T) * [
        -1,
        -1,
        1,
    ]
    expected = sum(value * np.exp(-((world - place) ** 2).sum(1) / 50) for place, value in blobs)
    assert gap(values.ravel() / values.max(), expected / expected.max()) < 0.02
    assert np.allclose(image.get_qform(), image.get_sform(), atol=1e-3)


def test_uneven_slices_get_no_affine(run):
    where = {"read_dir": (1, 0, 0), "phase_dir": (0, 1, 0), "slice_dir": (0, 0, 1)}
    slices = [
        raw.lines(KSPACE * (1 + z), counters={"slice": n}, position=(0, 0, z), **where)
        for n, z in enumerate([4, 0, 1])
    ]
    result = run(XML, [readout for readouts in slices for readout in readouts])
    assert result.affine is None
    assert gap(result.image, IMAGE * np.array([1, 2, 5])[:, None, None]) < 0.03


def test_each_contrast_phase_repetition_and_set_is_a_volume(run, tmp_path):
    names = ["set", "repetition", "phase", "contrast"]
    readouts = raw.lines(KSPACE, range(20)) + raw.lines(KSPACE, range(20, 40), counters={"segment": 1})
    for gain, name in enumerate(names, 2):
        readouts += raw.lines(gain * KSPACE, counters={name: 1})
    result = run(XML, readouts, out=tmp_path)
    assert gap(result.image[:, 0], IMAGE * np.arange(1, 6)[:, None, None]) < 0.03
    assert [[name for name, value in labels.items() if value] for labels in result.record["volumes"][1:]] == [
        [n] for n in names
    ]
    assert nibabel.load(tmp_path / "a.nii.gz").shape == (40, 48, 1, 5)


def test_only_image_readouts_reach_the_image(run):
    kinds = ["NAVIGATION", "PHASECORR", "HPFEEDBACK", "DUMMYSCAN", "RTFEEDBACK", "SURFACECOILCORRECTIONSCAN"]
    others = [raw.readout(np.full((6, 48), 99), 20, flags=[f"IS_{kind}_DATA"]) for kind in kinds]
    assert np.array_equal(run(XML, others + raw.lines(KSPACE)).image, run(XML, raw.lines(KSPACE)).image)


@pytest.mark.parametrize("reverse", [False, True])
def test_discarded_and_reversed_samples(reverse, run):
    padded = np.pad(KSPACE, [(0, 0), (3, 5), (0, 0)], constant_values=99)
    options = (
        {"flags": ["IS_REVERSE"], "discard_pre": 5, "discard_post": 3}
        if reverse
        else {"discard_pre": 3, "discard_post": 5}
    )
    readouts = raw.lines(padded[:, ::-1] if reverse else padded, center_sample=27, **options)
    assert np.array_equal(run(XML, readouts).image, run(XML, raw.lines(KSPACE)).image)


def test_partial_fourier_and_an_asymmetric_echo_are_filled_in(run):
    kspace = scans.kspace(scans.phantom(96, 40, 40)[None])[0, :, 30:, 12:]
    xml, readouts = raw.header((96, 40, 1), (48, 40, 1), centre=(8, 0)), raw.lines(kspace, center_sample=18)
    assert (
        gap(run(xml, readouts, "fire").image[0], IMAGE) < 0.6 * gap(run(xml, readouts).image[0], IMAGE) < 0.05
    )


def test_phase_oversampling_is_cropped_and_a_finer_matrix_interpolated(run):
    kspace = scans.kspace(scans.phantom(48, 50, 40)[None])[0, ..., 10:40]
    result = run(raw.header((48, 30, 1), (48, 40, 1), field=(96, 150, 5)), raw.lines(kspace), "fire")
    assert result.voxel_mm == (5, 2, 3)
    assert gap(result.image[0], IMAGE) < 0.04


def test_averages_lower_the_noise_of_their_own_lines(run):
    clean = scans.kspace(IMAGE[None], sigma=0)[0]
    copies = [clean + 0.1 * scans.complex_noise(clean.shape, seed) for seed in range(4)]
    readouts = raw.lines(copies[0])
    for average in (1, 2, 3):
        readouts += raw.lines(copies[average], range(10, 30), counters={"average": average})
    result = run(XML, readouts, "fire")
    assert result.record["noise_sigma"] == pytest.approx([0.1], rel=0.1)
    assert result.record["data_residual"] == pytest.approx([1], abs=0.12)
    assert gap(result.image[0], IMAGE) < 0.8 * gap(run(XML, raw.lines(copies[0]), "fire").image[0], IMAGE)


def test_noise_readouts_whiten_at_their_own_dwell_time(run):
    mixing = 0.01 * np.diag([1, 1, 1, 1, 8, 8]) @ (np.eye(6) + 0.4j * np.eye(6, k=1))
    kspace = scans.kspace(IMAGE[None], sigma=0)[0] + np.tensordot(
        mixing, scans.complex_noise(KSPACE.shape), 1
    )
    noise = [
        raw.readout(
            2 * mixing @ scans.complex_noise((6, 256), seed), flags=["IS_NOISE_MEASUREMENT"], sample_time_us=2
        )
        for seed in range(1, 9)
    ]
    result = run(XML, noise + raw.lines(kspace, sample_time_us=8), "fire")
    assert result.record["noise_sigma"] == pytest.approx([np.linalg.norm(mixing) / 6**0.5], rel=0.05)
    assert gap(result.image[0], IMAGE) < 0.02


@pytest.mark.parametrize("first_line", [12, 0], ids=["numbered like the image", "numbered from zero"])
def test_a_separate_calibration_scan_gives_maps_and_not_contrast(first_line, run):
    reference = scans.kspace(5.0 * (scans.phantom(48, 40, 44) > 0)[None])[0]
    readouts = [
        raw.readout(reference[..., 12 + n], first_line + n, flags=["IS_PARALLEL_CALIBRATION"])
        for n in range(16)
    ]
    assert gap(run(XML, readouts + raw.lines(KSPACE, range(0, 40, 2)), "fire").image[0], IMAGE) < 0.03


def test_3d_with_two_undersampled_axes(run):
    volume = np.stack([scans.phantom(32, 28, 12 + 2 * min(z, 24 - z)) for z in range(24)])[:, 12:20]
    coils = scans.birdcage_maps((6, 24, 28))[:, :, None] * np.pad(volume, [(0, 0), (4, 4), (0, 0)])
    kspace = np.fft.fftshift(
        np.fft.fftn(np.fft.ifftshift(coils, (1, 2, 3)), axes=(1, 2, 3), norm="ortho"), (1, 2, 3)
    )
    kspace += 0.005 * scans.complex_noise(kspace.shape)
    wanted = [
        (z, y) for z in range(24) for y in range(28) if (z + y) % 2 == 0 or (6 <= z < 18 and 8 <= y < 20)
    ]
    readouts = [raw.readout(kspace[:, z, :, y], y, z) for z, y in wanted]
    assert gap(run(raw.header((16, 28, 24), (8, 28, 24)), readouts, "fire").image, volume) < 0.06


@pytest.mark.parametrize(
    "unit", [1, 1 / 40, 2 * np.pi / 40, 1000 / 80], ids=["per view", "per pixel", "radians", "per metre"]
)
def test_radial_in_any_unit(unit, run):
    image, trajectory = scans.phantom(40, 40), scans.spokes(24, 40)
    samples = scans.along(trajectory, scans.birdcage_maps((6, 40, 40)) * image)
    readouts = [raw.readout(samples[:, n], n, trajectory=unit * trajectory[n]) for n in range(24)]
    xml = raw.header((40, 24, 1), (40, 40, 1), (80, 80, 5), (80, 80, 5), trajectory="radial")
    assert gap(run(xml, readouts, "fire").image[0], image) < 0.03


def test_a_stack_of_stars_with_oversampled_spokes(run):
    volume, trajectory = (
        np.stack([scans.phantom(32, 32, size) for size in (20, 26, 32, 38)]),
        scans.spokes(30, 32),
    )
    slices = scans.along(trajectory, scans.birdcage_maps((6, 32, 32))[:, None] * volume)
    samples = np.fft.fftshift(np.fft.fft(np.fft.ifftshift(slices, 1), axis=1, norm="ortho"), 1)
    readouts = [
        raw.readout(samples[:, z, n], n, z, trajectory=trajectory[n] / 32)
        for n in range(30)
        for z in range(4)
    ]
    xml = raw.header((64, 30, 4), (32, 32, 4), (128, 64, 20), (64, 64, 20), trajectory="goldenangle")
    assert gap(run(xml, readouts, "fire").image, volume) < 0.04


MULTIBAND = "<parallelImaging><multiband><multiband_factor>2</multiband_factor></multiband></parallelImaging>"
KOOSH = [np.outer(np.linspace(-0.5, 0.5, 48), direction) for direction in np.eye(3)]


@pytest.mark.parametrize(
    ("xml", "readouts", "cause"),
    [
        (raw.header((48, 40, 1), trajectory="epi"), raw.lines(KSPACE), "EPI"),
        (
            XML,
            raw.lines(KSPACE, range(0, 40, 2)) + raw.lines(KSPACE, range(1, 40, 2), flags=["IS_REVERSE"]),
            "EPI",
        ),
        (raw.header((48, 40, 1), inside=MULTIBAND), raw.lines(KSPACE), "simultaneous multi-slice"),
        (XML, raw.lines(KSPACE, flags=["COMPRESSION2"]), "compressed"),
        (raw.header((48, 40, 1), trajectory="spiral"), raw.lines(KSPACE), "do not store their trajectory"),
        (
            raw.header((48, 48, 48), trajectory="radial"),
            [raw.readout(KSPACE[..., 0], trajectory=k) for k in KOOSH],
            "3D radial",
        ),
        (XML, raw.lines(KSPACE, flags=["IS_NOISE_MEASUREMENT"]), "no imaging readouts"),
        (XML, raw.lines(KSPACE) + raw.lines(KSPACE, partition=1), "several partitions"),
        (XML, raw.lines(KSPACE) + raw.lines(KSPACE[:2], [3]), "has 2 coils"),
        (XML, raw.lines(KSPACE) + raw.lines(KSPACE, encoding_space_ref=1), "encoding space"),
        (XML, raw.lines(KSPACE * np.nan), "NaN"),
        (raw.header((48, 40, 1), centre=(900, 0)), raw.lines(KSPACE), "outside the matrix"),
        (raw.header((60_000, 60_000, 1)), raw.lines(KSPACE), "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_what_cannot_be_reconstructed_is_refused_by_name(xml, readouts, cause, run):
    with pytest.raises(InputError, match=f"a.h5: .*{cause}"):
        run(xml, readouts)
