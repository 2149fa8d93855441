"""How the command line reports a failure."""

import sys

from ddfire_med.errors import DDfireError

FAILURES = (DDfireError, OSError, MemoryError)


def complain(problem: object) -> None:
    """One line on standard error. Control characters from a file or its name are shown, not obeyed."""
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(problem))
    print(f"ddfire-med: {text}", file=sys.stderr)
