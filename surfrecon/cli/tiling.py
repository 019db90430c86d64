"""What the command line adds to a tiled run: the connection to a cluster."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from surfrecon._support.extras import require
from surfrecon.cli.kernel import kernel_files, kernel_module
from surfrecon.errors import InputError


@contextmanager
def connected(address: str | None, kernel: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`, or None. `kernel` is the value of `--kernel`."""
    if address is None:
        yield None
        return
    distributed = require("distributed", "distributed")
    import cloudpickle

    # Dask logs tracebacks for failures that reach us as one InputError.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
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
