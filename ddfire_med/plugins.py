"""Finds plugins by entry point. Listing them imports nothing, so `--help` stays quick."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from sys import path as search_path
from typing import TypeVar

from ddfire_med.errors import InputError

SOLVERS, PRIORS, READERS = (f"ddfire_med.{kind}" for kind in ("solvers", "priors", "readers"))

Base = TypeVar("Base")


def names(group: str) -> list[str]:
    return sorted(_entry_points(group, tuple(search_path)).names)


def load(group: str, name: str, base: type[Base]) -> type[Base]:
    """Import one plugin. A broken one fails here, by name, and never affects the others."""
    found = _entry_points(group, tuple(search_path))
    if name not in found.names:
        raise InputError(f"{name!r} is not among {group}: {', '.join(names(group))}")
    try:
        plugin = found[name].load()
    except Exception as error:
        raise InputError(f"the plugin {name!r} ({found[name].value}) failed to load: {error}") from error
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        raise InputError(f"the plugin {name!r} is not a subclass of ddfire_med.{base.__name__}")
    return plugin


@cache
def _entry_points(group: str, search_path: tuple[str, ...]) -> EntryPoints:
    """Finding them reads the metadata of every package, which would take longer than a small case."""
    return entry_points(group=group)
