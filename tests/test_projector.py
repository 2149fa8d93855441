import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import scans
import torch
from dense import gap
from hypothesis import given, settings
from hypothesis import strategies as st

from ddfire_med.io.ct.geometry import GeometryFile
from ddfire_operators import ParallelBeam, Projector, adjoint_error

FAN = {"beam": "fan", "source_to_axis_mm": 300.0, "source_to_detector_mm": 500.0, "detector_spacing_mm": 2.5}
CURVED = FAN | {"detector_curvature": "curved"}


def setting(angles, scale=1.0, **changes):
    """A 192 mm object on 1.5 mm pixels, with every length times `scale`."""
    keys = scans.geometry(angles_deg=list(angles), detectors=201, detector_spacing_mm=1.5, pixel_mm=1.5)
    keys |= {"image_size": (131, 144)} | changes
    keys = {key: value * scale if key.endswith("_mm") else value for key, value in keys.items()}
    return keys, Projector(GeometryFile(**keys).geometry())


def attenuation():
    return torch.from_numpy(scans.WATER * scans.phantom(131, 144, 128)).float()[None, None]


@pytest.mark.parametrize(
    "beam",
    [{}, FAN, CURVED, {"detector_offset_mm": 13.0}, CURVED | {"detector_offset_mm": -21.0}],
    ids=["parallel", "fan", "curved", "offset", "curved and offset"],
)
@pytest.mark.parametrize("scale", [1, 0.01])
def test_projections_are_the_chords_of_discs(beam, scale, device):
    keys, projector = setting(np.arange(0, 360, 7.5), scale, **beam)
    assert gap(projector.to(device)(attenuation().to(device))[0, 0], scans.chords(keys, 192 * scale)) < 0.005


@pytest.mark.parametrize("shift", [0, 6.5])
@pytest.mark.parametrize("fan", [False, True])
def test_projections_agree_with_astra(fan, shift):
    astra = pytest.importorskip("astra")
    keys, projector = setting(np.arange(3, 360, 11.0), **(FAN if fan else {}))
    offset = shift * keys["detector_spacing_mm"]
    projector = Projector(replace(projector.geometry, detector_offset_mm=offset))
    views = (keys["detector_spacing_mm"], 201, np.deg2rad(keys["angles_deg"]))
    volume = astra.create_vol_geom(131, 144, -108, 108, -98.25, 98.25)
    rays = (
        astra.create_proj_geom("fanflat", *views, 300, 200)
        if fan
        else astra.create_proj_geom("parallel", *views)
    )
    rays = astra.geom_postalignment(rays, [shift])
    theirs = astra.create_projector("line_fanflat" if fan else "linear", rays, volume)
    _, expected = astra.create_sino(attenuation()[0, 0].numpy(), theirs)
    assert gap(projector(attenuation())[0, 0], expected) < (0.005 if fan else 1e-4)


@pytest.mark.parametrize(
    ("angles", "beam"),
    [
        (np.arange(0, 180, 1.0), {}),
        (np.arange(0, 360.5, 1.0), {}),
        (np.random.default_rng(0).permutation(np.r_[0:90:0.5, 90:180:1.5]), {}),
        (np.arange(0, 360, 1.0), FAN),
        (np.arange(300, 540, 1.0), FAN),
        (np.arange(0, 360, 1.0), CURVED),
        (np.arange(300, 545, 1.0), CURVED | {"detector_offset_mm": 11.0}),
        (np.arange(0, 180, 1.0), {"detector_offset_mm": -20.3}),
        (np.arange(0, 360, 1.0), {"detector_offset_mm": 120.0}),
        (np.arange(0, 360, 1.0), FAN | {"detector_offset_mm": -200.0}),
    ],
    ids=[
        "half turn",
        "both ends of a turn",
        "uneven and shuffled",
        "fan",
        "short fan",
        "curved",
        "short, curved and offset",
        "offset",
        "half seen",
        "half seen by a fan",
    ],
)
@pytest.mark.parametrize("scale", [1, 0.01])
def test_fbp_gives_water_within_five_hu(angles, beam, scale, device):
    keys, projector = setting(angles, scale, **beam)
    sinogram = torch.from_numpy(scans.chords(keys, 192 * scale)).float()[None, None]
    image, expected = projector.to(device).direct_inverse(sinogram.to(device)).cpu(), attenuation()
    water = expected.isclose(torch.tensor(scans.WATER))
    for half in (slice(0, 72), slice(72, None)):
        assert image[..., half][water[..., half]].mean() == pytest.approx(scans.WATER, rel=0.005)
    assert gap(image, expected) < 0.05


CONES = {
    "flat": {},
    "curved and offset": {
        "detector_curvature": "curved",
        "detector_offset_mm": 9,
        "detector_row_offset_mm": -7,
    },
    "narrow": {"source_to_axis_mm": 4000, "source_to_detector_mm": 6000},
    "short scan": {"angles_deg": list(range(40, 260, 2))},
}


@pytest.mark.parametrize("changes", CONES.values(), ids=CONES)
def test_a_cone_projects_spheres_and_fdk_brings_them_back(changes, device):
    fine = {"detectors": 100, "detector_spacing_mm": 3, "detector_row_spacing_mm": 3, "pixel_mm": 2}
    keys = scans.cone(**fine, image_size=(78, 85), image_slices=61, slice_spacing_mm=2.5, **changes)
    projector = Projector(GeometryFile(**keys).geometry(90)).to(device)
    truth = torch.from_numpy(scans.WATER * scans.spheres((61, 78, 85), (2.5, 2, 2))).float()
    exact = torch.from_numpy(scans.cone_chords(keys, 90))
    assert gap(projector(truth[None, None].to(device))[0, 0], exact) < 0.01
    image = projector.direct_inverse(exact[None, None].to(device))[0, 0].cpu()
    assert gap(image, truth) < 0.12
    assert image[30][truth[30] == scans.WATER].median() == pytest.approx(scans.WATER, rel=0.005)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    angles=st.lists(st.floats(-720, 720) | st.sampled_from([0, 45, 90, 180]), min_size=1, max_size=6),
    detectors=st.integers(1, 40),
    spacing=st.floats(0.05, 20),
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    batch=st.integers(2, 10),
)
def test_any_geometry_has_a_matched_adjoint_in_any_batch(angles, detectors, spacing, size, batch):
    beam = ParallelBeam(
        angles_deg=angles, detectors=detectors, detector_spacing_mm=spacing, image_size=size, pixel_mm=1
    )
    projector = Projector(beam)
    x = torch.rand(batch, 1, *size)
    y = torch.rand_like(projector(x))
    assert (projector(x) * y).sum().item() == pytest.approx((x * projector.adjoint(y)).sum().item(), rel=1e-4)
    torch.testing.assert_close(projector.normal(x)[-1:], projector.normal(x[-1:]))


def test_one_thread_gives_what_many_do():
    _, projector = setting(range(0, 180, 4))
    expected, threads = projector.normal(attenuation()), torch.get_num_threads()
    torch.set_num_threads(1 if threads > 1 else 3)
    try:
        torch.testing.assert_close(projector.normal(attenuation()), expected)
    finally:
        torch.set_num_threads(threads)


def test_wrong_shapes_never_reach_the_kernels():
    _, projector = setting([0, 90])
    assert adjoint_error(projector) < 1e-5
    with pytest.raises(ValueError, match="expected a batch"):
        projector(torch.zeros(1, 1, 144, 131))
    with pytest.raises(ValueError, match="expected a batch"):
        projector.adjoint(torch.zeros(1, 1, 3, 201))


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory in kilobytes")
def test_memory_does_not_explode_with_views():
    program = """
import resource, torch
from ddfire_operators import ParallelBeam, Projector
for views in (10, 1440):
    beam = ParallelBeam(angles_deg=torch.linspace(0, 180, views).tolist(), detectors=726,
                        detector_spacing_mm=1, image_size=(512, 512), pixel_mm=1)
    Projector(beam).normal(torch.ones(1, 1, 512, 512))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    few, many = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert many - few < 300_000  # a sparse matrix would take 6 GB
