"""Blocks of work on a short-lived thread pool, with progress.

Blocks depend on the size of the work and never on the number of threads, so results do not either.
"""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import TypeVar

from surfrecon._support.cgroups import cpu_quota
from surfrecon.errors import InputError

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the work done and the work in all (0 if unknown)."""

_quota = cache(cpu_quota)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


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


def map_blocks(
    work: Callable[[int, int], Result], count: int, size: int, stage: str | None = None
) -> list[Result]:
    """Return `work(start, stop)` for each block of `size` in `range(count)`, in order."""
    starts = range(0, count, size)
    stops = [min(start + size, count) for start in starts]
    threads = min(thread_count(), len(starts))
    # A block that maps blocks of its own runs them in its own thread.
    pool = ThreadPoolExecutor(max(threads, 1), initializer=_threads.set, initargs=(1,))
    results = []
    report(stage, 0, count)
    try:
        finished = pool.map(work, starts, stops) if threads > 1 else map(work, starts, stops)
        for stop, result in zip(stops, finished, strict=True):
            results.append(result)
            report(stage, stop, count)
    finally:
        pool.shutdown(cancel_futures=True)
    return results
