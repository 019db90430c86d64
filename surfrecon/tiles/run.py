"""A tiled reconstruction, from files to a file."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from surfrecon.errors import InputError, InputWarning
from surfrecon.extract.grids import default_voxel_size
from surfrecon.extract.surface import surface_grid
from surfrecon.extract.trim import Reach
from surfrecon.kernels.profile import digest
from surfrecon.spatial.boxes import hull
from surfrecon.surface.fit import Fitting
from surfrecon.surface.store import fingerprint
from surfrecon.tiles.blocks import Meshing
from surfrecon.tiles.budget import (
    BYTES_PER_POINT,
    BYTES_PER_VALUE,
    require_mesh_room,
    tile_capacity,
)
from surfrecon.tiles.field import index_tiles
from surfrecon.tiles.fit import fit_tile, load_tile
from surfrecon.tiles.folder import working_folder
from surfrecon.tiles.guide import load_guide
from surfrecon.tiles.mesh import mesh_blocks
from surfrecon.tiles.plan import Plan, make_plan
from surfrecon.tiles.source import Source
from surfrecon.tiles.weld import write_pieces
from surfrecon.tiles.workers import Workers

_AREAS = 200_000  # that the default voxel size is taken from


def reconstruct_tiled(
    source: Source,
    output: Path,
    fitting: Fitting,
    *,
    budget: float,
    workers: Workers,
    workdir: Path,
    voxel_size: float | None,
    trim: float | None,
    fill_holes: float | None,
    keep_largest: bool,
    frame: dict[str, Any],
) -> dict[str, Any]:
    """See `surfrecon.reconstruct_file`. The options have been checked."""
    declared = source.declared()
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
        (voxel_size, trim, fill_holes),
    )
    with working_folder(workdir, key) as folder:
        plan = make_plan(folder, source, fitting, capacity, workers.slots, voxel_size)
        tasks = [partial(fit_tile, folder, n, plan, fitting) for n in range(len(plan.boxes))]
        workers.run(folder, "Fitting tiles", tasks)
        facts, areas, largest, samples = _survey(folder, plan)
        voxel_size = voxel_size or default_voxel_size(areas, samples)
        require_mesh_room(folder, samples * float(areas.mean()), voxel_size)

        index = index_tiles(folder, len(tasks), plan.depth)
        reach = Reach(voxel_size, trim, fill_holes) if facts["surface"] == "open" else None
        grid = surface_grid(hull(index.samples), voxel_size, reach, largest)
        room = BYTES_PER_POINT * plan.capacity
        values = room // BYTES_PER_VALUE
        meshing = Meshing(folder, index, fitting.kernel, grid, reach, largest, values)
        pieces = mesh_blocks(meshing, room, workers)
        facts |= {"voxel_size": voxel_size, "tiles": len(tasks)}
        return write_pieces(pieces, output, facts, keep_largest, frame)


def _survey(folder: Path, plan: Plan) -> tuple[dict[str, Any], np.ndarray, float, int]:
    """The report of the fit, some samples' areas, the largest, and the count of samples."""
    reports, areas, samples, largest = [], [], 0, 0.0
    for number in range(len(plan.boxes)):
        tile = load_tile(folder, number)
        reports.append(tile.report)
        if tile.samples is not None:
            areas.append(np.array(tile.samples.areas[:: plan.points // _AREAS + 1]))
            samples += len(tile.samples.areas)
            largest = max(largest, tile.samples.areas.max())
    failed = [report for report in reports if "failure" in report]
    if not samples:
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
    return facts, np.concatenate(areas), largest, samples


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=5)
