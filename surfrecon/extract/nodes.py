"""The nodes of an octree's leaves, in a hash table of bricks of 4³ nodes of one level.

A node's slot is 64·(its brick) + its place in the brick. Places are counted in the level's cells.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted

ASKED = 1  # the node has its value, or is about to get it
VISITED = 2  # the cell whose lowest corner it is has had its visit,
CUT = 4  # and the surface crosses it
_SPARE = 4  # times the slots that the table has bricks for: memory costs nothing until it is used


class Nodes(NamedTuple):
    table: np.ndarray  # (2·bricks, 3): two words of a key, then the brick, or -1
    flags: np.ndarray  # (slots,)
    values: np.ndarray  # (slots,) in finest cells
    known: np.ndarray  # (slots,) see `polygons.is_known`
    bricks: np.ndarray  # (1,) their count so far


def new_nodes(bricks: int) -> Nodes:
    """Room for so many bricks, a power of two."""
    slots = 64 * _SPARE * bricks
    return Nodes(
        np.full((2 * bricks, 3), -1, np.int64),
        np.zeros(slots, np.uint8),
        np.zeros(slots, np.float64),
        np.zeros(slots, np.uint8),
        np.zeros(1, np.int64),
    )


def grown(nodes: Nodes) -> Nodes:
    """The same nodes, with twice the room."""
    larger = new_nodes(len(nodes.table))
    _rehash(nodes.table, larger.table)
    if 64 * len(nodes.table) <= len(nodes.flags):
        return nodes._replace(table=larger.table)
    for old, new in zip(nodes[1:], larger[1:], strict=True):
        new[: len(old)] = old
    return larger


def levels(nodes: Nodes) -> np.ndarray:
    """The level of each brick."""
    rows, found = nodes.table[nodes.table[:, 2] >= 0], np.empty(nodes.bricks[0])
    found[rows[:, 2]] = rows[:, 1] >> 32
    return found


@inner
def _node_slot(nodes: Nodes, level: int, i: int, j: int, k: int) -> int:
    """A node's slot. Its brick is made if need be, so there must be room for one."""
    first, second = _key(level, i, j, k)
    table = nodes.table
    row = _probe(table, first, second)
    if table[row, 2] < 0:
        table[row, 0], table[row, 1], table[row, 2] = first, second, nodes.bricks[0]
        nodes.bricks[0] += 1
    return 64 * table[row, 2] + (i & 3) + 4 * (j & 3) + 16 * (k & 3)


@inner
def node_slots(
    nodes: Nodes, level: int, i: int, j: int, k: int, side: int, slots: np.ndarray
) -> None:
    """The slots of a cube of nodes from (i, j, k) on. Each of its bricks is looked up once."""
    n = 0
    for z in range(k, k + side):
        for y in range(j, j + side):
            for x in range(i, i + side):
                if z > k and z & 3:
                    slots[n] = slots[n - side * side] + 16
                elif y > j and y & 3:
                    slots[n] = slots[n - side] + 4
                elif x > i and x & 3:
                    slots[n] = slots[n - 1] + 1
                else:
                    slots[n] = _node_slot(nodes, level, x, y, z)
                n += 1


@inner
def find_slot(nodes: Nodes, level: int, i: int, j: int, k: int) -> int:
    """A node's slot, which is negative if it has no brick."""
    brick = nodes.table[_probe(nodes.table, *_key(level, i, j, k)), 2]
    return 64 * brick + (i & 3) + 4 * (j & 3) + 16 * (k & 3)


@inner
def _key(level: int, i: int, j: int, k: int) -> tuple[int, int]:
    return i >> 2 | j >> 2 << 32, k >> 2 | level << 32


@inner
def _probe(table: np.ndarray, first: int, second: int) -> int:
    """The row that holds a key, or the free one where it belongs."""
    mixed = first + second * 0x61C8864680B583EB
    row = (mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D >> 32 & len(table) - 1
    while table[row, 2] >= 0 and (table[row, 0] != first or table[row, 1] != second):
        row = row + 1 & len(table) - 1
    return row


@uncounted
def _rehash(old: np.ndarray, new: np.ndarray) -> None:
    for entry in range(len(old)):
        if old[entry, 2] >= 0:
            row = _probe(new, old[entry, 0], old[entry, 1])
            for column in range(3):
                new[row, column] = old[entry, column]
