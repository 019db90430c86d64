"""From scans to a terrain: one block in memory, or as many in files as the memory asks for."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import number
from surfrecon._support.parallel import Progress, running, thread_count
from surfrecon.cloud.cloud import PointCloud
from surfrecon.formats.atomic import PathLike
from surfrecon.spatial.boxes import EVERYWHERE, divide
from surfrecon.terrain.boundary import read_boundary
from surfrecon.terrain.given_contours import contour_interval
from surfrecon.terrain.intake import BYTES_PER_POINT, BYTES_PER_THREAD, Intake, checked_building
from surfrecon.terrain.model import Terrain
from surfrecon.terrain.scans import Scans, paths_of
from surfrecon.terrain.search import Block, Ground, flat, ground_of, make_block
from surfrecon.terrain.windows import Each
from surfrecon.tiles.budget import MOST_POINTS
from surfrecon.tiles.folder import tile_file
from surfrecon.tiles.spill import read_spilled, spill
from surfrecon.tiles.store import FolderStore

if TYPE_CHECKING:
    from distributed import Client

_FULL = 0.8  # of a block's capacity, since a subsample tells its count only roughly


def fit_terrain(
    source: Any,
    *,
    boundary: Any = None,
    fill_holes: float | None = None,
    columns: str | Sequence[str] | None = None,
    crop: ArrayLike | None = None,
    classes: int | Iterable[int] | None = None,
    all_points: bool = False,
    classify: bool = True,
    building: float | None = None,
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
    all_points: use the surface as it was scanned, whatever its classes.
    classify: where there is no ground class, take away what stands on the ground, as
        `classify_ground` does with `building`. A scan on which nothing stands keeps its points.
    threads: for this call and for those of the result.

    The other options are those of `read_points` and `reconstruct`.

    >>> x, y = np.random.default_rng(0).uniform(0, 10, (2, 500))
    >>> h = fit_terrain(np.column_stack([x, y, 3 + x / 10]))
    >>> h([5, 50], 5).round(6).tolist()
    [3.5, nan]
    """
    area, widest = read_boundary(boundary), _checked_size(fill_holes)
    building = checked_building(building)
    with running(threads, progress), ExitStack() as stack:
        scans = Scans(source, columns, crop, classes, all_points=all_points, most=np.inf)
        held, _ = _bare_earth(scans, Intake(stack), classify, building)
        return Terrain(_in_memory(held, scans), scans, area, widest)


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
    all_points: bool = False,
    classify: bool = True,
    building: float | None = None,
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
    building = checked_building(building)
    with running(threads, progress), ExitStack() as stack:
        intake = Intake(stack, memory, client, workdir, threads, paths_of(source))
        with running(min(thread_count(), max(int(intake.spare / 2 / BYTES_PER_THREAD), 1))):
            placement = like._placement if like else None
            scans = Scans(source, columns, crop, classes, placement, all_points, intake.most)
            held, some = _bare_earth(scans, intake, classify, building)
            if held:
                yield Terrain(_in_memory(held, scans), scans, area, widest)
                return
            # Each thread holds the block that it searches.
            room = min(intake.spare / thread_count(), intake.spare_on_workers)
            share = scans.used / intake.workers.slots + 1e4
            store = intake.store("terrain")
            ground = _in_files(scans, some, min(room / BYTES_PER_POINT, MOST_POINTS, share), store)
            terrain = Terrain(
                ground, scans, area, widest, _each_on(store) if client else None, store
            )
            terrain.report["tiles"] = len(ground.loaders)
            yield terrain


def _checked_size(fill_holes: Any) -> float | None:
    if fill_holes in (None, "all", np.inf):
        return None
    return number("fill_holes", fill_holes, zero=True)


def _bare_earth(
    scans: Scans, intake: Intake, classify: bool, building: float | None
) -> tuple[list[np.ndarray], np.ndarray]:
    """The `first_pass` of the scans, which from now on give only their ground if they are raw."""
    held, some = intake.first_pass(scans)
    # Contour lines were drawn of the ground, and the empty steps between them are no walls.
    if not (classify and scans.is_raw) or contour_interval(ground_of(some)):
        return held, some
    if not (sieve := intake.sieve(scans, held, some, building)).has_objects:
        return held, some
    held.clear()
    scans.sift = sieve.classes
    return intake.first_pass(scans)


def _in_memory(parts: list[np.ndarray], scans: Scans) -> Ground:
    scans.close()
    points = np.concatenate(parts)
    parts.clear()
    return ground_of(points)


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
