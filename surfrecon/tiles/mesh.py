"""Mesh the tiles' surface block by block, until no block hands another a cell that is new to it."""

import hashlib
from functools import partial
from pathlib import Path

import numpy as np

from surfrecon.extract.grids import FACES_PER_AREA
from surfrecon.extract.surface import require_faces
from surfrecon.spatial.boxes import EVERYWHERE, box_gaps, divide, halves, route, widened
from surfrecon.tiles.blocks import Marched, Meshing, Overflow, load_block, march_block
from surfrecon.tiles.budget import BYTES_PER_FACE
from surfrecon.tiles.folder import tile_file
from surfrecon.tiles.guide import load_guide
from surfrecon.tiles.pieces import FAIRING_MARGIN, fair_piece, find_rim, finish_block, load_piece
from surfrecon.tiles.seams import copied, join_groups, number_rows
from surfrecon.tiles.workers import Workers


class _Block:
    """A box of cells, with the cells that others have handed to it."""

    def __init__(self, box: np.ndarray) -> None:
        self.box, self.handed = box, np.empty((0, 3), np.int32)
        self.border = self.exits = self.handed
        self.marched = self.filled = False

    def path(self, folder: Path, step: str = "march") -> Path:
        digest = hashlib.sha256(self.box.tobytes() + self.handed.tobytes()).hexdigest()
        return tile_file(folder, step, digest[:20])

    def take(self, cells: np.ndarray) -> None:
        known, offered = number_rows([np.concatenate([self.border, self.handed]), cells])
        if (new := ~np.isin(offered, known)).any():
            self.handed = np.unique(np.concatenate([self.handed, cells[new]]), axis=0)
            self.marched = False


def mesh_blocks(meshing: Meshing, room: float, workers: Workers) -> list[tuple[Path, Path]]:
    """The files of each piece and of its faired vertices. A block may take `room` bytes."""
    folder = meshing.folder
    blocks = [_Block(box) for box in _plan(meshing, room)]
    while waiting := [block for block in blocks if not block.marched]:
        tasks = [partial(march_block, meshing, b.path(folder), b.box, b.handed) for b in waiting]
        workers.run(folder, "Meshing tiles", tasks)
        blocks = [part for block in blocks for part in _reviewed(block, folder)]
        exits = np.concatenate([block.exits for block in blocks])
        for number, rows in route(np.array([b.box for b in blocks]), exits, np.zeros(len(exits))):
            blocks[number].take(exits[rows])
    blocks = [block for block in blocks if block.filled]
    require_faces(len(blocks), meshing.grid.voxel_size)
    _finish(meshing, blocks, workers)
    blocks = [block for block in blocks if load_piece(block.path(folder, "piece")) is not None]
    require_faces(len(blocks), meshing.grid.voxel_size)
    _fair(meshing, blocks, workers)
    return [(block.path(folder, "piece"), block.path(folder, "fair")) for block in blocks]


def _finish(meshing: Meshing, blocks: list[_Block], workers: Workers) -> None:
    folder, reach = meshing.folder, meshing.reach
    sources = [block.path(folder) for block in blocks]
    unfilled = _unfilled(sources)
    rims: list[list[Path]] = [[] for _ in blocks]
    if reach is not None and reach.trim is not None:
        paths = [block.path(folder, "rim") for block in blocks]
        tasks = [partial(find_rim, *each) for each in zip(sources, paths, unfilled, strict=True)]
        workers.run(folder, "Trimming tiles", tasks)
        cells = reach.marched(np.array([meshing.widest]))[0] / reach.voxel_size
        rims = [[paths[number] for number in near] for near in _within(blocks, cells)]
    tasks = [
        partial(finish_block, meshing, source, block.path(folder, "piece"), block.box, seam, near)
        for block, source, seam, near in zip(blocks, sources, unfilled, rims, strict=True)
    ]
    workers.run(folder, "Finishing tiles", tasks)


def _fair(meshing: Meshing, blocks: list[_Block], workers: Workers) -> None:
    folder, grid, tasks = meshing.folder, meshing.grid, []
    pieces = [block.path(folder, "piece") for block in blocks]
    for block, piece, near in zip(blocks, pieces, _within(blocks, FAIRING_MARGIN), strict=True):
        around = grid.origin + grid.voxel_size * widened(block.box, FAIRING_MARGIN)
        others = [pieces[number] for number in near if pieces[number] != piece]
        tasks.append(partial(fair_piece, piece, block.path(folder, "fair"), around, others))
    workers.run(folder, "Fairing tiles", tasks)


def _within(blocks: list[_Block], cells: float) -> list[np.ndarray]:
    """For each block, the numbers of those within so many cells, its own included."""
    boxes = np.array([block.box for block in blocks])
    return [np.flatnonzero(box_gaps(boxes, *box) <= cells) for box in boxes]


def _plan(meshing: Meshing, room: float) -> list[np.ndarray]:
    """Blocks are not tiles, because a sparse tile has more faces than a dense one."""
    guide, grid = load_guide(meshing.folder).samples, meshing.grid
    faces = FACES_PER_AREA * guide.areas / grid.voxel_size**2
    tiles = (tile_file(meshing.folder, "fit", n) for n in range(len(meshing.tiles.samples)))
    patches = sum(path.stat().st_size for path in tiles) / len(faces)
    loads = (BYTES_PER_FACE * faces + patches) / room
    cells = np.floor((guide.tree.points - grid.origin) / grid.voxel_size)
    return divide(EVERYWHERE, cells, loads, np.zeros(len(cells)))


def _reviewed(block: _Block, folder: Path) -> list[_Block]:
    """The block with what its march found, or its halves if that was too much."""
    if not block.marched:
        result = load_block(block.path(folder))
        if isinstance(result, Overflow):
            return [_Block(box) for box in halves(block.box, *result)]
        if isinstance(result, Marched):
            block.border, block.exits = np.array(result.border), np.array(result.exits)
        block.marched, block.filled = True, result is not None
    return [block]


def _unfilled(paths: list[Path]) -> list[np.ndarray]:
    """For each vertex of each seam, whether its region is to be cut away, as any block knows."""
    seams, flags = [], []
    for path in paths:
        block = load_block(path)
        assert isinstance(block, Marched)
        regions, groups = np.unique(block.seam.groups, return_inverse=True)
        seams.append(copied(block.seam._replace(groups=groups)))
        flags.append(block.unfilled[regions])
    labels = join_groups(seams, [len(flag) for flag in flags])
    unfilled = np.bincount(np.concatenate(labels), np.concatenate(flags)) > 0
    return [unfilled[label[seam.groups]] for label, seam in zip(labels, seams, strict=True)]
