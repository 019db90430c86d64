"""The mesh of a fitted surface, block by block. A surface in memory is one block."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from surfrecon._support.jobs import InMemory, Job, Store
from surfrecon.errors import InputError
from surfrecon.extract.blocks import march_block
from surfrecon.extract.cells import Cells, choose_cells
from surfrecon.extract.field import Field, FieldInMemory
from surfrecon.extract.finish import finish_block
from surfrecon.extract.options import FACES_PER_AREA, Meshing, require_room
from surfrecon.extract.seams import settle
from surfrecon.extract.weld import Welded
from surfrecon.formats.local_frame import LocalFrame
from surfrecon.mesh.mesh import Mesh
from surfrecon.spatial.boxes import EVERYWHERE, holds
from surfrecon.surface.implicit import ImplicitSurface


def mesh_surface(theta: ImplicitSurface, options: Meshing) -> tuple[Mesh, np.ndarray]:
    """The mesh of `surfrecon.extract_mesh` in θ's local frame, and the `scraps` of `Welded`."""
    theta, options = theta._in_local_frame(), local_meshing(options, theta._frame)
    cells = choose_cells(FieldInMemory(theta), options)
    require_room(cells.faces / FACES_PER_AREA * cells.grid.size**2, cells.grid.size)
    welded = mesh_blocks(partial(FieldInMemory, theta), cells, [EVERYWHERE], InMemory())
    return welded.whole(theta.report | {"voxel_size": cells.grid.size}), welded.scraps


def local_meshing(options: Meshing, frame: LocalFrame) -> Meshing:
    """The options with bounds in the local frame, which hold those that were given."""
    bounds = options.bounds
    return options if bounds is None else options._replace(bounds=frame.box_around(bounds))


def mesh_blocks(
    open_field: Callable[[], Field], cells: Cells, boxes: Sequence[np.ndarray], store: Store
) -> Welded:
    """The mesh, from `boxes` of finest cells that fill space. Each job opens the field anew."""
    blocks = _march(open_field, cells, boxes, store)
    _require_surface(blocks, cells)
    settled = settle([load for _, load in blocks], cells)
    jobs: dict[str, Job] = {
        f"piece-{number}": partial(finish_block, open_field, cells, *block, settled[number])
        for number, block in enumerate(blocks)
    }
    pieces = [load for load in store.run("Finishing tiles", jobs) if load() is not None]
    _require_surface(pieces, cells)
    return Welded(pieces, cells.grid.size, cells.options.keep_largest)


def _march(
    open_field: Callable[[], Field], cells: Cells, boxes: Sequence[np.ndarray], store: Store
) -> list[tuple[np.ndarray, Job]]:
    """Each marched block, with its box.

    The surface can run on into a box at a place that the box's own samples did not lead to, such as
    the cap of a large hole. It is then followed from there, as a further block in the same box.
    """
    blocks: list[tuple[np.ndarray, Job]] = []
    waiting: list[tuple[np.ndarray, np.ndarray | None]] = [(box, None) for box in boxes]
    done = 0
    while waiting:
        jobs: dict[str, Job] = {
            f"march-{number}": partial(march_block, open_field, cells, *work)
            for number, work in enumerate(waiting, done)
        }
        done, found = done + len(jobs), [np.empty((0, 4), np.int32)]
        for (box, _), load in zip(waiting, store.run("Meshing tiles", jobs), strict=True):
            if (marched := load()) is not None:
                blocks.append((box, load))
                found.append(np.array(marched.exits))
        exits = np.unique(np.concatenate(found), axis=0)
        for box, load in blocks:
            if (rows := np.flatnonzero(holds(box, exits[:, 1:]))).size:
                known = np.isin(_names(exits[rows]), _names(load().cells))
                exits = np.delete(exits, rows[known], axis=0)
        waiting = [(box, exits[own]) for box in boxes if (own := holds(box, exits[:, 1:])).any()]
    return blocks


def _names(leaves: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each leaf's lowest corner."""
    return leaves[:, 1:] @ np.array([1, 0x2545F4914F6CDD1D, 0x61C8864680B583EB])


def _require_surface(blocks: list[Any], cells: Cells) -> None:
    if not blocks:
        raise InputError(
            f"no surface is left at a voxel size of {cells.grid.size:.3g}; try a smaller voxel "
            "size, or wider bounds or trim"
        )
