"""Cone beams, neighbouring slices, and water in every geometry."""

import nibabel
import numpy as np
import pytest
import scans
from dense import gap
from scipy.ndimage import binary_erosion

from ddfire_med import reconstruct

FAN = {"beam": "fan", "source_to_axis_mm": 500, "source_to_detector_mm": 600, "angles_deg": range(0, 360, 4)}


@pytest.mark.parametrize("solver", ["fbp", "fire"])
@pytest.mark.parametrize("scale", [1, 0.01])
@pytest.mark.parametrize("beam", ["parallel", "fan", "curved", "short", "cone"])
def test_a_water_cylinder_reads_zero(beam, scale, solver, device):
    changes = {
        "parallel": {"detector_offset_mm": 9.0},
        "curved": FAN | {"detector_curvature": "curved"},
        "short": FAN | {"angles_deg": range(0, 216, 3)},
    }
    keys = scans.geometry(60, values="line_integrals", **changes.get(beam, FAN))
    keys = {
        key: scale * value if "_mm" in key and "water" not in key else value for key, value in keys.items()
    }
    integrals = scans.chords(keys, 192 * scale, [(0.03, 0, 0.4, 1)])[None]
    if beam == "cone":  # longer than the detector is tall
        u, v = np.arange(-35, 36) * 4, np.arange(-5.5, 6)[:, None, None] * 4
        integrals, keys["beam"] = integrals * np.sqrt(1 + v**2 / (600**2 + u**2)), "cone"
    image = reconstruct(integrals, geometry=keys, solver=solver, device=device).image
    assert np.abs(image[:, 14:34, 14:34].mean((1, 2))).max() < 5


def test_a_cone_beam_volume_lands_where_the_object_is(tmp_path, device):
    keys = scans.cone(views=24, detector_offset_mm=4.0)
    counts = np.random.default_rng(0).poisson(1e5 * np.exp(-scans.cone_chords(keys, 44))).astype("f4")
    path = scans.write_sinogram(tmp_path / "a.npy", counts.swapaxes(0, 1), keys)
    ours, fdk = (reconstruct(path, tmp_path / s, solver=s, device=device) for s in ("fire", "fbp"))
    truth = scans.spheres((40, 48, 48), (4, 4, 4))
    assert gap(ours.image / 1000 + 1, truth) < min(0.06, 0.4 * gap(fdk.image / 1000 + 1, truth))
    file = nibabel.load(ours.path)
    bright = nibabel.affines.apply_affine(file.affine, np.argwhere(file.get_fdata() > 400))
    np.testing.assert_allclose(bright.mean(0), scans.SPHERES[1][:3], atol=1)


def stack(slices, views):
    """Slices through the spheres, 4 mm apart."""
    keys, heights = scans.geometry(views, incident_counts=3e3), (np.arange(slices) - (slices - 1) / 2) * 4
    cuts = [
        [(a, b, max(r**2 - (z - c) ** 2, 0) ** 0.5, v) for a, b, c, r, v in scans.SPHERES] for z in heights
    ]
    counts = np.random.default_rng(0).poisson(
        3e3 * np.exp(-np.stack([scans.chords(keys, 1, d) for d in cuts]))
    )
    return counts, keys, 1000 * (scans.spheres((slices, 48, 48), (4, 4, 4)) - 1)


@pytest.mark.parametrize("batch_size", [None, 10])
def test_neighbours_leave_fewer_stripes_from_the_side(batch_size, device):
    counts, keys, truth = stack(22, 12)
    alone, coupled = (
        reconstruct(counts, geometry=keys | more, batch_size=batch_size, device=device)
        for more in ({}, {"slice_spacing_mm": 4})
    )
    water = binary_erosion(truth == 0, border_value=1)
    pairs = zip(
        water[1:] & water[:-1], *(np.diff(each.image, axis=0) for each in (alone, coupled)), strict=True
    )
    steps = np.array([[before[both].std(), after[both].std()] for both, before, after in pairs])
    assert steps[:, 1].mean() < 0.8 * steps[:, 0].mean()
    assert steps[:, 1].max() < steps[:, 0].max()  # slabs leave no seam
    assert (coupled.image - truth).std() < (alone.image - truth).std()


def test_unrelated_slices_do_not_see_each_other():
    counts, keys, _ = stack(9, 12)
    changed = np.concatenate([counts[:5], counts[:4]])
    first, second = (reconstruct(each, geometry=keys, nfe=6).image for each in (counts, changed))
    np.testing.assert_allclose(first[:5], second[:5], atol=0.5)
