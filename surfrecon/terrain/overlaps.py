"""Which patches of the plan reach which places, and the sums that blend them there."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon.spatial.tree import MAX_DEPTH, Tree, box_gap, gap


class Entries(NamedTuple):
    """One for each query that a patch reaches, patch after patch."""

    queries: np.ndarray
    patches: np.ndarray
    weights: np.ndarray
    places: np.ndarray  # (entries, 2) as the patch's kernel sees them
    tail_places: np.ndarray  # and as its tail does


def find_entries(
    queries: Tree, centres: np.ndarray, supports: np.ndarray, maps: np.ndarray, radii: np.ndarray
) -> Entries:
    """Of the patches around (n, 2) centres. A step from one is mapped, or divided by its radius."""
    room, stack = 4 * len(queries.points), np.empty(MAX_DEPTH, np.int64)
    while True:
        (rows, patches), (places, tails) = np.empty((2, room), np.intp), np.empty((2, room, 2))
        found = Entries(rows, patches, np.empty(room), places, tails)
        if (count := _list(queries, centres, supports, maps, radii, found, stack)) <= room:
            return Entries(*(part[:count] for part in found))
        room = count


@uncounted
def _list(
    tree: Tree,
    centres: np.ndarray,
    supports: np.ndarray,
    maps: np.ndarray,
    radii: np.ndarray,
    found: Entries,
    stack: np.ndarray,
) -> int:
    """Returns the number of entries, even where there was no room for them all."""
    (points, _, spans, boxes), (queries, patches, weights, places, tail_places) = tree, found
    count = 0
    for patch in range(len(centres)):
        x, y, squared = centres[patch, 0], centres[patch, 1], supports[patch] ** 2
        first, top, stack[0] = count, 1, 1
        while top:
            top -= 1
            node = stack[top]
            if 2 * node < len(spans):
                for child in range(2 * node, 2 * node + 2):
                    stack[top] = child
                    top += box_gap(boxes, child, x, y, 0.0) < squared
                continue
            for query in range(spans[node, 0], spans[node, 1]):
                if count < len(queries):
                    queries[count] = query
                count += gap(points, query, x, y, 0.0) < squared
        for entry in range(first, min(count, len(queries))):
            dx, dy = points[queries[entry], 0] - x, points[queries[entry], 1] - y
            # Where patches of two sizes meet, the smaller knows the place better.
            weights[entry] = max(1 - (dx * dx + dy * dy) / squared, 0.0) ** 3 / squared
            patches[entry] = patch
            places[entry, 0] = maps[patch, 0, 0] * dx + maps[patch, 0, 1] * dy
            places[entry, 1] = maps[patch, 1, 0] * dx + maps[patch, 1, 1] * dy
            tail_places[entry, 0], tail_places[entry, 1] = dx / radii[patch], dy / radii[patch]
    return count


@uncounted
def add_entries(found: Entries, own: np.ndarray, shared: np.ndarray, sums: np.ndarray) -> None:
    """Add to each query's row: its entries' `own` values, their patches' `shared` ones, and 1.

    All are weighted. `own` is (2, entries), and `shared` (patches, 3).
    """
    for entry in range(len(found.queries)):
        query, patch, weight = found.queries[entry], found.patches[entry], found.weights[entry]
        for column in range(2):
            sums[query, column] += weight * own[column, entry]
        for column in range(3):
            sums[query, 2 + column] += weight * shared[patch, column]
        sums[query, 5] += weight
