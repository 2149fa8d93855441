"""One set of checks, run over every operator at odd and non-square sizes."""

import pytest
import sigpy
import torch
from dense import blank, flat, gap, matrix_of

from ddfire_operators import (
    CodedDiffraction,
    Composed,
    ConeBeam,
    Convolution,
    Diagonal,
    FanBeam,
    MaskedFourier,
    Matrix,
    NonCartesianSense,
    NonuniformFourier,
    OversampledFourier,
    ParallelBeam,
    Projector,
    Sense,
    Separable,
    SigPyOperator,
    SpectralOperator,
    Whitened,
    adjoint_error,
)
from ddfire_operators.images import gaussian_blur

FAN = {"source_to_axis_mm": 20, "source_to_detector_mm": 31}
CONE = {"detector_rows": 4, "detector_row_spacing_mm": 1.3, "slices": 3, "slice_spacing_mm": 1.1}


def beam(size, kind=ParallelBeam, **more):
    angles = [0, 17, 45, 90, 101.5, 135, 200, -33]
    return kind(
        angles_deg=angles, detectors=13, detector_spacing_mm=1.1, image_size=size, pixel_mm=0.9, **more
    )


def maps(size):
    return torch.randn(3, *size, dtype=torch.complex64)


OPERATORS = {
    "matrix": lambda size: Matrix(torch.randn(20, size[0] * size[1]), (1, *size)),
    "complex matrix": lambda size: Matrix(
        torch.randn(99, size[0] * size[1], dtype=torch.complex64), (1, *size)
    ),
    "diagonal": lambda size: Diagonal(torch.randn(1, 2, *size).relu()),
    "fourier lines": lambda size: MaskedFourier((torch.arange(size[1]) % 3 == 0).expand(size)),
    "fourier points": lambda size: MaskedFourier(torch.rand(size) < 0.5),
    "sense full": lambda size: Sense(maps(size), torch.ones(size)),
    "sense columns": lambda size: Sense(maps(size), torch.arange(size[1]) % 3 == 1),
    "sense rows": lambda size: Sense(maps(size), torch.arange(size[0])[:, None] % 2),
    "sense points": lambda size: Sense(maps(size), torch.rand(size) < 0.4),
    "sense, two sets": lambda size: Sense(
        torch.stack([maps(size), maps(size)])[None], torch.rand(size) < 0.6
    ),
    "nonuniform": lambda size: NonuniformFourier(torch.rand(11, 3, 2) - 0.5, size),
    "non-cartesian sense": lambda size: NonCartesianSense(maps(size), torch.rand(11, 3, 2) - 0.5),
    "sigpy": lambda size: SigPyOperator(
        sigpy.linop.FFT((2, *size), (1, 2)) * sigpy.linop.Tile((2, *size), [0])
    ),
    "sigpy, real images": lambda size: SigPyOperator(
        sigpy.linop.Wavelet(size, wave_name="haar"), torch.float32
    ),
    "parallel": lambda size: Projector(beam(size)),
    "fan": lambda size: Projector(beam(size, FanBeam, **FAN)),
    "weighted": lambda size: Projector(beam(size), torch.rand(1, 1, 8, 13) + 0.1),
    "curved and offset": lambda size: Projector(
        beam(size, FanBeam, **FAN, curved=True, detector_offset_mm=2)
    ),
    "cone": lambda size: Projector(beam(size, ConeBeam, **FAN, **CONE)),
    "reweighted": lambda size: MaskedFourier(torch.rand(size) < 0.5).weighted(torch.rand(1, 1, *size) + 0.1),
    "convolution": lambda size: Convolution(torch.rand(2, 3), (2, size[0] - 1, size[1] - 2)),
    "mirrored convolution": lambda size: Convolution(torch.rand(3, 4), (2, *size), mirrored=True),
    "oversampled fourier": lambda size: OversampledFourier((2, *size)),
    "coded diffraction": lambda size: CodedDiffraction((2, *size), 3),
    "compact sense": lambda size: Sense(maps(size), torch.arange(size[1]) % 3).compact(
        torch.zeros(1, 3, *size)
    )[0],
    "separable": lambda size: Separable(gaussian_blur(size[0], 1), torch.rand(3, size[1]), 2),
    "complex separable": lambda size: Separable(
        torch.rand(9, size[0]), torch.eye(size[1]), dtype=torch.complex64
    ),
    "whitened": lambda size: Whitened(
        Diagonal(torch.ones(1, 1, *size)),
        torch.rand(1, 1, *size) + 0.5,
        torch.fft.rfft2(torch.rand(size)).abs() + 0.5,
    ),
    "composed": lambda size: Composed(Projector(beam(size)), Diagonal(torch.rand(1, 1, *size))),
}


@pytest.fixture(params=[(7, 9), (8, 5)], ids=str)
def size(request):
    return request.param


@pytest.fixture(params=OPERATORS)
def operator(request, size, device):
    return OPERATORS[request.param](size).to(device)


def test_adjoint_and_normal_are_those_of_the_dense_matrix(operator):
    x = blank(operator)
    matrix = matrix_of(operator, x)
    assert gap(matrix_of(operator.adjoint, operator(x)), matrix.T) < 2e-6
    assert gap(matrix_of(operator.normal, x), matrix.T @ matrix) < 1e-5
    assert adjoint_error(operator) < 1e-5


def test_counts_and_norms_are_those_of_the_dense_matrix(operator):
    matrix = matrix_of(operator, blank(operator))
    largest = torch.linalg.matrix_norm(matrix, 2) ** 2
    assert operator.measurements().item() == matrix.any(1).sum()
    assert operator.trace().item() == pytest.approx(matrix.square().sum().item(), rel=0.08)
    assert 0.85 * largest < operator.squared_norm().item() < 1.0001 * largest


def test_preconditioner_is_symmetric_and_positive(operator):
    x = blank(operator)
    matrix = matrix_of(operator.preconditioner(torch.rand_like(x.real) + 0.1), x)
    assert gap(matrix, matrix.T) < 1e-5
    assert torch.linalg.eigvalsh(matrix).min() > 0


def test_inputs_are_left_alone(operator):
    x = torch.randn_like(blank(operator, 3))
    y = operator(x)
    before = flat(x), flat(y)
    operator.normal(x), operator.adjoint(y), operator.direct_inverse(y)
    assert torch.equal(flat(x), before[0])
    assert torch.equal(flat(y), before[1])


@pytest.mark.parametrize("name", ["matrix", "complex matrix", "diagonal", "fourier lines", "fourier points"])
def test_spectral_applies_a_matrix_function(name, size, device):
    operator = OPERATORS[name](size).to(device)
    assert isinstance(operator, SpectralOperator)
    matrix = matrix_of(operator, blank(operator))
    inverse = matrix_of(lambda x: operator.spectral(lambda squares: 1 / (squares + 2), x), blank(operator))
    assert gap(inverse, torch.linalg.inv(matrix.T @ matrix + 2 * torch.eye(matrix.shape[1]))) < 1e-4


def test_the_adjoint_check_catches_a_missing_conjugate():
    class Wrong(Diagonal):
        def adjoint(self, y):
            return self.weights * y

    assert adjoint_error(Wrong(torch.randn(1, 1, 64, 64, dtype=torch.complex64))) > 0.05
