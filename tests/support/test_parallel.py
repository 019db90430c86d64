"""Work on threads gives what a plain loop would."""

import numpy as np
import pytest

from surfrecon._support.parallel import map_blocks, rowwise, running, thread_count
from surfrecon.spatial.vectors import taken


@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_come_back_in_order_with_a_progress_that_rises_to_its_end(threads):
    heard = []
    with running(threads, lambda *event: heard.append(event[1])):
        assert map_blocks(lambda *span: span, 25, 10, "Counting") == [(0, 10), (10, 20), (20, 25)]
    assert heard == sorted(heard)
    assert (heard[0], heard[-1]) == (0, 25)


def test_blocks_within_blocks_start_no_further_threads():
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
