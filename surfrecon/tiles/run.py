"""A reconstruction in tiles: the ordinary stages, with their results kept in a folder."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfrecon.errors import InputError, InputWarning
from surfrecon.extract.cells import choose_cells, for_many_blocks
from surfrecon.extract.options import BYTES_PER_FACE, FACES_PER_AREA, Meshing
from surfrecon.extract.surface import mesh_blocks
from surfrecon.extract.weld import Welded
from surfrecon.kernels.profile import digest
from surfrecon.spatial.boxes import EVERYWHERE, divide
from surfrecon.surface.fit import Fitting
from surfrecon.surface.store import fingerprint
from surfrecon.tiles.budget import (
    BYTES_PER_POINT,
    BYTES_PER_SAMPLE,
    require_mesh_room,
    tile_capacity,
)
from surfrecon.tiles.field import TiledSurface, index_tiles
from surfrecon.tiles.fit import fit_tile, load_tile
from surfrecon.tiles.folder import working_folder
from surfrecon.tiles.guide import load_guide
from surfrecon.tiles.plan import Plan, make_plan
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
    """What opens θ, its mesh, and their report. Their files go if the context ends well."""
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
        open_field, facts, capacity = fit_tiles(source, fitting, store, capacity, voxel_size)
        cells = choose_cells(open_field(), meshing)
        size = cells.grid.size
        require_mesh_room(folder, cells.faces / FACES_PER_AREA * size**2, size)
        cells, samples, faces = for_many_blocks(open_field(), cells)
        loads = (BYTES_PER_SAMPLE * samples + BYTES_PER_FACE * faces) / (BYTES_PER_POINT * capacity)
        boxes = plan_blocks(cells.shared[-1].places, loads)
        welded = mesh_blocks(open_field, cells, boxes, store)
        yield open_field, welded, facts | {"voxel_size": size}


def plan_blocks(places: np.ndarray, loads: np.ndarray) -> list[np.ndarray]:
    """Boxes that each hold a load of 1. They are not the tiles, whose faces can be far too many."""
    return divide(EVERYWHERE, places, loads, np.zeros(len(loads)))


def fit_tiles(
    source: Source, fitting: Fitting, store: FolderStore, capacity: int, voxel_size: float | None
) -> tuple[Callable[[], TiledSurface], dict[str, Any], int]:
    """Fit the scan. Returns what opens θ in any process, the report, and the tiles' capacity.

    That is an interrupted run's capacity, if this one goes on from it. A `voxel_size` whose mesh
    would not fit on the disk is refused early.
    """
    folder = store.folder
    plan = make_plan(folder, source, fitting, capacity, store.workers.slots, voxel_size)
    tasks = [partial(fit_tile, folder, number, plan, fitting) for number in range(len(plan.boxes))]
    store.workers.run(folder, "Fitting tiles", tasks)
    facts, index = _fit_report(folder, plan), index_tiles(folder, len(tasks), plan.depth)
    closed = facts["surface"] == "closed"
    return partial(TiledSurface, folder, index, fitting.kernel, closed), facts, plan.capacity


def _fit_report(folder: Path, plan: Plan) -> dict[str, Any]:
    """The report of the fit."""
    reports = [load_tile(folder, number).report for number in range(len(plan.boxes))]
    failed = [report for report in reports if "failure" in report]
    if not any(report["points_used"] for report in reports):
        raise InputError(failed[0]["failure"] if failed else "no surface was found in any tile")
    if lost := sum(report["points"] for report in failed):
        _warn(f"{lost:,} points in {len(failed)} tiles gave no surface: {failed[0]['failure']}")
    held = sum(report["points"] for report in reports)
    if held < plan.points:
        _warn(f"{plan.points - held:,} points were left out where the scan is too dense to tile")

    facts = load_guide(folder).report
    fitted = [report for report in reports if report["points_used"]]
    weights = [report["points_used"] for report in fitted]
    repaired = sum(report["normals_repaired"] for report in reports)
    facts |= {
        "points_read": plan.points + facts["dropped"],
        "points_used": sum(weights),
        "outliers": held - sum(weights),
        "normals_repaired": repaired,
    }
    if facts["normals"] != "estimated":
        facts["normals"] = "repaired" if repaired else "given"
    for name in ("spacing", "noise"):
        values = [report[name] for report in fitted]
        facts[name] = float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
    return facts | {"tiles": len(reports)}


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)
