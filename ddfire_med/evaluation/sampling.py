"""Where MRI scans sample k-space. Masks are (rows, columns), and trajectories in cycles per pixel."""

import math

import numpy as np

from ddfire_med.errors import InputError
from ddfire_operators.batch import centre

GOLDEN_ANGLE = math.pi * (math.sqrt(5) - 1) / 2


def equispaced_lines(lines: int, acceleration: float, central: int) -> np.ndarray:
    """A mask over phase-encoding lines: `central` in the middle, and about `1 / acceleration` in all."""
    mask = _central_lines(lines, acceleration, central)
    outer = np.flatnonzero(~mask)
    mask[
        outer[np.linspace(0, len(outer), round(lines / acceleration) - central, endpoint=False).astype(int)]
    ] = True
    return mask


def random_lines(lines: int, acceleration: float, central: int, seed: int) -> np.ndarray:
    mask = _central_lines(lines, acceleration, central)
    outer = np.random.default_rng(seed).permutation(np.flatnonzero(~mask))
    mask[outer[: round(lines / acceleration) - central]] = True
    return mask


def poisson_disc(size: tuple[int, int], acceleration: float, central: int, seed: int) -> np.ndarray:
    """Variable density in both directions, as in one plane of a 3D scan.

    SigPy's cannot reach low accelerations, and may search for ever.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(math.prod(size))
    from_centre = np.hypot(*np.meshgrid(*(np.linspace(-1, 1, n) for n in size), indexing="ij"))
    spacing = (1 + 2 * from_centre) * rng.uniform(0.9, 1.1, size)  # jittered, since a grid has few distances
    dense, sparse = 0.0, 2 * math.sqrt(acceleration)
    for _ in range(9):
        scale = (dense + sparse) / 2
        mask = _throw_darts(order, scale * spacing)
        mask[centre(size[0], min(central, size[0])), centre(size[1], min(central, size[1]))] = True
        dense, sparse = (scale, sparse) if mask.mean() > 1 / acceleration else (dense, scale)
    if mask.mean() > 1.2 / acceleration:
        raise InputError(f"a centre of {central} x {central} is too large for acceleration {acceleration:g}")
    return mask | (acceleration == 1)


def _throw_darts(order: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Takes each pixel in `order`, unless it is within the spacing of one that was taken."""
    reach, (rows, columns) = math.ceil(spacing.max()), spacing.shape
    distance = np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1])
    mask, blocked = np.zeros(spacing.shape, bool), np.zeros((rows + 2 * reach, columns + 2 * reach), bool)
    for row, column in zip(*(index.tolist() for index in np.divmod(order, columns)), strict=True):
        if not blocked[row + reach, column + reach]:
            mask[row, column] = True
            blocked[row : row + len(distance), column : column + len(distance)] |= (
                distance < spacing[row, column]
            )
    return mask


def radial(side: int, acceleration: float) -> np.ndarray:
    """Golden-angle spokes, (samples, spokes, 2), oversampled twice. Nyquist is `pi / 2 * side` spokes."""
    angles = GOLDEN_ANGLE * np.arange(max(1, round(math.pi / 2 * side / acceleration)))
    return _points(np.linspace(-0.5, 0.5, 2 * side, endpoint=False)[:, None] * np.exp(1j * angles))


def spiral(side: int, acceleration: float, central: int, arms: int = 16) -> np.ndarray:
    """Interleaved spirals, (samples, arms, 2), at Nyquist across `central` and sparser beyond."""
    radius = np.linspace(0, side / 2, 64 * side)
    inner = min(central, side) / 2
    outer_gap = max(acceleration, 1) if inner == side / 2 else _outer_gap(side / 2, inner, acceleration)
    angle = 2 * math.pi / arms * (np.minimum(radius, inner) + np.maximum(radius - inner, 0) / outer_gap)
    path = radius * np.exp(1j * angle)
    travelled = np.concatenate([[0], abs(np.diff(path)).cumsum()])
    arm = np.interp(np.arange(0, travelled[-1], 0.5), travelled, path)
    return _points(np.append(arm, path[-1])[:, None] * np.exp(2j * math.pi * np.arange(arms) / arms) / side)


def _outer_gap(edge: float, inner: float, acceleration: float) -> float:
    """The gap between arms outside the centre that leaves them `1 / acceleration` of their full length."""
    spare = edge**2 / acceleration - inner**2
    if spare <= 0:
        raise InputError(f"a centre of {2 * inner:g} leaves no samples for acceleration {acceleration:g}")
    return (edge**2 - inner**2) / spare


def _central_lines(lines: int, acceleration: float, central: int) -> np.ndarray:
    if central > round(lines / acceleration):
        raise InputError(f"{central} central lines of {lines} are too many for acceleration {acceleration:g}")
    mask = np.zeros(lines, bool)
    mask[centre(lines, central)] = True
    return mask


def _points(k: np.ndarray) -> np.ndarray:
    return np.stack([k.real, k.imag], axis=-1)
