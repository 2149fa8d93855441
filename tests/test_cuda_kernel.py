"""The projector's CUDA kernel without a GPU: run by Triton's interpreter, and compiled for one."""

import os
import subprocess
import sys

import pytest

# The interpreter of Triton 3.6 fails on loop bounds under NumPy 2.4.
triton = pytest.importorskip("triton", minversion="3.9")

PROGRAM = """
import torch
from ddfire_operators import FanBeam, Projector
from ddfire_operators.ct import trace_cpu, trace_cuda

beam = FanBeam(angles_deg=range(0, 360, 25), detectors=23, detector_spacing_mm=1.3, image_size=(9, 14),
               pixel_mm=1, source_to_axis_mm=30, source_to_detector_mm=45)
rays = Projector(beam).steep.rays
for batch in (1, 3, 35):
    images, values = torch.randn(batch, 9, 17), torch.randn(batch, len(rays))
    for name, arguments in (("project", (images, rays)), ("back_project", (values, rays, 9, 17))):
        results = (getattr(kernels, name)(*arguments) for kernels in (trace_cuda, trace_cpu))
        torch.testing.assert_close(*results, atol=1e-4, rtol=0)
"""


def test_the_kernel_gives_what_the_cpu_kernel_gives():
    subprocess.run([sys.executable, "-c", PROGRAM], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize(("batch", "block", "lanes"), [(1, 128, 1), (35, 16, 32)])
def test_the_kernel_compiles_for_a_gpu(adjoint, batch, block, lanes, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from ddfire_operators.ct.trace_cuda import _trace

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = {"batch": batch, "adjoint": adjoint, "block": block, "lanes": lanes}
    signature = dict.fromkeys(["image", "values", "rays"], "*fp32") | {"count": "i32", "columns": "i32"}
    source = triton.compiler.ASTSource(_trace, signature | dict.fromkeys(constants, "constexpr"), constants)
    ptx = triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["ptx"]
    assert ("atom.global" in ptx or "red.global" in ptx) == adjoint
