"""θ over all tiles. It is one function, whoever asks, so meshes of it meet exactly."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.parallel import map_blocks
from surfrecon.errors import InputError
from surfrecon.kernels import Kernel
from surfrecon.spatial.boxes import box_gaps, holds
from surfrecon.spatial.neighbours import nearest
from surfrecon.surface.blend import Blend, Closest, Level, Local, closest_in, level_means
from surfrecon.surface.implicit import ImplicitSurface
from surfrecon.tiles.fit import Tile, load_tile
from surfrecon.tiles.guide import load_guide

_GREY = 128  # for a tile without colours, as for such a file in a merged cloud


class Index(NamedTuple):
    """Where each fitted tile has something to say. An empty box has low > high."""

    samples: np.ndarray  # (tiles, 2, 3)
    patches: np.ndarray  # (levels, tiles, 2, 3)
    colored: bool


def index_tiles(folder: Path, count: int, depth: int) -> Index:
    """The index of `count` tiles with up to `depth` levels."""
    boxes = np.empty((1 + depth, count, 2, 3))
    boxes[:, :, 0], boxes[:, :, 1], colored = np.inf, -np.inf, False
    for number in range(count):
        tile = load_tile(folder, number)
        colored |= tile.samples is not None and tile.samples.colors is not None
        for row, part in enumerate([tile.samples, *tile.levels]):
            if part is not None:
                boxes[row, number] = part.tree.boxes[1].reshape(2, 3)
    return Index(boxes[0], boxes[1:], colored)


class TiledSurface:
    """A `Field` that reads tiles as queries reach them: its memory grows with the region asked."""

    def __init__(self, folder: Path, index: Index, kernel: Kernel, closed: bool) -> None:
        self._folder, self._index, self._kernel, self.closed = folder, index, kernel, closed
        self._tiles: dict[int, Tile] = {}
        self._guide = load_guide(folder)

    def values(self, points: np.ndarray) -> np.ndarray:
        blend = self._blend()
        parts = map_blocks(lambda start, stop: blend.values(points[start:stop]), len(points), 4096)
        return np.concatenate([np.empty(0), *parts])

    def _blend(self) -> Blend:
        """The tiles' levels, then the guide's."""
        guide = self._guide
        levels: list[Level] = [partial(self._means, n) for n in range(len(self._index.patches))]
        levels += [partial(level_means, level, self._kernel) for level in guide.levels]
        return Blend(levels, self._closest, guide.guard)

    def samples(self, box: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for number in np.flatnonzero(box_gaps(self._index.samples, *box) == 0):
            # Not through the cache: a tile that only touches the box would stay in memory.
            samples = load_tile(self._folder, int(number)).samples
            if samples and (inside := holds(box, samples.tree.points)).any():
                yield samples.tree.points[inside], samples.areas[inside]

    def closest(self, points: np.ndarray) -> tuple[Closest, np.ndarray | None]:
        parts = map_blocks(lambda start, stop: self._search(points[start:stop]), len(points), 8192)
        tiles, rows, gaps = (np.concatenate(part) for part in zip(*parts, strict=True))
        colors = np.full(points.shape, _GREY, np.uint8) if self._index.colored else None
        return self._gathered(tiles, rows, gaps, colors), colors

    def whole(self, report: dict[str, Any], budget: float) -> ImplicitSurface:
        """The same θ in memory, if it fits."""
        raise InputError("the surface of a run in tiles cannot be saved; allow more memory")

    def _tile(self, number: int | np.integer) -> Tile:
        if (number := int(number)) not in self._tiles:
            self._tiles[number] = load_tile(self._folder, number)
        return self._tiles[number]

    def _means(self, level: int, local: Local, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums, cover = np.zeros((2, len(points)))
        boxes = self._index.patches[level]
        for number in np.flatnonzero(box_gaps(boxes, points.min(axis=0), points.max(axis=0)) == 0):
            rows = np.flatnonzero(holds(boxes[number], points))
            if rows.size and (patches := self._tile(number).levels[level]):
                means, weights = level_means(patches, self._kernel, local, points[rows])
                sums[rows] += means * weights
                cover[rows] += weights
        return sums / (cover + 1e-300), cover

    def _closest(self, points: np.ndarray) -> Closest:
        return self._gathered(*self._search(points), None)

    def _search(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tiles, rows = np.zeros((2, len(points)), np.int64)
        gaps, boxes = np.full(len(points), np.inf), self._index.samples
        if not len(points):
            return tiles, rows, gaps
        apart = box_gaps(boxes, points.min(axis=0), points.max(axis=0))
        # The likeliest tile comes first, so that few points need to ask another.
        middle = points[len(points) // 2]
        for number in np.lexsort([box_gaps(boxes, middle, middle), apart]):
            if apart[number] >= gaps.max():
                break
            asking = np.flatnonzero(box_gaps(boxes[number], points, points) < gaps)
            if asking.size and (samples := self._tile(number).samples):
                found, distances = nearest(samples.tree, points[asking], 1)
                won = distances < gaps[asking]
                asking = asking[won]
                tiles[asking], rows[asking], gaps[asking] = number, found[won, 0], distances[won]
        return tiles, rows, gaps

    def _gathered(
        self, tiles: np.ndarray, rows: np.ndarray, gaps: np.ndarray, colors: np.ndarray | None
    ) -> Closest:
        count = len(rows)
        whole = Closest(gaps, np.empty((count, 3)), np.empty((count, 3)), *np.empty((2, count)))
        for number in np.flatnonzero(np.bincount(tiles)):
            chosen, samples = np.flatnonzero(tiles == number), self._tile(number).samples
            assert samples is not None
            for field, part in zip(
                whole, closest_in(samples, rows[chosen], gaps[chosen]), strict=True
            ):
                field[chosen] = part
            if colors is not None and samples.colors is not None:
                colors[chosen] = samples.colors[rows[chosen]]
        return whole
