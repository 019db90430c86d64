"""Where tasks run: one after another in this process, or on a Dask cluster.

A task writes one file, whole or not at all, and does nothing if that file is there. So it can be
run again by a later run, or by another worker when Dask finds that the first has died.
"""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from surfrecon._support.extras import require
from surfrecon._support.parallel import report, running
from surfrecon.errors import InputError
from surfrecon.tiles.folder import MARKER

Task = Callable[[], None]
_USABLE = 0.7  # of a worker's memory limit: Dask pauses it at 0.8
_PATIENCE = 60  # seconds to wait for a first worker


class Workers:
    """`client` is a Dask client or None. `threads` is for each task."""

    def __init__(self, client: Any, threads: int | None) -> None:
        self._client, self._threads = client, threads
        self.slots, self.memory = 1, math.inf
        if client is None:
            return
        if not isinstance(client, require("distributed", "distributed").Client):
            raise InputError(f"client must be a dask.distributed.Client, not {client!r}")
        report("Waiting for a worker", 0, 0)
        with _connection():
            # A task, and not a wait: an adaptive cluster starts workers only when there is work.
            probe = client.submit(_means, pure=False)
            try:
                first = probe.result(timeout=_PATIENCE)
            except TimeoutError:
                raise InputError(f"the cluster got no worker in {_PATIENCE} seconds") from None
            means = list(client.run(_means).values()) or [first]
        for slots, limit in means:
            self.memory = min(self.memory, _USABLE * (limit or math.inf) / slots)
        self.slots = sum(slots for slots, _ in means)

    def run(self, folder: Path, stage: str, tasks: Sequence[Task]) -> None:
        """Return when all tasks are done, or raise the first failure."""
        report(stage, 0, len(tasks))
        if self._client is None:
            for done, task in enumerate(tasks, 1):
                with running(progress=lambda *_: None):
                    task()
                report(stage, done, len(tasks))
            return
        import cloudpickle
        from distributed import as_completed

        name = stage.lower().replace(" ", "_")
        with _connection():
            futures = self._client.map(
                _remotely,
                [cloudpickle.dumps(task) for task in tasks],
                key=name,
                pure=False,
                folder=folder,
                threads=self._threads or 1,
            )
            try:
                for done, future in enumerate(as_completed(futures, loop=self._client.loop), 1):
                    future.result()
                    report(stage, done, len(tasks))
            finally:
                for future in futures:
                    future.release()


@contextmanager
def _connection() -> Iterator[None]:
    """Turn the ways in which a cluster fails into one line each."""
    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker as error:
        raise InputError(
            "one tile ended several workers in turn; give them more memory, or set less"
        ) from error
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise InputError(
            "the Dask scheduler was lost; the same run will go on from the finished tiles"
        ) from error


def _means(dask_worker: Any = None) -> tuple[int, int | None]:
    """A worker's threads and its memory limit."""
    from distributed import get_worker

    worker = dask_worker or get_worker()
    return worker.state.nthreads, worker.memory_manager.memory_limit


def _remotely(task: bytes, folder: Path, threads: int) -> None:
    if not (folder / MARKER).exists():
        raise InputError(f"a worker cannot see {folder}; choose a working folder that all share")
    try:
        work = pickle.loads(task)
    except ImportError as error:
        raise InputError(f"a worker cannot load the kernel: {error}") from None
    with running(threads):
        work()
