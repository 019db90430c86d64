"""θ over all tiles. It is one function, whoever asks, so meshes of it meet exactly."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.parallel import map_blocks
from surfrecon.errors import InputError
from surfrecon.kernels import Kernel
from surfrecon.samples.samples import GREY, Samples
from surfrecon.solvers.patches import Patches
from surfrecon.spatial.boxes import box_around, box_gaps
from surfrecon.spatial.neighbours import nearest
from surfrecon.surface.blend import (
    Blend,
    Blending,
    Closest,
    Guard,
    Level,
    closest_in,
    make_guard,
    whole_level,
)
from surfrecon.surface.blocks import Fit, Fitted
from surfrecon.surface.implicit import ImplicitSurface
from surfrecon.tiles.budget import BASE, BYTES_PER_SAMPLE, shown_size


class Index(NamedTuple):
    """Where each fitted tile has something to say. An empty box has low > high."""

    samples: np.ndarray  # (tiles, 2, 3)
    patches: np.ndarray  # (levels, tiles, 2, 3)
    colored: bool
    sample_count: int


def index_tiles(tiles: list[Callable[[], Fitted]]) -> Index:
    """The index of the tiles that these functions load."""
    boxes = np.empty((1 + max(len(load().levels) for load in tiles), len(tiles), 2, 3))
    boxes[:, :, 0], boxes[:, :, 1], colored, count = np.inf, -np.inf, False, 0
    for number, tile in enumerate(load() for load in tiles):
        colored, count = colored or tile.samples.colors is not None, count + len(tile.samples.areas)
        for row, part in enumerate([tile.samples, *tile.levels]):
            if part is not None:
                boxes[row, number] = part.tree.boxes[1].reshape(2, 3)
    return Index(boxes[0], boxes[1:], colored, count)


class TiledSurface:
    """A `Field` that reads tiles as queries reach them: its memory grows with the region asked."""

    def __init__(self, fit: Fit, index: Index, kernel: Kernel) -> None:
        self._fit, self._index, self._kernel = fit, index, kernel
        self._tiles = [cache(load) for load in fit.blocks]
        self.beams = fit.beams()

    def values(self, points: np.ndarray) -> np.ndarray:
        coarse, guard = self._shared
        levels: list[Level] = [partial(self._patches, n) for n in range(len(self._index.patches))]
        blend = Blend([*levels, *coarse], self._kernel, self._closest, guard, Blending())
        parts = map_blocks(lambda start, stop: blend.values(points[start:stop]), len(points), 4096)
        return np.concatenate([np.empty(0), *parts])

    def samples(self, box: np.ndarray) -> Iterator[Samples]:
        for number in np.flatnonzero(box_gaps(self._index.samples, *box) == 0):
            # Not through the cache: a tile that only touches the box would stay in memory.
            yield self._fit.blocks[number]().samples

    def closest(self, points: np.ndarray) -> tuple[Closest, np.ndarray | None]:
        parts = map_blocks(lambda start, stop: self._search(points[start:stop]), len(points), 8192)
        tiles, rows, gaps = (np.concatenate(part) for part in zip(*parts, strict=True))
        colors = np.full(points.shape, GREY, np.uint8) if self._index.colored else None
        return self._gathered(tiles, rows, gaps, colors), colors

    def whole(self, report: dict[str, Any], budget: float) -> ImplicitSurface:
        """The same θ in memory, if it fits."""
        if (needed := BASE + BYTES_PER_SAMPLE * self._index.sample_count) > budget:
            raise InputError(f"saving this surface needs {shown_size(needed)} of memory")
        return ImplicitSurface(self._fit._replace(report=report).model(self._kernel))

    @cached_property
    def _shared(self) -> tuple[list[Level], Guard | None]:
        """The coarse levels, and the guard of the solids."""
        samples, levels = self._fit.coarse()
        guard = None if samples is None else make_guard(samples, Blending())
        return [partial(whole_level, [level]) for level in levels], guard

    def _patches(self, level: int, points: np.ndarray) -> Iterator[Patches]:
        apart = box_gaps(self._index.patches[level], *box_around(points))
        return filter(None, (self._tiles[n]().levels[level] for n in np.flatnonzero(apart == 0)))

    def _closest(self, points: np.ndarray) -> Closest:
        return self._gathered(*self._search(points), None)

    def _search(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tiles, rows = np.zeros((2, len(points)), np.int64)
        gaps, boxes = np.full(len(points), np.inf), self._index.samples
        if not len(points):
            return tiles, rows, gaps
        apart = box_gaps(boxes, *box_around(points))
        # The likeliest tile comes first, so that few points need to ask another.
        middle = points[len(points) // 2]
        for number in np.lexsort([box_gaps(boxes, middle, middle), apart]):
            if apart[number] >= gaps.max():
                break
            if (asking := np.flatnonzero(box_gaps(boxes[number], points, points) < gaps)).size:
                found, distances = nearest(self._tiles[number]().samples.tree, points[asking], 1)
                won = distances < gaps[asking]
                asking = asking[won]
                tiles[asking], rows[asking], gaps[asking] = number, found[won, 0], distances[won]
        return tiles, rows, gaps

    def _gathered(
        self, tiles: np.ndarray, rows: np.ndarray, gaps: np.ndarray, colors: np.ndarray | None
    ) -> Closest:
        count = len(rows)
        points, normals = np.empty((2, count, 3))
        areas, variances = np.empty((2, count))
        whole = Closest(gaps, points, normals, areas, variances, np.empty(count, bool))
        for number in np.flatnonzero(np.bincount(tiles)):
            chosen, samples = np.flatnonzero(tiles == number), self._tiles[number]().samples
            found = closest_in(samples, rows[chosen], gaps[chosen])
            for field, part in zip(whole, found, strict=True):
                field[chosen] = part
            if colors is not None and samples.colors is not None:
                colors[chosen] = samples.colors[rows[chosen]]
        return whole
