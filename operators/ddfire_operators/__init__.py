"""Linear measurement operators for MRI and CT, as torch modules with matched adjoints."""

from ddfire_operators.adapters import FunctionOperator, SigPyOperator
from ddfire_operators.convolution import Convolution
from ddfire_operators.ct.geometry import ConeBeam, FanBeam, Geometry, ParallelBeam
from ddfire_operators.ct.projector import Projector
from ddfire_operators.diffraction import CodedDiffraction, OversampledFourier
from ddfire_operators.generic import Composed, Diagonal, Matrix
from ddfire_operators.images import Separable, Whitened
from ddfire_operators.linear import LinearOperator, SpectralOperator, adjoint_error
from ddfire_operators.mri.cartesian import MaskedFourier
from ddfire_operators.mri.nonuniform import NonuniformFourier
from ddfire_operators.mri.sense import NonCartesianSense, Sense

__all__ = [
    "CodedDiffraction",
    "Composed",
    "ConeBeam",
    "Convolution",
    "Diagonal",
    "FanBeam",
    "FunctionOperator",
    "Geometry",
    "LinearOperator",
    "MaskedFourier",
    "Matrix",
    "NonCartesianSense",
    "NonuniformFourier",
    "OversampledFourier",
    "ParallelBeam",
    "Projector",
    "Sense",
    "Separable",
    "SigPyOperator",
    "SpectralOperator",
    "Whitened",
    "adjoint_error",
]
