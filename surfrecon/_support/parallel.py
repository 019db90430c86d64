"""Blocks of work on short-lived threads, with progress.

Blocks depend on the size of the work and never on the number of threads, so results do not either.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from threading import Semaphore, Thread
from typing import Any, TypeVar

from surfrecon._support.cgroups import cpu_quota
from surfrecon.errors import InputError

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the work done and the work in all (0 if unknown)."""

_ROWS = 16384  # in a block of `rowwise`
_quota = cache(cpu_quota)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)
_idle: ContextVar[Semaphore | None] = ContextVar("idle", default=None)  # cores, within a block


@contextmanager
def running(threads: int | None = None, progress: Progress | None = None) -> Iterator[None]:
    """Set the thread count and the progress callback of the work inside. None inherits."""
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise InputError(f"threads must be a whole number of at least 1, not {threads!r}")
    earlier_threads = _threads.set(_threads.get() if threads is None else int(threads))
    earlier_progress = _progress.set(progress or _progress.get())
    try:
        yield
    finally:
        _threads.reset(earlier_threads)
        _progress.reset(earlier_progress)


def thread_count() -> int:
    """The threads asked for, else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _threads.get() or math.ceil(min(cores or 1, _quota()))


def report(stage: str | None, done: int, total: int) -> None:
    """Tell the progress callback, if there is one."""
    if stage and (progress := _progress.get()):
        progress(stage, done, total)


def rowwise(work: Callable[..., Any], *columns: Any) -> Any:
    """`work(*columns)`, for NumPy code that treats each row alone, and returns arrays of rows.

    Blocks keep its temporary arrays in the cache, and run on all threads.
    """
    import numpy as np  # not for `--help`

    count = len(columns[0])
    if count <= _ROWS:
        return work(*columns)
    first = work(*(column[:1] for column in columns))  # for the types and shapes of the results
    several = isinstance(first, tuple)
    heads = first if several else (first,)
    results = [np.empty((count, *head.shape[1:]), head.dtype) for head in heads]

    def fill(start: int, stop: int) -> None:
        parts = work(*(column[start:stop] for column in columns))
        for result, part in zip(results, parts if several else (parts,), strict=True):
            result[start:stop] = part

    map_blocks(fill, count, _ROWS)
    return results if several else results[0]


def together(*tasks: Callable[[], Any]) -> list[Any]:
    """The results of tasks that run side by side, so that one's serial steps leave no core idle.

    The first runs in the calling thread, and alone reports its progress.
    """
    progress = _progress.get()

    def run(number: int, _: int) -> Any:
        context = copy_context()
        context.run(_progress.set, None if number else progress)
        return context.run(tasks[number])

    return map_blocks(run, len(tasks), 1)


def map_blocks(
    work: Callable[[int, int], Result], count: int, size: int, stage: str | None = None
) -> list[Result]:
    """Return `work(start, stop)` for each block of `size` in `range(count)`, in order.

    Blocks that a block maps in its turn get only the cores that have run out of other work.
    """
    blocks = _Blocks(work, count, size)
    # The calling thread works too, and alone reports the progress.
    report(stage, 0, count)
    try:
        for _ in blocks.work_off():
            if (done := len(blocks.results) * size) < count:
                report(stage, done, count)
    finally:
        blocks.finish()
    if blocks.errors:
        raise blocks.errors.pop(min(blocks.errors))
    report(stage, count, count)
    return [blocks.results[start] for start in range(0, count, size)]


class _Blocks:
    """The blocks of one piece of work, and the threads that help with them."""

    def __init__(self, work: Callable[[int, int], Any], count: int, size: int) -> None:
        self.results, self.errors = dict[int, Any](), dict[int, BaseException]()
        self._work, self._count, self._size = work, count, size
        self._waiting, self._helpers = iter(range(0, count, size)), list[Thread]()
        self._context, self._idle = copy_context(), _idle.get()
        if self._idle is None and count > size and thread_count() > 1:
            self._idle = Semaphore(thread_count() - 1)
            self._context.run(_idle.set, self._idle)
            self._context.run(_threads.set, 1)
            self._context.run(_progress.set, None)

    def work_off(self) -> Iterator[None]:
        """Do blocks until none is left, or one has failed. Pauses after each."""
        context = self._context.copy()
        while not self.errors and (start := next(self._waiting, None)) is not None:
            stop = min(start + self._size, self._count)
            if self._idle and stop < self._count and self._idle.acquire(blocking=False):
                (helper := Thread(target=self._help, args=(self._idle,))).start()
                self._helpers.append(helper)
            try:
                self.results[start] = context.run(self._work, start, stop)
            except BaseException as error:
                self.errors[start] = error
            yield

    def finish(self) -> None:
        """Wait for the helpers. After an interruption, they only finish their blocks."""
        deque(self._waiting, 0)
        if self._idle and self._helpers:
            self._idle.release()  # This core is free while its thread waits.
            for helper in self._helpers:
                helper.join()
            self._idle.acquire()

    def _help(self, idle: Semaphore) -> None:
        try:
            deque(self.work_off(), 0)
        finally:
            idle.release()
