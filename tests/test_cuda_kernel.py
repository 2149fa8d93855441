"""The projector's CUDA kernel without a GPU: run by Triton's interpreter, and compiled for one."""

import os
import subprocess
import sys

import pytest

# The interpreter of Triton 3.6 fails on loop bounds under NumPy 2.4.
triton = pytest.importorskip("triton", minversion="3.9")

PROGRAM = """
import torch
from ddfire_operators import ConeBeam, Projector
from ddfire_operators.ct import trace_cpu, trace_cuda

cone = ConeBeam(angles_deg=range(0, 360, 25), detectors=23, detector_spacing_mm=1.3, image_size=(9, 14),
                pixel_mm=1, source_to_axis_mm=30, source_to_detector_mm=45, detector_rows=7,
                detector_row_spacing_mm=2, detector_row_offset_mm=1, slices=6, slice_spacing_mm=1)
for beam, slices in ((cone.plane(), 1), (cone.plane(), 3), (cone.plane(), 35), (cone, 9)):
    rays = Projector(beam).steep.rays
    images, values = torch.randn(slices, 9, 17), torch.randn(len(rays.heights) or slices, len(rays.table))
    for name, arguments in (("project", (images, rays)), ("back_project", (values, rays, images.shape))):
        results = (getattr(kernels, name)(*arguments) for kernels in (trace_cuda, trace_cpu))
        torch.testing.assert_close(*results, atol=1e-4, rtol=0)
assert rays.band > 1
"""


def test_the_kernel_gives_what_the_cpu_kernel_gives():
    subprocess.run([sys.executable, "-c", PROGRAM], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize(
    ("slices", "band", "block", "lanes"), [(1, 0, 128, 1), (35, 0, 16, 32), (35, 2, 16, 32)]
)
def test_the_kernel_compiles_for_a_gpu(adjoint, slices, band, block, lanes, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from ddfire_operators.ct.trace_cuda import _trace

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = {
        "slices": slices,
        "outputs": slices,
        "band": band,
        "adjoint": adjoint,
        "block": block,
        "lanes": lanes,
    }
    signature = dict.fromkeys(["image", "values", "table", "heights"], "*fp32") | {
        "count": "i32",
        "columns": "i32",
    }
    source = triton.compiler.ASTSource(_trace, signature | dict.fromkeys(constants, "constexpr"), constants)
    ptx = triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["ptx"]
    assert ("atom.global" in ptx or "red.global" in ptx) == adjoint
