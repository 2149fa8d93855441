"""Linear measurement operators for MRI and CT, as torch modules with matched adjoints."""

from ddfire_operators.ct.geometry import FanBeam, Geometry, ParallelBeam
from ddfire_operators.ct.projector import Projector
from ddfire_operators.generic import Composed, Diagonal, Matrix
from ddfire_operators.linear import LinearOperator, SpectralOperator, adjoint_error
from ddfire_operators.mri.cartesian import MaskedFourier, Sense

__all__ = [
    "Composed",
    "Diagonal",
    "FanBeam",
    "Geometry",
    "LinearOperator",
    "MaskedFourier",
    "Matrix",
    "ParallelBeam",
    "Projector",
    "Sense",
    "SpectralOperator",
    "adjoint_error",
]
