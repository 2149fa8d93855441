"""The `ddfire-med` command. Nothing heavy is imported until a job starts."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version

from ddfire_med import plugins
from ddfire_med.cli import demo, evaluate, inspect, reconstruct, restore, simulate, train
from ddfire_med.cli.messages import FAILURES, complain


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 if every input succeeded, 1 if any failed, and exits with 2 on a usage error."""
    offered = {kind: plugins.names(f"ddfire_med.{kind}") for kind in ("solvers", "priors", "readers")}
    parser = argparse.ArgumentParser(
        prog="ddfire-med",
        description="Reconstruct MRI and CT with a diffusion prior. For research, not diagnosis.",
        epilog="\n".join(f"{kind}: {', '.join(names)}" for kind, names in offered.items() if names),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('ddfire-med')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    try:
        demo.add_to(commands)
        reconstruct.add_to(commands, arguments)
        restore.add_to(commands, arguments)
        inspect.add_to(commands, arguments)
        simulate.add_to(commands)
        evaluate.add_to(commands)
        train.add_to(commands)
        parsed = parser.parse_args(arguments)
        return parsed.run(parsed)
    except FAILURES as error:
        complain(error)
        return 1
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
