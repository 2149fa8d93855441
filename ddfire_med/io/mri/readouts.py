"""A table of readouts, as scanners write them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_coils

LABELS = ("contrast", "phase", "repetition", "set")  # counters that make separate volumes

TABLE = np.dtype(
    [
        ("row", "i8"),  # for `Readouts.load`
        *((name, "i4") for name in (*LABELS, "slice")),
        ("line", "i4"),  # counted from the centre of k-space
        ("partition", "i4"),  # likewise
        ("centre", "i4"),  # the sample at the centre of k-space, once a reversed readout is turned
        ("discard", "i4", 2),  # samples at the start and the end
        ("reversed", "?"),
        ("imaging", "?"),
        ("calibration", "?"),
        ("position", "f8", 3),
        ("directions", "f8", (3, 3)),
    ]
)

Loaded = tuple[np.ndarray, np.ndarray | None]


@dataclass(frozen=True, eq=False)
class Readouts:
    """`load` gives, for rising rows, samples (coils, n) and a trajectory (n, 2) in cycles per pixel."""

    table: np.ndarray
    load: Callable[[np.ndarray], Iterable[Loaded]]
    coils: int
    separate_reference: bool = False

    def __post_init__(self) -> None:
        if not self.table["imaging"].any():
            raise InputError("it holds no imaging readouts")
        if not self.coils:
            raise InputError("its readouts have no coils")
        check_coils(self.coils)

    def each(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | None, int]]:
        """The kept samples of each row, their trajectory, and the first one's distance from the centre.

        Cartesian readouts are turned to run forwards.
        """
        for row, (samples, trajectory) in zip(rows, self.load(rows["row"]), strict=True):
            if len(samples) != self.coils:
                raise InputError(f"readout {row['row']} has {len(samples)} coils, and others {self.coils}")
            before, after = row["discard"]
            kept = slice(before, samples.shape[1] - after)
            if trajectory is not None:
                yield samples[:, kept], trajectory[kept], 0
            elif row["reversed"]:
                yield samples[:, kept][:, ::-1], None, int(after - row["centre"])
            else:
                yield samples[:, kept], None, int(before - row["centre"])


def noise_covariance(readouts: Iterable[np.ndarray], dwell_ratio: float) -> np.ndarray | None:
    """`E[n n']` in one imaging sample, from noise readouts (coils, n) of `dwell_ratio` times its dwell time.

    Receivers filter the edges of their band, where no anatomy lies, so only its middle half counts.
    """
    spectra = [np.fft.fft(x, norm="ortho")[:, abs(np.fft.fftfreq(x.shape[1])) < 0.25] for x in readouts]
    noise = np.concatenate(spectra, axis=1).astype(np.complex128) if spectra else np.zeros((1, 0))
    if not np.isfinite(noise).all():
        raise InputError("its noise readouts hold NaN or infinity")
    if noise.shape[1] < 8 * len(noise):  # too few for a covariance; the image data will do better
        return None
    return dwell_ratio * noise @ noise.conj().T / noise.shape[1]
