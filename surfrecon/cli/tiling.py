"""What the command line adds to a tiled run: the connection, and the options that it refuses."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from surfrecon._support.extras import require
from surfrecon.cli.kernel import kernel_files, kernel_module
from surfrecon.errors import InputError

_INSTEAD = {
    "ascii": "only binary PLY can be streamed out",
    "faces": "a larger --voxel-size gives fewer faces",
    "preview": "`surfrecon compare` draws a part that --crop has cut out",
    "save_surface": "it can be used with --crop, or with more --memory",
}


def refuse_in_tiles(**given: object) -> None:
    """Raise `InputError` for an option that needs the whole mesh or the whole fit in memory."""
    for name, value in given.items():
        if value:
            raise InputError(
                f"this scan is reconstructed in tiles, where --{name.replace('_', '-')} cannot "
                f"work; {_INSTEAD[name]}"
            )


@contextmanager
def connected(address: str | None, kernel: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`, or None. `kernel` is the value of `--kernel`."""
    if address is None:
        yield None
        return
    distributed = require("distributed", "distributed")
    import cloudpickle

    if not address:
        raise InputError("--scheduler needs an address, such as tcp://10.0.0.1:8786")
    for path in kernel_files(kernel):
        # No worker could import it.
        cloudpickle.register_pickle_by_value(sys.modules[kernel_module(path)])
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client
