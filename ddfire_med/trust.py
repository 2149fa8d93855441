"""How far a result can be trusted: whether its model explains the data, and how its samples spread."""

import numpy as np
from torch import Tensor

from ddfire_med.prepare.images.noise import smoothed
from ddfire_med.problem import Problem

DOUBTFUL_RESIDUAL = 1.4
DOUBTFUL_LINE = 1.6
DOUBTFUL_WANDER = 0.5
MODEL_ERROR = 0.02  # of a line's signal, which even good coil maps miss; it shows where noise is faint
WIDENING = 2.25  # a sample of ddfire lies between the mean and a true draw
POOLING = {5: 0.6, 41: 0.4}  # the shares of the variance from squares with these sides


def residuals(problem: Problem, x: Tensor) -> tuple[Tensor, Tensor]:
    """For each sample, the RMS of `y - A x` over the noise: of all the data, and of its worst line.

    Lines lie along the last axis. Motion in MRI spoils a few, and vanishes in the mean of all.
    """
    y = problem.y.reshape(len(x), -1, problem.y.shape[-1])
    left = y - problem.operator(x).reshape(y.shape)
    sums, signal = ((v * v.conj()).real.sum(1) / problem.noise_variance.flatten()[:, None] for v in (left, y))
    counts = (left != 0).sum(1).clamp(min=1) * (1 + left.is_complex())
    chance = 2 / counts.sqrt()  # how far noise alone lifts a short line
    worst = (sums / (counts + MODEL_ERROR**2 * signal)).sqrt() - chance
    return (sums.sum(1) / problem.measurements.flatten()).sqrt(), worst.amax(1).clamp(min=0)


def doubt(overall: np.ndarray, lines: np.ndarray, wander: float) -> str | None:
    """What to tell the user, given those residuals for each slice and, for CT, how far the object wanders."""
    solved = np.count_nonzero(overall)
    if bad := np.count_nonzero(overall > DOUBTFUL_RESIDUAL):
        return f"the model does not explain the data of {bad} of {solved} slices"
    if bad := np.count_nonzero(lines > DOUBTFUL_LINE):
        return f"some lines of k-space disagree with the rest in {bad} of {solved} slices, as after motion"
    if wander > DOUBTFUL_WANDER:
        return f"the object seems to move by {wander:.1f} pixels between views"
    return None


def deviation(samples: Tensor) -> Tensor:
    """`samples` is (count, ..., rows, columns). A few samples say little of one pixel, so neighbours pool."""
    own = samples.var(0).nan_to_num()
    pooled = sum(
        share * smoothed(own.flatten(0, -3)[:, None], side).view_as(own) for side, share in POOLING.items()
    )
    return WIDENING * ((own > 0) * pooled * (1 + 1 / len(samples))).sqrt()
