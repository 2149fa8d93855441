"""CT as real detectors record it: formats, flats, darks, gain, defects and the axis of rotation."""

import json

import h5py
import numpy as np
import pytest
import scans
import tifffile
import torch
from dense import gap
from scipy.io import savemat
from scipy.ndimage import gaussian_gradient_magnitude

from ddfire_med import InputError, reconstruct
from ddfire_med.io.ct.geometry import GeometryFile
from ddfire_operators import Projector

GAIN, DARK, SHIFT = 2.5, 100, 5.3
KEYS = scans.geometry(
    120, detectors=96, detector_spacing_mm=2.5, image_size=96, pixel_mm=2.5, detector_offset_mm=2.5 * SHIFT
)
SIZES = (192, 150)
TRUTH = scans.WATER * np.stack([scans.phantom(96, 96, size / 2.5) for size in SIZES])
SPACING = {"detector_spacing_mm": 2.5}


def frames(keys=KEYS):
    """Projections, flats and darks, each (frames, 2, 96), from an uneven beam and a noisy camera."""
    rng = np.random.default_rng(0)
    beam = 15000 * (1 - 0.4 * np.linspace(-1, 1, 96) ** 2) * rng.uniform(0.9, 1.1, (2, 96))
    through = np.exp(-np.stack([scans.chords(keys, size) for size in SIZES], axis=1))
    return [
        (GAIN * rng.poisson(beam * share) + rng.normal(DARK, 6, share.shape)).round().astype("u2")
        for share in (through, np.ones((20, 2, 96)), np.zeros((20, 2, 96)))
    ]


def data_exchange(path, parts=None, order="theta:y:x", angles=KEYS["angles_deg"], units="degrees"):
    with h5py.File(path, "w") as file:
        for name, values in zip(("data", "data_white", "data_dark"), parts or frames(), strict=False):
            file[f"exchange/{name}"] = values if order.startswith("theta") else values.swapaxes(0, 1)
        file["exchange/data"].attrs["axes"] = order
        if angles is not None:
            file["exchange/theta"] = angles
            file["exchange/theta"].attrs["units"] = np.bytes_(units)
        size = file.create_dataset("measurement/instrument/detector/actual_pixel_size_x", data=2500.0)
        size.attrs["units"] = "microns"
    return path


def nxtomo(path):
    views, flats, darks = frames()
    with h5py.File(path, "w") as file:
        detector = file.create_group("scan 7/instrument/detector")
        stack = np.concatenate([darks, flats[:9], views[:50], flats[9:], 0 * views[:2], views[50:]])
        detector.create_dataset("data", data=stack, chunks=(1, 2, 96), compression="gzip")
        detector["image_key"] = kinds = np.repeat([2, 1, 0, 1, 3, 0], [20, 9, 50, 11, 2, 70])
        detector.create_dataset("x_pixel_size", data=[0.0025]).attrs["units"] = "m"
        angles = np.zeros(len(kinds))
        angles[kinds == 0] = KEYS["angles_deg"]
        file["scan 7/sample/rotation_angle"] = angles
    return path


def saved(kind, folder):
    views, flats, darks = frames()
    described = {"beam": "parallel", "values": "counts", "angles_deg": KEYS["angles_deg"], **SPACING}
    match kind:
        case "data exchange":
            return data_exchange(folder / "a.h5"), {}
        case "sinogram order, radians":
            angles = np.deg2rad(KEYS["angles_deg"])
            return data_exchange(folder / "a.h5", order="y:theta:x", angles=angles, units="rad"), {}
        case "no angles":
            return data_exchange(folder / "a.h5", angles=None), {}
        case "nxtomo":
            return nxtomo(folder / "a.nx"), {}
        case "tiff folder":
            (folder / "scan/Darks").mkdir(parents=True)
            for name, values in {"tomo_": views, "flat_": flats, "Darks/": darks}.items():
                for number, frame in enumerate(values):
                    tifffile.imwrite(folder / f"scan/{name}{number}.tif", frame)
            (folder / "scan.geometry.json").write_text(json.dumps(SPACING))
            return folder / "scan", {}
        case "tiff pages":
            for name, values in {"a": views, "f": flats, "d": darks}.items():
                tifffile.imwrite(folder / f"{name}.tif", values, byteorder=">", compression="zlib")
            return folder / "a.tif", {
                "geometry": described,
                "flats": folder / "f.tif",
                "darks": folder / "d.tif",
            }
        case "matlab":
            savemat(folder / "a.mat", {"p": views, "flats": flats, "darks": darks, "theta": np.arange(120)})
            (folder / "a.geometry.json").write_text(json.dumps(described))
            return folder / "a.mat", {}
    hints = {"flats": flats, "darks": darks, "axes": "detector,slice,view"}
    return views.T, {"geometry": described, **hints}


@pytest.mark.parametrize(
    "kind",
    ["sinogram order, radians", "no angles", "nxtomo", "tiff folder", "tiff pages", "matlab", "array"],
)
def test_every_format_gives_the_same_image(kind, tmp_path):
    expected = reconstruct(data_exchange(tmp_path / "expected.h5"), solver="fbp")
    source, hints = saved(kind, tmp_path)
    result = reconstruct(source, solver="fbp", **hints)
    assert (result.unit, result.voxel_mm) == ("1/mm", pytest.approx((2.5, 2.5, 2.5)))
    assert gap(result.image, expected.image) < 1e-4


def test_gain_noise_and_centre_come_from_the_data(tmp_path, device):
    result = reconstruct(data_exchange(tmp_path / "a.h5"), device=device)
    found = result.record["found"]
    assert found["centre"] == pytest.approx(47.5 - SHIFT, abs=0.15)
    assert found["units_per_photon"] == pytest.approx(GAIN, rel=0.2)
    assert found["electronic_noise"] == pytest.approx(6, rel=0.2)
    assert gap(result.image, TRUTH) < 0.04
    assert np.median(result.image[TRUTH == scans.WATER]) == pytest.approx(scans.WATER, rel=0.005)


def test_a_given_centre_is_obeyed(tmp_path):
    path = data_exchange(tmp_path / "a.h5")
    for hints in ({"centre": 47.5}, {"geometry": {"detector_offset_mm": 0}}):
        result = reconstruct(path, solver="fbp", **hints)
        assert result.record["found"]["centre"] == 47.5
        assert gap(result.image, TRUTH) > 0.2


FAN = {"beam": "fan", "source_to_axis_mm": 500, "source_to_detector_mm": 600}


@pytest.mark.parametrize("shift", [0, 0.7, -9.2])
@pytest.mark.parametrize(
    ("views", "arc", "changes"),
    [
        (180, 180, {}),
        (181, 360, {}),
        (20, 180, {}),
        (80, 120, {}),
        (180, 360, FAN),
        (120, 220, FAN),
        (30, 360, FAN),
        (180, 180, {"detectors": 66}),
        (180, 360, {"detectors": 66}),
        (180, 180, {"incident_counts": 2000}),
    ],
    ids=str,
)
def test_the_centre_is_found_in_any_scan(views, arc, changes, shift):
    keys = KEYS | {"angles_deg": np.arange(views) * arc / views, "detectors": 120, "pixel_mm": 4} | changes
    keys |= {"detector_spacing_mm": 2.0, "detector_offset_mm": 2.0 * shift, "image_size": 48}
    counts = scans.counts(keys)
    del keys["detector_offset_mm"]
    centre = reconstruct(counts, geometry=keys, solver="fbp").record["found"]["centre"]
    assert centre == pytest.approx((keys["detectors"] - 1) / 2 - shift, abs=0.25 if shift else 0)


@pytest.mark.parametrize(("arc", "closed"), [(180, False), (360, False), (360, True)])
def test_a_bare_tiff_sinogram_is_enough(arc, closed, tmp_path):
    keys = KEYS | {"angles_deg": np.linspace(0, arc, 200, closed)}
    flicker = np.random.default_rng(0).uniform(0.97, 1.03, (200, 1))
    tifffile.imwrite(tmp_path / "a.tif", (0.3 * flicker * scans.counts(keys)[0]).astype("u2"))
    result = reconstruct(tmp_path / "a.tif", solver="fbp")
    assert (result.unit, result.voxel_mm, result.affine) == ("1/pixel", None, None)
    assert result.record["found"]["arc_deg"] == pytest.approx(np.ptp(keys["angles_deg"]), abs=0.01)
    assert gap(result.image[0] / 2.5, TRUTH[0]) < 0.07


def test_dead_stuck_and_striped_detectors_leave_no_rings(tmp_path):
    views, flats, darks = frames()
    clean = reconstruct(data_exchange(tmp_path / "a.h5"), solver="fbp").image
    views = (DARK + (views - DARK * 1.0) * np.random.default_rng(1).normal(1, 0.03, (2, 96))).astype("f4")
    views[..., 30], flats[..., 30] = DARK - 7, DARK - 7
    views[..., 60], views[..., 22], views[:30, :, 66] = 65535, np.nan, 0
    spoilt = data_exchange(tmp_path / "b.h5", (views, flats, darks))
    assert gap(reconstruct(spoilt, solver="fbp").image, clean) < 0.06


def test_stripes_are_removed_but_not_an_objects_own_rings():
    discs = [(0, 0, 0.4, 1), (0, 0, 0.21, 2), (0, 0, 0.2, -2), (0, 0, 0.008, 5), (0.1, 0, 0.006, 5)]
    keys = scans.geometry(180, detectors=256, detector_spacing_mm=1, image_size=200, pixel_mm=1)
    keys |= {"values": "line_integrals", "water_mu_per_mm": None, "detector_offset_mm": 0}
    integrals, truth = scans.chords(keys, discs=discs), scans.WATER * scans.phantom(200, 200, 192, discs)
    clean = reconstruct(integrals, geometry=keys, solver="fbp").image[0]
    assert gap(clean[truth > 0.03], truth[truth > 0.03]) < 0.15

    stripes = np.random.default_rng(0).normal(0, 0.01, 256)
    alone = reconstruct(scans.chords(keys) + stripes, geometry=keys, solver="fbp").image
    rings = alone - reconstruct(scans.chords(keys), geometry=keys, solver="fbp").image

    untreated = Projector(GeometryFile(**keys).geometry()).direct_inverse(
        torch.tensor(stripes).float().expand(1, 1, 180, -1)
    )
    assert rings.std() < 0.6 * untreated.std()


def test_what_cannot_be_understood_is_refused(tmp_path):
    def refused(source, cause, **hints):
        with pytest.raises(InputError, match=cause):
            reconstruct(source, solver="fbp", **hints)

    quarter = scans.counts(KEYS | {"angles_deg": np.arange(100)})[0]
    tifffile.imwrite(tmp_path / "a.tif", quarter)
    refused(tmp_path / "a.tif", "a.tif: it lists no angles")
    refused(tmp_path / "a.tif", "pixel_mm needs detector_spacing_mm", geometry={"pixel_mm": 2})
    refused(tmp_path / "a.tif", "do not fit a detector", flats=np.ones((3, 95)))
    refused(tmp_path / "a.tif", "must lie on the detector", centre=96)
    tifffile.imwrite(tmp_path / "b.tif", np.zeros((8, 8, 3), "u1"))
    refused(tmp_path / "b.tif", "colour")
    refused(tmp_path, "several runs")
    refused(data_exchange(tmp_path / "c.h5", angles=np.deg2rad(KEYS["angles_deg"])), "radians")
    refused(data_exchange(tmp_path / "c.h5", angles=np.arange(119)), "120 views")
    with h5py.File(nxtomo(tmp_path / "d.nx"), "a") as file:
        del file["scan 7/instrument/detector/data"]
        file["scan 7/instrument/detector/data"] = h5py.ExternalLink("gone.h5", "data")
    refused(tmp_path / "d.nx", "data is missing")


def test_k_space_is_not_taken_for_the_sinogram_beside_it(tmp_path):
    scans.write_sinogram(tmp_path / "a.npy", scans.counts(KEYS), KEYS)
    path = scans.write_fastmri(tmp_path / "a.h5", scans.kspace(scans.phantom(32, 32)[None]))
    assert reconstruct(path, solver="zero-filled").unit == "magnitude"


@pytest.mark.parametrize("name", ["ct-tooth/tooth.h5", "ct-neutron/sinogram_360_neutron_image.tif"])
def test_measured_scans_are_sharpest_at_the_centre_that_is_found(name, shared):
    def blur(image):
        """Half a turn off centre draws negative arcs, and a whole turn doubles every edge."""
        edges = gaussian_gradient_magnitude(image, 1)
        return -image.clip(max=0).sum() if "tooth" in name else -(edges**4).sum()

    found = reconstruct(shared / "real" / name, solver="fbp")
    for shift in (-1, 1):
        centre = found.record["found"]["centre"] + shift
        assert blur(reconstruct(shared / "real" / name, solver="fbp", centre=centre).image[0]) > blur(
            found.image[0]
        )
