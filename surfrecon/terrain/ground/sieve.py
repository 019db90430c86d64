"""The ground of a whole survey, found tile by tile, as a sieve for points that stream by.

The tiles are squares of a fixed size with a halo as wide as the largest building. So the classes
are the same whether the tiles are kept in memory or in files, and wherever they are worked on.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from surfrecon._support.jobs import InMemory, Job
from surfrecon._support.parallel import map_blocks, report, running, thread_count
from surfrecon.errors import InputError
from surfrecon.formats.crs import units_of
from surfrecon.formats.local_frame import middle
from surfrecon.terrain.ground.growth import OTHER, classify_tile
from surfrecon.terrain.placement import Placement
from surfrecon.terrain.search import ground_of
from surfrecon.tiles.archive import append
from surfrecon.tiles.budget import BASE, shown_size
from surfrecon.tiles.folder import tile_file
from surfrecon.tiles.store import FolderStore

BUILDING, _DECK = 100.0, 30.0  # metres: the widths of the largest building and the widest bridge
_SIDE = 960  # cells of a tile with its halo, unless the buildings need more
_DENSE = 0.35  # metres between points: a denser survey gets cells of half a metre
_SPARSEST = 3.0  # cells between points: a sparser survey gets larger cells
_FAR = 2.0**30  # cells: a point that is further from the survey's middle is a blunder
_BYTES_PER_CELL = 150  # of a tile while it is worked on: a measured peak, with a margin
_FOR_TILES = 2 / 3  # of the spare memory: points that are held take the rest
# Bare ground has some cells rejected too, on its banks and cliffs, but few of those stand clear.
_OF_REJECTED, _OF_ALL = 1 / 6, 0.02


class Grid(NamedTuple):
    """From the terrain's coordinates to those of the tiles, which are in cells."""

    scales: np.ndarray
    origin: np.ndarray  # in cells
    side: int
    building: int
    deck: float

    def split(self, points: np.ndarray, halo: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each tile that has points within `halo`: its key, their rows, and where they lie."""
        cells = [points[:, axis] * self.scales[axis] - self.origin[axis] for axis in range(3)]
        rows = np.flatnonzero(np.maximum.reduce([np.abs(column) for column in cells]) < _FAR)
        spans = [
            [np.floor((column[rows] + by) / self.side).astype(np.int64) for by in (-halo, halo)]
            for column in cells[:2]
        ]
        (west, east), (south, north) = spans
        wide, deep = east > west, north > south
        shares = (
            (west, south, np.s_[:]),
            (east, south, wide),
            (west, north, deep),
            (east, north, wide & deep),
        )
        keys = np.concatenate([(x[some] << 32) + y[some] for x, y, some in shares])
        rows = np.concatenate([rows[some] for _, _, some in shares])
        # Within a tile the points keep their order, which settles ties between equal heights.
        order = np.argsort(keys)
        for group in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else ():
            key, own = int(keys[group[0]]), np.sort(rows[group])
            x, y = divmod(key + 2**31, 2**32)
            local = np.empty((len(own), 3), np.float32)
            for axis, shift in enumerate((x * self.side, (y - 2**31) * self.side, 0)):
                local[:, axis] = cells[axis][own] - shift
            yield key, own, local


def grid_for(some: np.ndarray, count: int, placement: Placement, building: float | None) -> Grid:
    """The grid of a survey of `count` points, of which `some` are an even sample.

    `building` is in the plan's unit. A survey without a CRS is taken to be in metres.
    """
    centre, units = middle(some), units_of(placement.crs)
    metres = units.plan_metres if units else 1.0
    plan = metres * placement.area_scale(shapely.Point(centre[:2])) ** 0.5
    sample = ground_of(some)
    spacing = np.median(sample.spacings(sample.sample[:, :2])) if sample.count > 1 else 0
    spacing *= plan * (len(some) / count) ** 0.5
    cell = 0.5 if spacing < _DENSE else 2.0 ** max(math.ceil(math.log2(spacing / _SPARSEST)), 0)
    widest = math.ceil((building * metres if building else BUILDING) / cell)
    scales = np.array([plan, plan, metres * placement.height_scale]) / cell
    side = max(2 * widest, _SIDE - 2 * widest)
    # With the survey's middle in that of a tile, a small site is not cut in four.
    origin = np.floor(centre * scales) - [side // 2, side // 2, 0]
    return Grid(scales, origin, side, widest, _DECK / cell)


class Sieve:
    """Tells the class of any point of the survey that it was made from.

    has_objects: whether anything stands on the ground. If not, the survey is bare earth already.
    """

    def __init__(
        self, chunks: Iterable[np.ndarray], grid: Grid, spare: float, store: FolderStore | None
    ) -> None:
        """The tiles are kept in `store`, or else in memory. `spare` is the memory to work in."""
        self._grid = grid
        pieces, cells = _sorted(chunks, grid, store and store.folder)
        needed = _BYTES_PER_CELL * cells
        if needed > spare:
            raise InputError(
                f"finding the ground needs {shown_size(1.01 * (BASE + needed))} of memory, with "
                "buildings of this size; allow that much, or give a smaller --building"
            )
        jobs = [
            (f"survey-{number}", partial(classify_tile, each, grid.side, grid.building, grid.deck))
            for number, each in enumerate(pieces.values())
        ]
        if store and store.workers.slots > 1:
            loaders = store.run("Finding the ground", dict(jobs))
        else:
            run = partial((store or InMemory()).run, "Finding the ground")
            with running(int(np.clip(_FOR_TILES * spare / needed, 1, thread_count()))):
                found = map_blocks(
                    lambda at, _: run(dict([jobs[at]])), len(jobs), 1, "Finding the ground"
                )
            loaders = list(itertools.chain(*found))
        self._tiles: dict[int, Job] = dict(zip(pieces, loaders, strict=True))
        occupied, rejected, covered = np.sum([load()[1:] for load in loaders], axis=0)
        self.has_objects = bool(covered > min(_OF_REJECTED * rejected, _OF_ALL * occupied))

    def classes(self, points: np.ndarray) -> np.ndarray:
        """The LAS class of each of (n, 3) points: 2 for the ground, 7 for low noise, or 1."""
        classes = np.full(len(points), OTHER, np.uint8)
        for key, rows, local in self._grid.split(points, 0):
            if key in self._tiles:
                classes[rows] = self._tiles[key]().limits.classes(local)
        return classes


def _sorted(
    chunks: Iterable[np.ndarray], grid: Grid, folder: Path | None
) -> tuple[dict[int, Job], int]:
    """The `Pieces` of each tile that has points of its own, and the cells of the largest."""
    held: dict[int, list[np.ndarray]] = defaultdict(list)
    paths: dict[int, Path] = {}
    ends: dict[int, np.ndarray] = defaultdict(lambda: np.full(4, -np.inf))
    owners = set()
    for chunk in chunks:
        for key, _, local in grid.split(chunk, grid.building):
            x, y = local.T[:2]
            ends[key] = np.maximum(ends[key], [x.max(), y.max(), -x.min(), -y.min()])
            if ((np.minimum(x, y) >= 0) & (np.maximum(x, y) <= grid.side)).any():
                owners.add(key)
            if folder is None:
                held[key].append(local)
            else:
                paths.setdefault(key, tile_file(folder, "points", len(paths)))
                append(paths[key], local.tobytes())
    report("Finding the ground", 0, 0)
    pieces: dict[int, Job] = {
        key: partial(_read, paths[key]) if folder else held[key].copy for key in sorted(owners)
    }
    return pieces, max(int(np.prod(ends[key][:2] + ends[key][2:] + 1)) for key in owners)


def _read(path: Path) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        while len(piece := np.fromfile(file, np.float32, 3 << 18)):
            yield piece.reshape(-1, 3)
