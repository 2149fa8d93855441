"""Small scans of a known object, made with NumPy and analytic formulas and not with our operators."""

import json

import h5py
import numpy as np
from sigpy.mri import birdcage_maps

WATER = 0.02
# x and y of the centre and the radius, as shares of the object's size, and the value added.
DISCS = [(0.0, 0.0, 0.4, 1.0), (0.17, 0.1, 0.09, 0.6), (-0.1, -0.2, 0.07, -0.7)]


def phantom(rows, columns, size=None, discs=DISCS):
    """An object with no symmetry, `size` pixels across. Columns run along +x and rows along -y."""
    size = size or min(rows, columns)
    y, x = ((np.arange(4 * n) - (4 * n - 1) / 2) / (4 * size) for n in (rows, columns))
    fine = sum(value * (np.hypot(x - a, -y[:, None] - b) < radius) for a, b, radius, value in discs)
    return fine.reshape(rows, 4, columns, 4).mean((1, 3))


def to_kspace(images):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(images, (-2, -1)), norm="ortho"), (-2, -1))


def complex_noise(shape, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return real + 1j * imaginary


def kspace(images, coils=6, sigma=0.01):
    """(slices, coils, rows, columns), fully sampled."""
    clean = to_kspace(birdcage_maps((coils, *images.shape[1:])) * images[:, None] * np.exp(0.7j))
    return (clean + sigma * complex_noise(clean.shape)).astype("c8")


def lines(count, step=3, central=12):
    index = np.arange(count) - count // 2
    return (index % step == 0) | ((index >= -central // 2) & (index < central // 2))


def header(encoded, recon=None, voxel_mm=(0.8, 1.1, 4.0), trajectory="cartesian"):
    def space(name, size):
        matrix = "".join(f"<{a}>{n}</{a}>" for a, n in zip("xyz", (*size, 1), strict=True))
        fov = "".join(f"<{a}>{n * mm}</{a}>" for a, n, mm in zip("xyz", (*size, 1), voxel_mm, strict=True))
        return f"<{name}><matrixSize>{matrix}</matrixSize><fieldOfView_mm>{fov}</fieldOfView_mm></{name}>"

    return (
        '<?xml version="1.0" encoding="utf-8"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">'
        "<subjectInformation><patientName>PATIENT-NAME</patientName></subjectInformation>"
        f"<encoding>{space('encodedSpace', encoded)}{space('reconSpace', recon or encoded)}"
        f"<trajectory>{trajectory}</trajectory></encoding></ismrmrdHeader>"
    )


def write_fastmri(path, samples, **datasets):
    with h5py.File(path, "w") as file:
        for name, value in (
            {"kspace": samples, "ismrmrd_header": header(samples.shape[-2:])} | datasets
        ).items():
            if value is not None:
                file[name] = value
    return path


def geometry(views=40, **changes):
    keys = {
        "beam": "parallel",
        "values": "counts",
        "angles_deg": (np.arange(views) * 180 / views).tolist(),
        "detectors": 71,
        "detector_spacing_mm": 4.0,
        "image_size": 48,
        "pixel_mm": 4.0,
        "incident_counts": 1e5,
        "water_mu_per_mm": WATER,
    }
    return {key: value for key, value in (keys | changes).items() if value is not None}


def chords(keys, size_mm=192, discs=DISCS):
    """Exact line integrals of the phantom, (views, detectors), from the documented convention."""
    angle = np.deg2rad(keys["angles_deg"])[:, None]
    offset = (
        (np.arange(3 * keys["detectors"]) - (3 * keys["detectors"] - 1) / 2) * keys["detector_spacing_mm"] / 3
    )
    offset = offset + keys.get("detector_offset_mm", 0)
    along, across = np.exp(1j * angle), 1j * np.exp(1j * angle)  # points of the plane as x + iy
    if "source_to_axis_mm" in keys:
        start = -keys["source_to_axis_mm"] * across
        direction = keys["source_to_detector_mm"] * across + offset * along
        if keys.get("detector_curvature") == "curved":
            direction = across * np.exp(-1j * offset / keys["source_to_detector_mm"])
    else:
        start, direction = offset * along, across
    total = 0
    for a, b, radius, value in discs:
        miss = ((size_mm * (a + 1j * b) - start) / (direction / abs(direction))).imag
        total = total + 2 * value * np.sqrt(np.clip((size_mm * radius) ** 2 - miss**2, 0, None))
    return WATER * total.reshape(len(angle), -1, 3).mean(2)


# x, y and z of the centre and the radius in millimetres, and the value added.
SPHERES = [(0, 0, 0, 70, 1.0), (25, 15, 30, 18, 0.6), (-20, -25, -22, 14, -0.7)]


def cone(views=90, **changes):
    keys = {
        "beam": "cone",
        "angles_deg": (np.arange(views) * 360 / views).tolist(),
        "source_to_axis_mm": 500.0,
        "source_to_detector_mm": 750.0,
        "detectors": 50,
        "detector_spacing_mm": 6.0,
        "detector_row_spacing_mm": 6.0,
        "image_slices": 40,
        "slice_spacing_mm": 4.0,
    }
    return geometry(**keys | changes)


def spheres(shape, voxel_mm):
    """(slices, rows, columns). Slices run along +z."""
    z, y, x = ((np.arange(2 * n) - n + 0.5) * mm / 2 for n, mm in zip(shape, voxel_mm, strict=True))
    fine = sum(
        value * ((x - a) ** 2 + (-y[:, None] - b) ** 2 + (z[:, None, None] - c) ** 2 < radius**2)
        for a, b, c, radius, value in SPHERES
    )
    return fine.reshape(shape[0], 2, shape[1], 2, shape[2], 2).mean((1, 3, 5))


def cone_chords(keys, rows):
    """Exact line integrals of the spheres, (rows, views, detectors), each the mean of four rays."""
    angle, length = np.deg2rad(keys["angles_deg"])[:, None], keys["source_to_detector_mm"]
    u, v = (
        (np.arange(2 * n) - n + 0.5) * keys[f"{name}_spacing_mm"] / 2 + keys.get(f"{name}_offset_mm", 0)
        for n, name in ((keys["detectors"], "detector"), (rows, "detector_row"))
    )
    curved, across = keys.get("detector_curvature") == "curved", 1j * np.exp(1j * angle)
    flat, v = across * (length * np.exp(-1j * u / length) if curved else length - 1j * u), v[:, None, None]
    total = 0
    for a, b, c, radius, value in SPHERES:
        centre = a + 1j * b + keys["source_to_axis_mm"] * across
        along = ((centre * flat.conj()).real + c * v) / np.hypot(abs(flat), v)
        total = total + 2 * value * np.sqrt(np.clip(radius**2 - abs(centre) ** 2 - c**2 + along**2, 0, None))
    return (WATER * total.reshape(rows, 2, len(angle), -1, 2).mean((1, 4))).astype("f4")


def counts(keys, slices=1, size_mm=192):
    mean = keys["incident_counts"] * np.exp(-chords(keys, size_mm))
    return np.random.default_rng(0).poisson(mean, (slices, *mean.shape)).astype("f4")


def write_sinogram(path, values, keys):
    np.save(path, values)
    path.with_suffix(".geometry.json").write_text(json.dumps(keys))
    return path


def write_cfl(path, array):
    path.write_bytes(array.astype("c8").tobytes("F"))
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    return path


def read_cfl(path):
    shape = path.with_suffix(".hdr").read_text().splitlines()[1].split()
    return np.fromfile(path, "c8").reshape(list(map(int, shape)), order="F").squeeze()


def spokes(count, side):
    """(spokes, samples, 2) in cycles per field of view."""
    k = np.exp(1.9416j * np.arange(count))[:, None] * (np.arange(2 * side) - side) / 2
    return np.stack([k.real, k.imag], axis=-1)


def along(trajectory, coil_images, sigma=0.01):
    """The spectrum of images (..., rows, columns) at (readouts, samples, 2), by the direct sum."""
    size = coil_images.shape[-2:]
    rows, columns = (
        np.exp(-2j * np.pi * trajectory[..., a, None] * (np.arange(n) - n // 2) / n)
        for a, n in enumerate(size)
    )
    clean = (
        np.einsum("rsh,rsw,...hw->...rs", rows, columns, coil_images, optimize=True) / np.prod(size) ** 0.5
    )
    return (clean + sigma * complex_noise(clean.shape)).astype("c8")
