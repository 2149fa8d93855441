"""K-space to problems: noise, virtual coils, coil maps and scale."""

from ddfire_med.prepare.mri.problems import plan

__all__ = ["plan"]
