"""What became of a case."""

from dataclasses import dataclass
from statistics import median
from typing import Any, Literal, Self

Status = Literal["failed", "doubtful", "done", "passed over"]


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    note: str = ""
    image: str = ""
    shape: str = ""
    unit: str = ""
    residual: float | None = None
    seconds: float | None = None
    earlier: bool = False
    """Whether an earlier run had finished it."""

    @classmethod
    def of(cls, name: str, image: str, record: dict[str, Any], earlier: bool = False) -> Self:
        residuals, note = [value for value in record["data_residual"] if value] or [0], record["doubt"] or ""
        shape = " x ".join(map(str, record["shape"]))
        figures = (record["unit"], round(median(residuals), 2), record["seconds"])
        return cls(name, "doubtful" if note else "done", note, image, shape, *figures, earlier)

    def urgency(self) -> tuple[int, float]:
        """Sorts what needs a look first."""
        return ("doubtful", "failed", "done", "passed over").index(self.status), -(self.residual or 0)
