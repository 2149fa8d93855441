"""Finds plugins by entry point. Listing them imports nothing, so `--help` stays quick."""

from importlib.metadata import entry_points
from typing import Any

from ddfire_med.errors import InputError

SOLVERS = "ddfire_med.solvers"


def names(group: str) -> list[str]:
    return sorted(entry_points(group=group).names)


def load(group: str, name: str) -> Any:
    """Import one plugin. A broken one fails here, by name, and never affects the others."""
    found = entry_points(group=group)
    if name not in found.names:
        raise InputError(f"{name!r} is not among {group}: {', '.join(names(group))}")
    try:
        return found[name].load()
    except Exception as error:
        raise InputError(f"the plugin {name!r} ({found[name].value}) failed to load: {error}") from error
