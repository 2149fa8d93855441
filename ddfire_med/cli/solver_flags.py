"""Command-line flags from a solver's fields."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Literal, get_args, get_origin, get_type_hints

from ddfire_med import plugins
from ddfire_med.errors import InputError

_PREFIX = "option:"


def add_to(parser: argparse.ArgumentParser, arguments: Sequence[str] | None) -> None:
    """Add `--solver`, and the flags of the solver that `arguments` choose.

    Loading a solver imports torch, so plain `--help` goes without.
    """
    parser.add_argument(
        "--solver",
        default="fire",
        choices=plugins.names(plugins.SOLVERS),
        help="default: fire. With --help, lists that solver's own flags, such as --nfe",
    )
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--solver", nargs="?")
    peek.add_argument("-h", "--help", action="store_true")
    chosen, rest = peek.parse_known_args(arguments)
    name = chosen.solver or (None if chosen.help else "fire")
    if rest[:1] == parser.prog.split()[-1:] and name in plugins.names(plugins.SOLVERS):
        try:
            _add_fields(parser, name)
        except argparse.ArgumentError as error:
            raise InputError(
                f"the plugin {name!r} has a field that clashes with our flags: {error}"
            ) from error


def options(parsed: argparse.Namespace) -> dict[str, Any]:
    """The solver's options that were given."""
    return {
        key.removeprefix(_PREFIX): value for key, value in vars(parsed).items() if key.startswith(_PREFIX)
    }


def _add_fields(parser: argparse.ArgumentParser, name: str) -> None:
    from ddfire_med.solvers import solver_class

    solver = solver_class(name)
    group = parser.add_argument_group(
        f"options of {name}", solver.__doc__, argument_default=argparse.SUPPRESS
    )
    if solver.presets:
        group.add_argument(
            "--preset", dest=f"{_PREFIX}preset", choices=solver.presets, help="a named set of options"
        )
    kinds = get_type_hints(solver)
    for field in fields(solver):
        kind = kinds[field.name]
        parsing: dict[str, Any]
        if kind is bool:
            parsing = {"action": argparse.BooleanOptionalAction}
        elif get_origin(kind) is Literal:
            parsing = {"choices": get_args(kind)}
        else:
            kind = next(iter(get_args(kind)), kind)  # `float | None` is parsed as a float
            parsing = {"type": kind, "metavar": kind.__name__.upper()}
        text = f"{field.metadata.get('help', '')} (default: {field.default})".replace("%", "%%")
        group.add_argument(
            f"--{field.name.replace('_', '-')}", dest=_PREFIX + field.name, help=text, **parsing
        )
