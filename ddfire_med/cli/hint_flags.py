"""Flags that say what a plain array does not say of itself."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ddfire_med import plugins
from ddfire_med.cli import plugin_flags

_FLAGS: dict[str, dict[str, Any]] = {
    "mask": {"type": Path, "metavar": "FILE", "help": "the samples to use; default: those that are not zero"},
    "maps": {"type": Path, "metavar": "FILE", "help": "coil maps; default: ESPIRiT's"},
    "trajectory": {
        "type": Path,
        "metavar": "FILE",
        "help": "default for BART: NAME.traj.cfl, if it is there",
    },
    "axes": {"metavar": "NAMES", "help": "the order of the axes, such as readout,phase,coil,slice"},
    "image_size": {"type": int, "nargs": "+", "metavar": "N", "help": "a side, or rows and columns"},
    "variable": {
        "metavar": "NAME",
        "help": "the raw data in a MATLAB or HDF5 file that holds several arrays",
    },
    "geometry": {"type": Path, "metavar": "FILE", "help": "for a sinogram; default: NAME.geometry.json"},
    "flats": {
        "type": Path,
        "metavar": "PATH",
        "help": "CT frames of the open beam: an array, a TIFF or a folder",
    },
    "darks": {"type": Path, "metavar": "PATH", "help": "CT frames without the beam"},
    "centre": {
        "type": float,
        "metavar": "INDEX",
        "help": "the detector under the axis; default: from the data",
    },
}


def add_to(parser: argparse.ArgumentParser, arguments: Sequence[str] | None) -> None:
    readers = plugins.names(plugins.READERS)
    plugin_flags.add_to(parser, "reader", arguments, choices=readers, help="a plugin that reads the input")
    group = parser.add_argument_group("describing the raw data")
    for name, options in _FLAGS.items():
        group.add_argument(f"--{name.replace('_', '-')}", **options)


def hints(parsed: argparse.Namespace) -> dict[str, Any]:
    return {name: vars(parsed)[name] for name in _FLAGS} | {"reader": plugin_flags.chosen(parsed, "reader")}
