"""Prints the tables of docs/benchmarks.md. Without names, those for speed."""

import argparse
from importlib import import_module

import torch

from ddfire_med.priors.precision import fastest_dtype
from ddfire_med.settings import choose_device

SPEED = ["peers", "interfaces", "breadth", "scaling"]
QUALITY = ["cases", "calls", "noise", "coverage", "lesions", "ct", "deepinverse", "paper"]

parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SPEED + QUALITY))
parser.add_argument("--device", default="auto", type=choose_device)
options = parser.parse_args()
if unknown := set(options.names) - {*SPEED, *QUALITY}:
    parser.error(f"there is no benchmark {min(unknown)}")
device = options.device
hardware = (
    torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
)
print(f"{hardware}, torch {torch.__version__}, {fastest_dtype(device)}")
for name in options.names or SPEED:
    print(f"\n## {name}\n")
    import_module(f"benchmarks.{name}").main(device)
