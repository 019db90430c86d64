"""The command line. Commands import their work when they run, so that `--help` is quick."""

import os
from collections.abc import Sequence

from surfrecon.cli.signals import leaving_quietly
from surfrecon.cli.startup import load


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, or else in `sys.argv`, and return its exit status."""
    # NumPy's idle threads would else spin after each product, on the cores that ours need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Most large arrays live briefly, and a virtual machine is slow to find huge pages for them.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    with leaving_quietly():
        return load("surfrecon.cli.app").run(arguments)
