"""A grid of cells over the plan, and the square windows of it that are worked on one by one."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from surfrecon._support.parallel import map_blocks, report, running
from surfrecon.errors import InputError
from surfrecon.formats.write_raster import Raster
from surfrecon.terrain.outline import polygons_of

# In cells, and a power of two: few patches are fitted twice, and a small site is still shared out.
SIDE = 256
_MOST_CELLS = 1e12

Each = Callable[[str, Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
"""Given a stage's name, a function and items, yields the function's results in order."""


def each_here(
    threads: int, stage: str, work: Callable[[Any], Any], items: Sequence[Any]
) -> Iterator[Any]:
    """Given its `threads`, the `Each` of this process. It holds only a few results at a time."""

    def run(some: Sequence[Any]) -> list[Any]:
        with running(threads):
            return map_blocks(lambda at, _: work(some[at]), len(some), 1)

    for first in range(0, len(items), 8 * threads):
        report(stage, first, len(items))
        yield from run(items[first : first + 8 * threads])


class Window(NamedTuple):
    """Cells numbered from the origin of the coordinates, eastward and southward."""

    cell_size: float
    columns: range
    rows: range

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north."""
        size, columns, rows = self
        return size * columns.start, -size * rows.stop, size * columns.stop, -size * rows.start

    @property
    def raster(self) -> Raster:
        return Raster(self.bounds[0], self.bounds[3], self.cell_size, *self.shape[::-1])

    def centres(self) -> np.ndarray:
        """(rows, columns, 2)."""
        x, y = (self.cell_size * (np.array(cells) + 0.5) for cells in (self.columns, self.rows))
        return np.stack(np.meshgrid(x, -y), axis=-1)

    def parts(self, times: int = 1) -> list["Window"]:
        """The windows that tile this one, row after row, with so many times the usual side."""
        columns, rows = (
            [cells[first : first + times * SIDE] for first in range(0, len(cells), times * SIDE)]
            for cells in (self.columns, self.rows)
        )
        return [Window(self.cell_size, across, down) for down in rows for across in columns]

    def clip(self, area: shapely.Geometry) -> shapely.Geometry:
        """The part of an area in this window, as a new geometry that one thread may prepare."""
        return shapely.multipolygons(polygons_of(area.intersection(shapely.box(*self.bounds))))

    def inside(self, piece: shapely.Geometry) -> np.ndarray:
        """The mask of the cells whose centres lie in what `clip` gave."""
        if piece.area >= (1 - 1e-7) * math.prod(self.shape) * self.cell_size**2:
            return np.ones(self.shape, bool)
        return shapely.intersects_xy(piece, *np.moveaxis(self.centres(), -1, 0))


def window_over(area: shapely.Geometry, cell_size: float) -> Window:
    """The cells, with their edges on multiples of their size, that cover an area."""
    west, south, east, north = (edge / cell_size for edge in area.bounds)
    if (cells := (east - west + 1) * (north - south + 1)) > _MOST_CELLS:
        raise InputError(
            f"a cell size of {cell_size:.3g} gives {cells:.2g} cells, which would fill any disk"
        )
    # The margin keeps rounding from adding an empty row to an area with round edges.
    columns, rows = (
        range(first := math.floor(low + 1e-6), max(math.ceil(high - 1e-6), first + 1))
        for low, high in ((west, east), (-north, -south))
    )
    return Window(cell_size, columns, rows)
