"""Marching cubes that follows the surface from cell to cell, on a grid that is never stored whole.

Nodes live in blocks of 4³, which a hash table makes as the surface reaches them. A node's slot is
64·(its block) + its place in the block, and a cell is known by the slot of its lowest corner.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.memory import available_memory
from surfrecon._support.parallel import report
from surfrecon.errors import InputError
from surfrecon.extract.cases import FACE_MASKS, MOST_TRIANGLES, triangle_table

Field = Callable[[np.ndarray], np.ndarray]
MOST_CELLS = 2**23 - 8  # along one axis: three block numbers of 21 bits make one key
_BATCH = 1 << 17  # cells between calls of the function
_ASKED, _VISITED = 1, 2
_MARGIN = 1e-3  # of an edge, between a vertex and a node, so that no triangle collapses


class Grid(NamedTuple):
    """Node (i, j, k) lies at origin + voxel_size·(i, j, k), for i from 0 to cells[0], and so on."""

    origin: np.ndarray
    voxel_size: float
    cells: np.ndarray
    capped: bool = True  # whether the boundary closes a solid, or just ends a sheet

    def cells_at(self, points: np.ndarray) -> np.ndarray:
        """The cell of each point that lies on the grid."""
        places = (points - self.origin) / self.voxel_size
        return places[((places >= 0) & (places < self.cells)).all(axis=1)].astype(np.int32)


class _Nodes(NamedTuple):
    table: np.ndarray  # (2·blocks, 2): key and block, or -1
    flags: np.ndarray  # (slots,)
    values: np.ndarray  # (slots,) in voxels
    vertices: np.ndarray  # (slots, 3): 1 + the vertex on the edge along each axis, or 0
    counts: np.ndarray  # blocks and vertices so far


def march(
    function: Field, grid: Grid, seeds: np.ndarray, expected_faces: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and faces of every sheet of function = 0 that crosses one of the `seeds` cells.

    Nodes on a capped grid's boundary are outside. A cell with a NaN corner ends the sheet.
    """
    # A block holds some 40 faces.
    nodes = _allocate(1024 << (expected_faces // 30_000).bit_length())
    # All seeds go first. A front that ran ahead of them would come in batches too thin for threads.
    waiting = deque(seeds[start : start + _BATCH] for start in range(0, len(seeds), _BATCH))
    vertices, faces, made = [np.empty((0, 3))], [np.empty((0, 3), np.int32)], 0
    while waiting:
        cells = waiting.popleft()
        while waiting and len(cells) + len(waiting[0]) <= _BATCH:
            cells = np.concatenate([cells, waiting.popleft()])
        fresh = np.empty((len(cells), 11), np.int32)  # cell, and the slots of its corners
        asked = np.empty((8 * len(cells), 4), np.int32)  # node, and its slot
        progress = np.zeros(3, np.int64)
        while not _visit(nodes, cells, fresh, asked, progress):
            nodes = _grown(nodes)
        fresh, asked = fresh[: progress[1]], asked[: progress[2]]
        if len(asked):
            nodes.values[asked[:, 3]] = _sample(function, grid, asked[:, :3])

        places = np.empty((12 * len(fresh), 3))
        triangles = np.empty((MOST_TRIANGLES * len(fresh), 3), np.int32)
        onward = np.empty((6 * len(fresh), 3), np.int32)
        counts = _cut(nodes, triangle_table(), fresh, places, triangles, onward)
        vertices.append(grid.origin + grid.voxel_size * places[: counts[0]])
        faces.append(triangles[: counts[1]].copy())
        onward = onward[: counts[2]]
        waiting += [onward[at : at + _BATCH].copy() for at in range(0, len(onward), _BATCH)]
        made += counts[1]
        report("Meshing", made, expected_faces and max(expected_faces, made + bool(waiting)))
    report("Meshing", made, made)
    return np.concatenate(vertices), np.concatenate(faces)


def _sample(function: Field, grid: Grid, nodes: np.ndarray) -> np.ndarray:
    values = function(grid.origin + grid.voxel_size * nodes) / grid.voxel_size
    if nodes.min() == 0 or nodes.max() >= grid.cells.min():
        boundary = ((nodes == 0) | (nodes == grid.cells)).any(axis=1)
        values[boundary] = np.maximum(values[boundary], 0) if grid.capped else np.nan
    return values.clip(-1e300, 1e300)


def _allocate(blocks: int) -> _Nodes:
    slots = 64 * blocks
    return _Nodes(
        np.full((2 * blocks, 2), -1, np.int64),
        np.zeros(slots, np.uint8),
        np.zeros(slots, np.float64),
        np.zeros((slots, 3), np.int32),
        np.zeros(2, np.int64),
    )


def _grown(nodes: _Nodes) -> _Nodes:
    needed = 4 * sum(part.nbytes for part in nodes)  # twice as many nodes, and their faces
    if needed > 1e9 and needed > available_memory():
        raise InputError("the surface is too large for memory at this voxel size; use a larger one")
    larger = _allocate(len(nodes.table))
    for old, new in zip(nodes[1:], larger[1:], strict=True):
        new[: len(old)] = old
    _rehash(nodes.table, larger.table)
    return larger


@inner
def _probe(table: np.ndarray, key: int) -> int:
    """The row that holds `key`, or the free one where it belongs."""
    row = (key ^ key >> 29) * 0x2545F4914F6CDD1D >> 32 & len(table) - 1
    while table[row, 0] != key and table[row, 0] >= 0:
        row = row + 1 & len(table) - 1
    return row


@uncounted
def _rehash(old: np.ndarray, new: np.ndarray) -> None:
    for entry in range(len(old)):
        if old[entry, 0] >= 0:
            row = _probe(new, old[entry, 0])
            new[row, 0], new[row, 1] = old[entry, 0], old[entry, 1]


@uncounted
def _visit(
    nodes: _Nodes, cells: np.ndarray, fresh: np.ndarray, asked: np.ndarray, progress: np.ndarray
) -> bool:
    """List the cells not seen before, and their corners without a value. False if out of room."""
    table, flags, _, _, counts = nodes
    last_key = block = -1
    for cell in range(progress[0], len(cells)):
        if 2 * (counts[0] + 8) > len(table):
            progress[0] = cell
            return False
        for corner in range(8):
            i = cells[cell, 0] + (corner & 1)
            j = cells[cell, 1] + (corner >> 1 & 1)
            k = cells[cell, 2] + (corner >> 2)
            key = i >> 2 | j >> 2 << 21 | k >> 2 << 42
            if key != last_key:
                row = _probe(table, key)
                if table[row, 0] < 0:
                    table[row, 0], table[row, 1] = key, counts[0]
                    counts[0] += 1
                last_key, block = key, table[row, 1]
            slot = 64 * block + (i & 3) + 4 * (j & 3) + 16 * (k & 3)
            if corner == 0:
                if flags[slot] & _VISITED:
                    break
                flags[slot] |= _VISITED
                fresh[progress[1], 0], fresh[progress[1], 1], fresh[progress[1], 2] = i, j, k
                progress[1] += 1
            fresh[progress[1] - 1, 3 + corner] = slot
            if not flags[slot] & _ASKED:
                flags[slot] |= _ASKED
                row = progress[2]
                asked[row, 0], asked[row, 1], asked[row, 2], asked[row, 3] = i, j, k, slot
                progress[2] += 1
    return True


@uncounted
def _cut(
    nodes: _Nodes,
    cases: np.ndarray,
    fresh: np.ndarray,
    places: np.ndarray,
    triangles: np.ndarray,
    onward: np.ndarray,
) -> tuple[int, int, int]:
    """Triangulate the cells, and list the neighbours into which the surface runs on."""
    _, flags, values, vertices, counts = nodes
    placed = corners = listed = 0
    for cell in range(len(fresh)):
        case, known = 0, True
        for corner in range(8):
            value = values[fresh[cell, 3 + corner]]
            case |= (value < 0) << corner
            known &= value == value
        if not known or case in (0, 255):
            continue
        entry = 0
        while cases[case, entry] >= 0:
            corner, axis = divmod(cases[case, entry], 3)
            slot = fresh[cell, 3 + corner]
            if not vertices[slot, axis]:
                low, high = values[slot], values[fresh[cell, 3 + corner + (1 << axis)]]
                for c in range(3):
                    places[placed, c] = fresh[cell, c] + (corner >> c & 1)
                places[placed, axis] += min(max(low / (low - high), _MARGIN), 1 - _MARGIN)
                placed += 1
                vertices[slot, axis] = counts[1] + placed
            triangles[corners // 3, corners % 3] = vertices[slot, axis] - 1
            corners += 1
            entry += 1
        for face in range(6):
            axis, high_side = face >> 1, face & 1
            seen = high_side and flags[fresh[cell, 3 + (1 << axis)]] & _VISITED
            if 0 < case & FACE_MASKS[face] < FACE_MASKS[face] and not seen:
                for c in range(3):
                    onward[listed, c] = fresh[cell, c]
                onward[listed, axis] += 2 * high_side - 1
                listed += 1
    counts[1] += placed
    return placed, corners // 3, listed
