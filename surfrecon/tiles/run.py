"""A reconstruction in tiles: the ordinary stages, with their results kept in a folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfrecon.checks.sampling import SIZE, joined, sample_mesh
from surfrecon.checks.verdict import Check
from surfrecon.checks.views import view_faults
from surfrecon.extract.cells import choose_cells, for_many_blocks
from surfrecon.extract.options import BYTES_PER_FACE, FACES_PER_AREA, Meshing
from surfrecon.extract.surface import mesh_blocks
from surfrecon.extract.weld import Welded
from surfrecon.kernels.profile import digest
from surfrecon.spatial.boxes import EVERYWHERE, divide
from surfrecon.surface.blocks import fit_blocks
from surfrecon.surface.options import Fitting
from surfrecon.surface.store import fingerprint
from surfrecon.tiles.budget import (
    BYTES_PER_POINT,
    BYTES_PER_SAMPLE,
    require_mesh_room,
    tile_capacity,
)
from surfrecon.tiles.field import TiledSurface, index_tiles
from surfrecon.tiles.folder import working_folder
from surfrecon.tiles.plan import make_plan, planned_beams
from surfrecon.tiles.source import Source
from surfrecon.tiles.store import FolderStore
from surfrecon.tiles.workers import Workers


class Tiling(NamedTuple):
    """The options of `surfrecon.reconstruct_file` that say where tiles run."""

    budget: float
    client: Any
    threads: int | None
    workdir: Path


@contextmanager
def in_tiles(
    source: Source, output: Path, fitting: Fitting, meshing: Meshing, tiling: Tiling
) -> Iterator[tuple[Callable[[], TiledSurface], Welded, dict[str, Any]]]:
    """What opens θ, its mesh, and their report. Their files go if the context ends well.

    The options, θ and the mesh are in the frame of the source.
    """
    declared, budget = source.declared(), tiling.budget
    workers = Workers(tiling.client, tiling.threads)
    capacity = min(
        tile_capacity(budget, declared),
        tile_capacity(min(budget, workers.memory), declared, " for each thread of a worker"),
    )
    key = digest(
        # Another version's tiles may mean something else.
        tuple(path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("*/*.py"))),
        tuple(source.identity()),
        str(output.resolve()),
        (repr(fitting.kernel), fingerprint(fitting.kernel), *fitting[1:]),
        tuple(meshing),
    )
    with working_folder(tiling.workdir, key) as folder:
        store = FolderStore(folder, workers)
        voxel_size = meshing.voxel_size if meshing.bounds is None else None
        plan = make_plan(folder, source, fitting, capacity, workers.slots, voxel_size)
        with (check := Check(plan.subsample())).explaining():
            beams = partial(planned_beams, folder)
            fit = fit_blocks(plan.blocks(folder), fitting, beams, store, plan.capacity)
            open_field = partial(TiledSurface, fit, index_tiles(fit.blocks), fitting.kernel)
            welded, size = _mesh(open_field, meshing, store, BYTES_PER_POINT * plan.capacity)
        samples = [
            sample_mesh(mesh.vertices, mesh.faces, SIZE * len(mesh.faces) // welded.faces + 1)
            for mesh, *_ in welded
        ]
        facts = plan.report | fit.report | {"tiles": len(plan.boxes), "voxel_size": size}
        facts |= source.frame.record() | plan.views.facts(source.frame)
        more = view_faults(sample := joined(samples), facts, plan.views.beams)
        facts |= check.judge(
            sample,
            welded.scraps,
            partial=meshing.partial,
            leeway=meshing.leeway,
            more=more,
            samples=fit.coarse().samples,
        )
        yield open_field, welded, facts


def _mesh(
    open_field: Callable[[], TiledSurface], meshing: Meshing, store: FolderStore, room: float
) -> tuple[Welded, float]:
    """The mesh, from blocks that each take up to `room` bytes, and its finest cell."""
    cells = choose_cells(open_field(), meshing)
    size = cells.grid.size
    require_mesh_room(store.folder, cells.faces / FACES_PER_AREA * size**2, size)
    cells, samples, faces = for_many_blocks(open_field(), cells)
    loads = (BYTES_PER_SAMPLE * samples + BYTES_PER_FACE * faces) / room
    # Blocks are not the tiles of the fit, whose faces can be far too many.
    boxes = divide(EVERYWHERE, cells.shared[-1].places, loads, np.zeros(len(loads)))
    return mesh_blocks(open_field, cells, boxes, store), size
