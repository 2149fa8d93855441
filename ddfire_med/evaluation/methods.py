"""The solvers that are compared, as the command line names them: `NAME` or `NAME:option=value,...`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ddfire_med.errors import InputError
from ddfire_med.settings import Settings


@dataclass(frozen=True, eq=False)
class Method:
    label: str
    settings: Settings


def methods(names: Sequence[str], budgets: Sequence[int], shared: Settings) -> Iterator[Method]:
    """One for each budget of network calls, if the solver calls the network and its name sets no budget."""
    for label in dict.fromkeys(names):
        name, _, listed = label.partition(":")
        settings = replace(shared, solver=name, options=dict(map(_option, filter(None, listed.split(",")))))
        if budgets and hasattr(settings.make_solver(), "nfe") and "nfe" not in settings.options:
            for nfe in sorted(set(budgets)):
                yield Method(label, replace(settings, options={**settings.options, "nfe": nfe}))
        else:
            yield Method(label, settings)


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"a solver's option is written as name=value, not {text!r}")
    with suppress(ValueError):
        return name.replace("-", "_"), json.loads(value.lower())
    return name.replace("-", "_"), value
