"""Connected components, by union-find."""

import numpy as np

from surfrecon._support.compiled import inner, jit, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.triples import unsigned


@inner
def find(parent: np.ndarray, i: int) -> int:
    """The lowest member of i's set. Halves the path on the way."""
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@inner
def union(parent: np.ndarray, i: int, j: int) -> None:
    """Join the sets of i and j."""
    i, j = find(parent, i), find(parent, j)
    parent[max(i, j)] = min(i, j)


@jit
def number_sets(parent: np.ndarray) -> np.ndarray:
    """Overwrite a union-find forest with labels 0, 1, ... in order of first appearance."""
    count = 0
    for i in range(len(parent)):
        if parent[i] == i:
            parent[i] = count
            count += 1
        else:
            parent[i] = parent[parent[i]]  # a parent comes before its child
    return parent


@jit
def _join(parent: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for edge in range(len(first)):
        union(parent, first[edge], second[edge])


def linked_components(rows: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """`components` of points in spatial order, with edges from i to the `linked` of `rows[i]`."""
    parent, leaving = np.arange(len(rows), dtype=np.int32), np.zeros(len(rows), bool)

    def within(start: int, stop: int) -> None:
        _join_rows(parent, rows, linked, np.arange(start, stop), start, stop, leaving)

    # Threads join the points of their own blocks. Few have an edge that leaves theirs.
    map_blocks(within, len(rows), 8192)
    _join_rows(parent, rows, linked, np.flatnonzero(leaving), 0, len(rows), leaving)
    return number_sets(parent)


@uncounted
def _join_rows(
    parent: np.ndarray,
    rows: np.ndarray,
    linked: np.ndarray,
    chosen: np.ndarray,
    start: int,
    stop: int,
    leaving: np.ndarray,
) -> None:
    for i in chosen:
        # Most points have all their neighbours in one set, which takes no branch to find out.
        low, high, leaves = np.int32(stop), np.int32(-1), False
        for k in range(rows.shape[1]):
            j, link = rows[unsigned(i), k], np.int32(linked[unsigned(i), k])
            inside = np.int32((j >= start) & (j < stop))
            above, ignored = parent[unsigned(min(max(j, start), stop - 1))], (link & inside) - 1
            low, high = min(low, (above | ignored) & 0x7FFFFFFF), max(high, above | ignored)
            leaves |= bool(link > inside)
        leaving[i] = leaves
        if high >= 0:
            union(parent, i, int(low))
            parent[i] = find(parent, i)
        for k in range(rows.shape[1] if low < high else 0):
            j = rows[unsigned(i), k]
            if linked[unsigned(i), k] & (j >= start) & (j < stop):
                union(parent, i, j)
                parent[j] = parent[i] = find(parent, i)


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Label `count` nodes 0, 1, ... by component, given edges first[e]-second[e]."""
    parent = np.arange(count, dtype=np.int32)
    _join(parent, np.ascontiguousarray(first, np.int32), np.ascontiguousarray(second, np.int32))
    return number_sets(parent)
