"""Command-line flags from the fields of the chosen solver, prior and reader."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from importlib import import_module
from typing import Any, Literal, get_args, get_origin, get_type_hints

from ddfire_med import plugins
from ddfire_med.errors import InputError

_BASES = {"solver": "Solver", "prior": "PriorPlugin", "reader": "Reader"}


def add_to(parser: argparse.ArgumentParser, kind: str, arguments: Sequence[str] | None, **flag: Any) -> None:
    """Add `--solver`, `--prior` or `--reader`, and the flags of the plugin that `arguments` choose with it.

    Loading a plugin imports torch, so plain `--help` goes without.
    """
    parser.add_argument(f"--{kind}", **flag)
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument(f"--{kind}", dest="name", nargs="?")
    peek.add_argument("-h", "--help", action="store_true")
    chosen, rest = peek.parse_known_args(arguments)
    name = chosen.name or (None if chosen.help else flag.get("default"))
    if rest[:1] == parser.prog.split()[-1:] and name in plugins.names(f"ddfire_med.{kind}s"):
        try:
            _add_fields(parser, kind, name)
        except argparse.ArgumentError as error:
            raise InputError(
                f"the plugin {name!r} has a field that clashes with our flags: {error}"
            ) from error


def options(parsed: argparse.Namespace, kind: str) -> dict[str, Any]:
    """The plugin's options that were given."""
    return {key.partition(":")[2]: value for key, value in vars(parsed).items() if key.startswith(f"{kind}:")}


def chosen(parsed: argparse.Namespace, kind: str) -> Any:
    """The plugin with its options or, if the flag names none, the flag's value."""
    name = vars(parsed)[kind]
    return (
        _load(kind, name)(**options(parsed, kind)) if name in plugins.names(f"ddfire_med.{kind}s") else name
    )


def _load(kind: str, name: str) -> Any:
    return plugins.load(f"ddfire_med.{kind}s", name, getattr(import_module("ddfire_med"), _BASES[kind]))


def _add_fields(parser: argparse.ArgumentParser, kind: str, name: str) -> None:
    plugin = _load(kind, name)
    group = parser.add_argument_group(
        f"options of {name}", plugin.__doc__, argument_default=argparse.SUPPRESS
    )
    if presets := getattr(plugin, "presets", None):
        group.add_argument("--preset", dest=f"{kind}:preset", choices=presets, help="a named set of options")
    types = get_type_hints(plugin)
    for field in fields(plugin):
        hint = types[field.name]
        parsing: dict[str, Any]
        if hint is bool:
            parsing = {"action": argparse.BooleanOptionalAction}
        elif get_origin(hint) is Literal:
            parsing = {"choices": get_args(hint)}
        else:
            hint = next(iter(get_args(hint)), hint)  # `float | None` is parsed as a float
            parsing = {"type": hint, "metavar": hint.__name__.upper()}
        text = f"{field.metadata.get('help', '')} (default: {field.default})".replace("%", "%%")
        group.add_argument(
            f"--{field.name.replace('_', '-')}", dest=f"{kind}:{field.name}", help=text, **parsing
        )
