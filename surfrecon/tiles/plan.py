"""Read the scan twice: for a subsample that lays the tiles out, then to fill the tiles."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.read import reading_facts
from surfrecon.errors import InputWarning
from surfrecon.extract.options import rough_area
from surfrecon.samples.hierarchy import build_levels
from surfrecon.samples.scale import find_scale
from surfrecon.spatial.boxes import EVERYWHERE, divide
from surfrecon.spatial.neighbours import find_neighbourhoods, nearest
from surfrecon.spatial.vectors import spread_rows
from surfrecon.surface.options import Fitting
from surfrecon.surface.survey import Block
from surfrecon.tiles import archive
from surfrecon.tiles.budget import FEWEST_POINTS, require_mesh_room
from surfrecon.tiles.folder import clear, tile_file
from surfrecon.tiles.source import Source
from surfrecon.tiles.spill import read_spilled, spill
from surfrecon.views.beams import Beams
from surfrecon.views.views import Views, posed, settle_views, view_names

_SUBSAMPLE = 200_000  # points, where they fit
_HALO = (16, 40)  # in spacings: the finest patches need the first, and two coarser levels the last
_FULL = 0.9  # of a tile's capacity: a subsample tells its count only roughly
_SURPLUS = 1.1  # over its capacity, up to which a tile keeps all its points
_LEEWAY = 1.05  # the available memory drifts between a run and its sequel


class Plan(NamedTuple):
    capacity: int  # the most points in a tile
    boxes: np.ndarray  # (tiles, 2, 3)
    counts: np.ndarray  # of each tile's points, halo included
    report: dict[str, Any]  # on the reading
    some: list[Any]  # the points, weights and warnings of a subsample
    views: Views

    def subsample(self) -> PointCloud:
        """A random part of the scan, to check the mesh by."""
        points, weights, heard = self.some
        return PointCloud(points, weights=weights, crs=self.report["crs"], warnings=tuple(heard))

    def blocks(self, folder: Path) -> list[Block]:
        """The tiles, for the fit. Warns if some must be thinned."""
        shares = np.minimum(_SURPLUS * self.capacity / self.counts, 1)
        if lost := round(self.counts @ (1 - shares)):
            message = f"about {lost:,} points were left out where the scan is too dense to tile"
            warnings.warn(message, InputWarning, stacklevel=2)
        return [
            Block(
                box,
                partial(read_spilled, tile_file(folder, "points", n), shares[n]),
                part,
                self.views.disagreement,
            )
            for n, (box, part) in enumerate(
                zip(self.boxes, self.counts / self.counts.sum(), strict=True)
            )
        ]


def make_plan(
    folder: Path, source: Source, fitting: Fitting, capacity: int, slots: int, voxel: float | None
) -> Plan:
    """The plan of an earlier run if it fits `capacity`, else a new one for `slots` workers.

    A `voxel` size whose mesh would not fit on the disk is refused.
    """
    if (path := tile_file(folder, "plan")).exists():
        plan = archive.read(path)
        if plan.capacity <= _LEEWAY * capacity:
            return plan
    clear(folder)
    subsample, count = source.subsample(min(capacity, max(_SUBSAMPLE, source.declared() // 1000)))
    if slots > 1:
        capacity = min(capacity, max(count // slots, FEWEST_POINTS))
    views = settle_views(subsample, count, fitting.align, fitting.has_beams, len(source.paths))
    subsample = views.announced(posed(subsample, views.poses), view_names(source.paths))
    points = subsample.points
    if voxel is not None:
        require_mesh_room(folder, rough_area(points), voxel)
    halos = _halo_widths(points, count, float(np.clip(np.sqrt(capacity) / 30, *_HALO)))
    loads = np.full(len(points), count / len(points) / (_FULL * capacity))
    boxes = np.array(divide(EVERYWHERE, points, loads, halos(points)))

    def with_halos() -> Iterator[tuple[PointCloud, np.ndarray]]:
        placed = source._replace(poses=views.poses)
        for cloud in placed.stream(capacity, "Sorting into tiles"):
            if views.beams is not None:
                views.beams.record(cloud)
            yield cloud, halos(cloud.points)

    counts = spill(folder, boxes, with_halos())
    checked = subsample.select(spread_rows(len(points), _SUBSAMPLE))
    some = [checked.points, checked.weights, list(subsample.warnings)]
    plan = Plan(capacity, boxes, np.array(counts), reading_facts(subsample, count), some, views)
    archive.save(path, plan)
    return plan


def planned_beams(folder: Path) -> Beams | None:
    """The beams of the plan in a folder, for any process."""
    return archive.load(tile_file(folder, "plan")).views.beams


def _halo_widths(some: np.ndarray, count: int, width: float) -> Callable[[np.ndarray], np.ndarray]:
    """The function that says how far outside a tile points are needed, from `some` of `count`."""
    hoods = find_neighbourhoods(some, 20)
    # A stray stands for a large area, but needs no wider halo than the surface next to it.
    spacings = np.sqrt(hoods.areas[hoods.rows].min(axis=1) * 1.5 * len(some) / count)
    # The points of a thick sheet are averaged in clusters, which lie further apart.
    masses = np.ones(len(some))
    scale = find_scale(hoods.tree, masses, build_levels(hoods.tree, masses, None))
    widths = width * spacings + _HALO[0] * np.minimum(scale.thickness[scale.labels], 2 * spacings)
    return lambda points: widths[nearest(hoods.tree, points, 1)[0][:, 0]]
