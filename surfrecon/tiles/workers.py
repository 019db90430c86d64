"""Where tasks run: one after another in this process, or on a Dask cluster.

A task writes one file, whole or not at all, and does nothing if that file is there. So it can be
run again by a later run, or by another worker when Dask finds that the first has died.
"""

import math
import pickle
from collections.abc import Callable, Sequence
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
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise InputError(f"the cluster got no worker in {_PATIENCE} seconds") from None
        means = client.run(_means).values()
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
        from distributed import KilledWorker, as_completed

        name = stage.lower().replace(" ", "_")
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
        except KilledWorker as error:
            raise InputError(
                "one tile ended several workers in turn; give them more memory, or set less"
            ) from error
        finally:
            self._client.cancel(futures)


def _means(dask_worker: Any) -> tuple[int, int | None]:
    return dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit


def _remotely(task: bytes, folder: Path, threads: int) -> None:
    if not (folder / MARKER).exists():
        raise InputError(f"a worker cannot see {folder}; choose a working folder that all share")
    try:
        work = pickle.loads(task)
    except ImportError as error:
        raise InputError(f"a worker cannot load the kernel: {error}") from None
    with running(threads):
        work()
