"""Work on threads gives what a plain loop would."""

import gc
import weakref
from contextlib import suppress
from threading import Barrier, BrokenBarrierError, Event, Lock

import numpy as np
import pytest

from surfrecon._support.parallel import map_blocks, rowwise, running, thread_count, together
from surfrecon.spatial.vectors import taken


@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_come_back_in_order_with_a_progress_that_rises_to_its_end(threads):
    heard = []
    with running(threads, lambda *event: heard.append(event[1])):
        assert map_blocks(lambda *span: span, 25, 10, "Counting") == [(0, 10), (10, 20), (20, 25)]
    assert heard == sorted(heard)
    assert (heard[0], heard[-1]) == (0, 25)


def test_blocks_within_blocks_never_run_on_more_threads_than_were_asked_for():
    lock, counts = Lock(), [0]

    def work(*_):
        for step in (1, -1):
            with lock:
                counts.append(counts[-1] + step)
            np.sort(np.arange(20_000)[::-1])

    with running(3):
        map_blocks(lambda start, _: map_blocks(work, 1 + 8 * start, 1), 5, 1)
    assert len(counts) == 1 + 2 * 85
    assert max(counts) <= 3


def test_a_core_that_has_run_out_of_work_helps_with_the_blocks_of_another_task():
    met = Event()
    pair = Barrier(2, met.set)

    def block(*_):
        if not met.is_set():
            with suppress(BrokenBarrierError):
                pair.wait(0.05)
            pair.reset()

    with running(2):
        together(lambda: None, lambda: map_blocks(block, 200, 1))
    assert met.is_set()


def test_a_block_is_told_of_one_thread():
    with running(3):
        assert map_blocks(lambda *_: thread_count(), 6, 1) == [1] * 6
        assert map_blocks(lambda *_: thread_count(), 1, 1) == [3] == [thread_count()]


@pytest.mark.parametrize("threads", [1, 3])
def test_the_first_block_that_fails_ends_the_work(threads):
    begun = []

    def work(start, _):
        begun.append(start)
        if start >= 5:
            raise ValueError(start)

    with running(threads), pytest.raises(ValueError, match=r"^5$"):
        map_blocks(work, 1000, 1)
    assert len(begun) <= 5 + threads


@pytest.mark.parametrize("count", [0, 100, 70_000])
def test_rows_in_blocks_are_the_rows_at_once(count):
    values = np.random.default_rng(0).random((count, 3))
    rows = np.arange(count)[::-1] - count // 2
    roots, signs = rowwise(lambda a, b: (np.sqrt(a), b > 0), values, rows)
    assert np.array_equal(roots, np.sqrt(values))
    assert np.array_equal(signs, rows > 0)
    assert np.array_equal(rowwise(np.square, rows), rows**2)
    assert np.array_equal(taken(values, rows), values[rows])


@pytest.mark.parametrize("threads", [1, 3])
def test_results_are_freed_without_the_garbage_collector(threads):
    gc.disable()
    try:
        with running(threads):
            result = weakref.ref(map_blocks(lambda start, stop: np.ones(stop), 9, 2)[0])
        assert result() is None
    finally:
        gc.enable()
