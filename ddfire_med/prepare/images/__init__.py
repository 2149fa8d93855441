"""Finished images to problems: their scale, their noise, and what degraded them."""

from ddfire_med.prepare.images.problems import plan

__all__ = ["plan"]
