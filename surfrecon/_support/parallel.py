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

    first = work(*(column[:_ROWS] for column in columns))
    if len(columns[0]) <= _ROWS:
        return first
    several = isinstance(first, tuple)
    heads = first if several else (first,)
    results = [np.empty((len(columns[0]), *head.shape[1:]), head.dtype) for head in heads]

    def fill(start: int, stop: int) -> None:
        parts = work(*(column[start:stop] for column in columns)) if start else first
        for result, part in zip(results, parts if several else (parts,), strict=True):
            result[start:stop] = part

    map_blocks(fill, len(columns[0]), _ROWS)
    return results if several else results[0]


def together(*tasks: Callable[[], Result]) -> list[Result]:
    """The results of tasks that run side by side, so that one's serial steps leave no core idle."""
    return map_blocks(lambda number, _: tasks[number](), len(tasks), 1)


def map_blocks(
    work: Callable[[int, int], Result], count: int, size: int, stage: str | None = None
) -> list[Result]:
    """Return `work(start, stop)` for each block of `size` in `range(count)`, in order.

    Blocks that a block maps in its turn get only the cores that have run out of other work.
    """
    starts = range(0, count, size)
    waiting, results, errors = iter(starts), dict[int, Result](), dict[int, BaseException]()
    callers, helpers, idle = copy_context(), list[Thread](), _idle.get()
    if idle is None and len(starts) > 1 and thread_count() > 1:
        idle = Semaphore(thread_count() - 1)
        for variable, value in (_idle, idle), (_threads, 1), (_progress, None):
            callers.run(variable.set, value)  # type: ignore[arg-type]

    def work_off() -> Iterator[None]:
        """Do blocks until none is left, or one has failed. Pauses after each."""
        context = callers.copy()
        while not errors and (start := next(waiting, None)) is not None:
            if idle and start + size < count and idle.acquire(blocking=False):
                helpers.append(helper := Thread(target=help_out, args=(idle,)))
                helper.start()
            try:
                results[start] = context.run(work, start, min(start + size, count))
            except BaseException as error:
                errors[start] = error
            yield

    def help_out(idle: Semaphore) -> None:
        try:
            deque(work_off(), 0)
        finally:
            idle.release()

    # The calling thread works too, and alone reports the progress.
    report(stage, 0, count)
    try:
        for _ in work_off():
            if len(results) < len(starts):
                report(stage, len(results) * size, count)
    finally:
        deque(waiting, 0)  # After an interruption, the helpers only finish their blocks.
        if idle and helpers:
            idle.release()  # This core is free while its thread waits.
            for helper in filter(Thread.is_alive, helpers):
                helper.join()
            idle.acquire()
    if errors:
        raise errors[min(errors)]
    report(stage, count, count)
    return [results[start] for start in starts]
