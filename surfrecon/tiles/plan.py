"""Read the scan twice: for the guide and the tiles' boxes, then to fill the tiles."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from surfrecon.spatial.boxes import EVERYWHERE, divide
from surfrecon.spatial.neighbours import nearest
from surfrecon.surface.fit import Fitting
from surfrecon.tiles import archive
from surfrecon.tiles.budget import FEWEST_POINTS, require_mesh_room
from surfrecon.tiles.folder import clear, tile_file
from surfrecon.tiles.guide import Guide, fit_guide
from surfrecon.tiles.source import Source
from surfrecon.tiles.spill import spill

_GUIDE_SHARE = 1 / 16
_GUIDE_POINTS = 100_000  # at least, where they fit
_HALO = (16, 40)  # in spacings: the finest patches need the first, and two coarser levels the last
_FULL = 0.9  # of a tile's capacity: a subsample tells its count only roughly
_LEEWAY = 1.05  # the available memory drifts between a run and its sequel
_MOST_LEVELS = 3


class Plan(NamedTuple):
    capacity: int  # the most points in a tile
    points: int
    boxes: np.ndarray  # (tiles, 2, 3)
    counts: np.ndarray  # of each tile's points, halo included
    depth: int  # the levels that the tiles fit, down to where the guide's begin


def make_plan(
    folder: Path, source: Source, fitting: Fitting, capacity: int, slots: int, voxel: float | None
) -> Plan:
    """The plan of an earlier run if it fits `capacity`, else a new one for `slots` workers."""
    if (path := tile_file(folder, "plan")).exists():
        plan = archive.load(path)
        if plan.capacity <= _LEEWAY * capacity:
            return plan._replace(boxes=np.array(plan.boxes), counts=np.array(plan.counts))
        del plan
    clear(folder)
    size = min(capacity, max(_GUIDE_POINTS, round(_GUIDE_SHARE * source.declared())))
    subsample, count = source.subsample(size)
    if slots > 1:
        capacity = min(capacity, max(count // slots, FEWEST_POINTS))
    guide = fit_guide(subsample, count, fitting)
    if voxel is not None:
        require_mesh_room(folder, float(guide.samples.areas.sum()), voxel)
    archive.save(tile_file(folder, "guide"), guide)

    points, width = subsample.points, float(np.clip(np.sqrt(capacity) / 30, *_HALO))
    loads = np.full(len(points), count / len(points) / (_FULL * capacity))
    boxes = np.array(divide(EVERYWHERE, points, loads, _halos(guide, points, width)))
    clouds = source.stream(capacity, "Sorting into tiles")
    counts = spill(folder, boxes, ((cloud, _halos(guide, cloud.points, width)) for cloud in clouds))
    depth = min(1 + round(np.log2(count / len(points)) / 2), _MOST_LEVELS)
    plan = Plan(capacity, count, boxes, np.array(counts), depth)
    archive.save(path, plan)
    return plan


def _halos(guide: Guide, points: np.ndarray, width: float) -> np.ndarray:
    """How far outside a tile each point is needed: `width` spacings of the nearest surface."""
    spacings = guide.spacings[nearest(guide.samples.tree, points, 1)[0][:, 0]]
    # Noisy points are averaged in groups, which lie further apart.
    return width * spacings + _HALO[0] * np.minimum(guide.report["noise"], 2 * spacings)
