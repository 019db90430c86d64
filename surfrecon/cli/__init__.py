"""The command line. Commands import their work when they run, so that `--help` is quick."""

from collections.abc import Sequence

from surfrecon.cli.signals import leaving_quietly
from surfrecon.cli.startup import load


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, or else in `sys.argv`, and return its exit status."""
    with leaving_quietly():
        return load("surfrecon.cli.app").run(arguments)
