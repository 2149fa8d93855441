"""Readers that other packages add."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ddfire_med import plugins


@dataclass(frozen=True, kw_only=True)
class Reader(ABC):
    """A frozen dataclass of options. Each field becomes a command-line flag."""

    def recognises(self, path: Path) -> bool:
        """Whether a file in none of the built-in formats is this reader's. Otherwise `--reader` names it."""
        return False

    @abstractmethod
    def read(self, path: Path) -> tuple[np.ndarray, Mapping[str, Any]]:
        """K-space or projections, and the options of `reconstruct` that describe that array."""


def reader_for(path: Path) -> Reader | None:
    for name in plugins.names(plugins.READERS):
        try:
            if (reader := plugins.load(plugins.READERS, name, Reader)()).recognises(path):
                return reader
        except Exception as error:
            warnings.warn(f"the reader {name!r} is left out: {error}", stacklevel=1)
    return None
