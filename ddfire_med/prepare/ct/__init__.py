"""Projections to problems: flat fields, defects, the axis of rotation, the grid and the scale."""

from ddfire_med.prepare.ct.problems import plan

__all__ = ["plan"]
