"""From scans to a terrain: one block in memory, or as many in files as the memory asks for."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import number
from surfrecon._support.jobs import InMemory
from surfrecon._support.parallel import Progress, running, thread_count
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.read import count_points, stream_points
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike
from surfrecon.kernels.profile import digest
from surfrecon.spatial.boxes import EVERYWHERE, divide
from surfrecon.terrain.boundary import read_boundary
from surfrecon.terrain.model import Terrain
from surfrecon.terrain.scans import Scans, paths_of
from surfrecon.terrain.search import Block, Ground, flat, make_block
from surfrecon.terrain.windows import Each
from surfrecon.tiles.budget import BASE, MOST_POINTS, memory_budget, shown_size
from surfrecon.tiles.folder import clear, tile_file, working_folder
from surfrecon.tiles.source import READING
from surfrecon.tiles.spill import read_spilled, spill
from surfrecon.tiles.store import FolderStore
from surfrecon.tiles.workers import Workers

if TYPE_CHECKING:
    from distributed import Client

# Measured peaks, with a margin.
_BYTES_PER_POINT = 200  # of a block while it is made
_BYTES_PER_THREAD = 150e6  # of the work on one window
_PLANNING_POINTS = 100_000  # from which the blocks' boxes are drawn
_FULL = 0.8  # of a block's capacity, since those points tell its count only roughly


def fit_terrain(
    source: Any,
    *,
    boundary: Any = None,
    fill_holes: float | None = None,
    columns: str | Sequence[str] | None = None,
    crop: ArrayLike | None = None,
    classes: int | Iterable[int] | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Terrain:
    """Return the height of the ground as a function, h(x, y).

    source: files, a `PointCloud` or an (n, 3) array, with z up.
    boundary: a GeoJSON file or mapping, or a shapely polygon. It is in the CRS that it names, else
        in the scan's coordinates or in longitude and latitude. By default the terrain covers the
        convex hull of the points.
    fill_holes: gaps wider than this stay void. By default every gap is filled.
    classes: the LAS classes to use. By default the ground, 2 and 8, if the survey has any.
    threads: for this call and for those of the result.

    The other options are those of `read_points` and `reconstruct`.

    >>> x, y = np.random.default_rng(0).uniform(0, 10, (2, 500))
    >>> h = fit_terrain(np.column_stack([x, y, 3 + x / 10]))
    >>> h([5, 50], 5).round(6).tolist()
    [3.5, nan]
    """
    area, widest = read_boundary(boundary), _checked_size(fill_holes)
    with running(threads, progress):
        scans = Scans(source, columns, crop, classes)
        return Terrain(_in_memory(list(scans)), scans, area, widest)


@contextmanager
def open_terrain(
    source: Any,
    *,
    memory: str | float | None = None,
    client: "Client | None" = None,
    workdir: PathLike = ".",
    like: Terrain | None = None,
    boundary: Any = None,
    fill_holes: float | None = None,
    columns: str | Sequence[str] | None = None,
    crop: ArrayLike | None = None,
    classes: int | Iterable[int] | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Iterator[Terrain]:
    """`fit_terrain` for scans of any size, as a context. The heights are the same.

    Points that do not fit in `memory` are streamed into tiles, in a folder in `workdir` that goes
    when the context ends. With a Dask `client` the tiles are worked on by its workers, which must
    share that folder. `memory`, `threads` and `progress` hold for all the work in the context.
    Give a base for `volume` the terrain that it is `like`, to bring it into the same system.
    """
    area, widest = read_boundary(boundary), _checked_size(fill_holes)
    budget = memory_budget(memory)
    for path in paths_of(source):
        if count_points(path) is None and BASE + READING * os.path.getsize(path) > budget:
            stream_points(path, chunk=1)  # refuses it, and says what can be streamed
    with running(threads, progress):
        workers, spare = Workers(client, threads), _spare(budget)
        with running(min(thread_count(), max(int(spare / 2 / _BYTES_PER_THREAD), 1))):
            scans = Scans(source, columns, crop, classes, like._placement if like else None)
            held, some = _first_pass(scans, 0 if client else spare / _BYTES_PER_POINT)
            if held:
                yield Terrain(_in_memory(held), scans, area, widest)
                return
            # Each thread holds the block that it searches.
            room = min(spare / thread_count(), _spare(workers.memory, " for a worker's thread"))
            capacity = min(room / _BYTES_PER_POINT, MOST_POINTS, scans.used / workers.slots + 1e4)
            with working_folder(Path(workdir), digest(os.getpid(), id(scans))) as folder:
                try:
                    store = FolderStore(folder, workers)
                    ground = _in_files(scans, some, capacity, store)
                    each = _each_on(store) if client else None
                    terrain = Terrain(ground, scans, area, widest, each, store)
                    terrain.report["tiles"] = len(ground.loaders)
                    yield terrain
                finally:
                    clear(folder)  # sorting is quick, so an interrupted run keeps nothing


def _checked_size(fill_holes: Any) -> float | None:
    if fill_holes in (None, "all", np.inf):
        return None
    return number("fill_holes", fill_holes, zero=True)


def _spare(budget: float, holder: str = "") -> float:
    """The bytes that are left for points and windows."""
    if budget < (least := BASE + _BYTES_PER_THREAD):
        raise InputError(
            f"{shown_size(budget)} of memory{holder} is too little; {shown_size(least)} would do"
        )
    return budget - BASE


def _first_pass(scans: Scans, most: float) -> tuple[list[np.ndarray], np.ndarray]:
    """All the points, or none if they are more than `most`; and an even subsample."""
    held, some = [], []
    for points in scans:
        some.append(points[:: scans.declared // _PLANNING_POINTS + 1].copy())
        held.append(points)
        if scans.used > most:
            held.clear()
    return held, np.concatenate(some)


def _in_memory(parts: list[np.ndarray]) -> Ground:
    points = np.concatenate(parts)
    parts.clear()
    return Ground(InMemory().run("Indexing", {"fit-0": partial(make_block, points)}))


def _in_files(scans: Scans, some: np.ndarray, capacity: float, store: FolderStore) -> Ground:
    """Sort the points into columns of the plan. They need no halo, since searches cross blocks."""
    loads = np.full(len(some), scans.used / len(some) / (_FULL * capacity))
    boxes = np.array(divide(EVERYWHERE, flat(some[:, :2]), loads, np.zeros(len(some))))
    counts = spill(store.folder, boxes, ((PointCloud(part), np.zeros(len(part))) for part in scans))
    jobs = {
        f"fit-{tile}": partial(_spilled_block, tile_file(store.folder, "points", tile))
        for tile in np.flatnonzero(counts)
    }
    return Ground(store.run("Indexing", jobs))


def _spilled_block(path: Path) -> Block:
    return make_block(read_spilled(path, 1.0).points)


def _each_on(store: FolderStore) -> Each:
    """The `Each` of a cluster, whose results come back through the folder."""
    numbers = itertools.count()

    def each(stage: str, work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        jobs = {f"piece-{next(numbers)}": partial(work, item) for item in items}
        return (load() for load in store.run(stage, jobs))

    return each
