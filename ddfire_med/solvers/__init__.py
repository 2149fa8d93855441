"""Solvers, and their lookup through the `ddfire_med.solvers` entry points."""

from ddfire_med.solvers.base import Solver, make_solver
from ddfire_med.solvers.classical import FBP, CGSense, ZeroFilled
from ddfire_med.solvers.ddfire import DDfire
from ddfire_med.solvers.fire import FIRE
from ddfire_med.solvers.noise import Noise

__all__ = ["FBP", "FIRE", "CGSense", "DDfire", "Noise", "Solver", "ZeroFilled", "make_solver"]
