"""The ground points, in blocks, and the search for those around a place.

Beside a gap, or between two scan lines, the nearest points all lie on one side, and a fit to them
would extrapolate. An octant search (Deutsch and Journel, GSLIB) takes a few from each of eight
directions, however far away, so that the fit interpolates.

The search goes from block to block. Its result does not depend on how the points were divided,
and a block that is kept in a file is in memory only while it is searched.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from surfrecon._support.jobs import InMemory
from surfrecon.solvers.local import merge_repeats
from surfrecon.spatial.boxes import box_around, box_gaps
from surfrecon.spatial.tree import MAX_DEPTH, Tree, build_tree
from surfrecon.terrain.walks import count_down, search_sectors, take_rows

OCTANTS = 8
SAMPLE_SIZE = 3000  # points that stand for the scan in its statistics
_HULL_POINTS = 1 << 18  # handed to shapely at a time, since it copies them


class Block(NamedTuple):
    """The points of one part of the plan, with one height for each place."""

    tree: Tree  # of (x, y, 0)
    heights: np.ndarray
    repeats: np.ndarray  # how many heights were averaged into each
    hull: np.ndarray  # (corners, 2)
    sample: np.ndarray  # (≤ SAMPLE_SIZE, 4): x, y, z, and the deviation of the averaged heights


def make_block(points: np.ndarray) -> Block:
    """The block of (n, 3) points."""
    powers = np.column_stack([points[:, 2], points[:, 2] ** 2])
    places, moments, repeats = merge_repeats(points[:, :2], powers)
    heights = moments[:, 0].copy()
    some = sample_rows(places)
    deviations = np.sqrt(np.maximum(moments[some, 1] - heights[some] ** 2, 0))
    sample = np.column_stack([places[some], heights[some], deviations])
    del powers, moments
    return _indexed(places, heights, repeats, sample)


def without(load: Callable[[], Block], rows: np.ndarray) -> Block:
    """A block less some of its rows. Its sample stays as it was."""
    block = load()
    arrays = block.tree.points[:, :2], block.heights, block.repeats
    places, heights, repeats = (np.delete(array, rows, axis=0) for array in arrays)
    on_hull = np.isin(block.tree.points[rows, :2] @ [1, 1j], block.hull @ [1, 1j]).any()
    return _indexed(places, heights, repeats, block.sample, None if on_hull else block.hull)


def _indexed(
    places: np.ndarray,
    heights: np.ndarray,
    repeats: np.ndarray,
    sample: np.ndarray,
    hull: np.ndarray | None = None,
) -> Block:
    if hull is None:
        parts = np.array_split(places, len(places) // _HULL_POINTS + 1)
        hull = np.concatenate([shapely.get_coordinates(convex_hull(part)) for part in parts])
    tree = build_tree(flat(places))
    return Block(tree, heights[tree.order], repeats[tree.order].astype(np.int32), hull, sample)


def convex_hull(places: np.ndarray) -> shapely.Geometry:
    """The hull of (n, 2) places. A line through them is far quicker to build than n points."""
    return shapely.linestrings(np.concatenate([places, places[:1]])).convex_hull


def sample_rows(places: np.ndarray) -> np.ndarray:
    """Rows chosen by a hash of x and y, so that the sample of samples is that of the whole."""
    keys = np.zeros(len(places), np.uint64)
    for column in places.T[:2]:
        keys = (keys ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    keys *= np.uint64(0x9E3779B97F4A7C15)
    rows = np.argpartition(keys, min(SAMPLE_SIZE, len(keys) - 1))[:SAMPLE_SIZE]
    return rows[np.argsort(keys[rows])]


def flat(places: np.ndarray) -> np.ndarray:
    """(n, 2) places as the (n, 3) points that the k-d tree takes."""
    return np.column_stack([*places.T, np.zeros(len(places), places.dtype)])


class Ground:
    """All the blocks. Each of `loaders` returns one, from memory or from its file."""

    def __init__(self, loaders: Sequence[Callable[[], Block]]) -> None:
        self.loaders = loaders
        boxes, sizes, hulls, samples = [], [], [], []
        for block in (load() for load in loaders):
            boxes.append(block.tree.boxes[1].reshape(2, 3).copy())
            sizes.append(len(block.heights))
            hulls.append(block.hull.copy())
            samples.append(block.sample.copy())
        self._boxes, self.firsts = np.array(boxes), np.cumsum([0, *sizes])
        self.count, self.hull = sum(sizes), convex_hull(np.concatenate(hulls))
        sample = np.concatenate(samples)
        self.sample = sample[sample_rows(sample)]

    def __getstate__(self) -> dict[str, object]:
        """Each task of a cluster gets a copy, and has no use for the sample."""
        return vars(self) | {"sample": self.sample[:0]}

    def search(
        self,
        places: np.ndarray,
        sectors: int,
        each: int,
        limit: float = np.inf,
        beyond: np.ndarray | float = 0.0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The numbers and distances of the nearest points in 1 or 8 sectors around each place.

        Both are (n, sectors · each), nearest first within a sector. Where no more points lie
        within `limit`, they hold -1 and `limit`. Only points `beyond` a distance count, which can
        be (n, 1) or (n, sectors). So a point exactly at the place is always left out.
        """
        places = np.ascontiguousarray(places)
        numbers = np.full((len(places), sectors, each), -1)
        squares, stack = np.full(numbers.shape, limit**2, float), np.empty(MAX_DEPTH, np.int64)
        floors = np.square(beyond, out=np.empty(numbers.shape[:2]))
        for index in np.argsort(gaps := self._gaps(places), kind="stable"):
            if gaps[index] and gaps[index] ** 2 > squares.max():
                break
            tree = self.loaders[index]().tree
            search_sectors(tree, self.firsts[index], places, floors, numbers, squares, stack)
        squares[numbers < 0] = limit**2
        return numbers.reshape(len(places), -1), np.sqrt(squares).reshape(len(places), -1)

    def take(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The places (..., 2), heights and repeats of the points with these numbers."""
        found = np.empty((*numbers.shape, 2)), np.empty(numbers.shape), np.empty(numbers.shape)
        numbers, owners = np.ascontiguousarray(numbers, np.int64).ravel(), np.zeros(1, int)
        if len(self.loaders) > 1:
            owners = np.searchsorted(self.firsts, numbers, side="right") - 1
        for index in np.flatnonzero(np.bincount(owners)).tolist():
            tree, heights, repeats, *_ = self.loaders[index]()
            flats = (part.ravel() for part in found)
            take_rows(tree.points, heights, repeats, numbers - self.firsts[index], *flats)
        return found

    def are_crowded(self, places: np.ndarray, radius: float, count: int) -> np.ndarray:
        """Whether `count` points lie within a radius of each place. Quicker than to find them."""
        places, missing = np.ascontiguousarray(places), np.full(len(places), count)
        for index in np.flatnonzero(self._gaps(places) < radius).tolist():
            tree, stack = self.loaders[index]().tree, np.empty(MAX_DEPTH, np.int64)
            count_down(tree, places, float(radius) ** 2, missing, stack)
        return missing <= 0

    def _gaps(self, places: np.ndarray) -> np.ndarray:
        """From the box of the places to that of each block."""
        return box_gaps(self._boxes, *flat(box_around(places)))

    def reach(self, places: np.ndarray, count: int) -> np.ndarray:
        """The distance from each place to its `count` nearest points, or to all there are."""
        return self.search(places, 1, min(count, self.count - 1))[1][:, -1]

    def spacings(self, places: np.ndarray) -> np.ndarray:
        """The side of the square that a point stands for, around each place."""
        count = min(OCTANTS, self.count - 1)
        return self.reach(places, count) * np.sqrt(np.pi / count)


def ground_of(points: np.ndarray) -> Ground:
    """(n, 3) points as one block in memory."""
    return Ground(InMemory().run("Indexing", {"fit-0": partial(make_block, points)}))
