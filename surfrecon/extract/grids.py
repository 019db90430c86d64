"""Choose the grid of an extraction, and refuse one that cannot be meshed."""

import numpy as np

from surfrecon._support.memory import available_memory
from surfrecon.errors import InputError
from surfrecon.extract.marching import MOST_CELLS, Field, Grid
from surfrecon.spatial.neighbours import find_neighbourhoods
from surfrecon.spatial.vectors import spread_rows

FACES_PER_AREA = 3.0  # marching cubes makes about this many faces for each voxel² of surface
_BYTES_PER_FACE = 250
_BALANCE = 400_000  # points at which the voxel equals the spacing
_SEARCH = 128  # the fewest steps along the longest side, in the search for a function's surface


def default_voxel_size(areas: np.ndarray, count: int) -> float:
    """About the spacing: less for a small cloud, whose faces are cheap, more for a large one.

    `areas` are those of the `count` samples, or of an even share of them.
    """
    # A few lonely points stand for large areas, and should not set the size for all.
    area = max(np.minimum(areas, np.quantile(areas, 0.95)).mean(), areas.mean() / 4)
    return float(np.sqrt(area) * np.clip((count / _BALANCE) ** 0.25, 0.3, 1.25))


def rough_area(points: np.ndarray) -> float:
    """The area of the surface that raw points lie on, from a few of them."""
    if len(points) <= 20:
        return 0.0
    areas = find_neighbourhoods(points[spread_rows(len(points), 20_000)], 10).areas
    return float(np.median(areas)) * len(areas)


def require_room(area: float, voxel_size: float) -> None:
    """Refuse a voxel size at which a surface of this area would not fit in memory."""
    needed = _BYTES_PER_FACE * FACES_PER_AREA * area / voxel_size / voxel_size
    if needed > 1e9 and needed > (available := available_memory()):
        smallest = 1.1 * np.sqrt(_BYTES_PER_FACE * FACES_PER_AREA * area / available)
        raise InputError(
            f"a voxel size of {voxel_size:.3g} needs about {needed / 1e9:.3g} GB, and "
            f"{available / 1e9:.3g} GB is available; {smallest:.2g} or more would fit"
        )


def make_grid(low: np.ndarray, high: np.ndarray, voxel_size: float) -> Grid:
    """The grid that starts at `low` and ends within a voxel of `high`."""
    cells = np.floor((high - low) / voxel_size + 1e-9)
    if cells.max() > MOST_CELLS:
        smallest = 1.1 * (high - low).max() / MOST_CELLS
        raise InputError(
            f"a voxel size of {voxel_size:.3g} gives over {MOST_CELLS:,} cells along one side; "
            f"use {smallest:.2g} or more, or a smaller region"
        )
    return Grid(low, voxel_size, cells.clip(1).astype(np.int64))


def search_cells(function: Field, grid: Grid) -> np.ndarray:
    """Cells along every edge of a coarse lattice on which the function changes its sign."""
    stride = max(int(grid.cells.max()) // _SEARCH, 1)
    # The lattice skips the boundary's nodes, which count as outside whatever the function says.
    axes = [np.unique([0, *range(1, n, stride), n - 1, n]) for n in grid.cells]
    inside = np.zeros([len(axis) for axis in axes], bool)
    inner = np.stack(np.meshgrid(*(axis[1:-1] for axis in axes), indexing="ij"), axis=-1)
    if inner.size:
        values = function(grid.origin + grid.voxel_size * inner.reshape(-1, 3))
        inside[1:-1, 1:-1, 1:-1] = (values < 0).reshape(inner.shape[:3])
    changes = [np.argwhere(np.diff(inside, axis=axis)) for axis in range(3)]
    require_room(sum(map(len, changes)) / 1.5 * (stride * grid.voxel_size) ** 2, grid.voxel_size)
    cells = []
    for along, found in zip(np.eye(3, dtype=int), changes, strict=True):
        starts = np.column_stack([axis[found[:, i]] for i, axis in enumerate(axes)])
        cells += [np.minimum(starts + step * along, grid.cells - 1) for step in range(stride)]
    return np.concatenate(cells).astype(np.int32)


def cells_around(grid: Grid, points: np.ndarray) -> np.ndarray:
    """The cells that hold the points, and those that touch them."""
    steps = np.indices((3, 3, 3), np.int32).reshape(3, -1).T - 1
    cells = (grid.cells_at(points)[:, None] + steps).reshape(-1, 3)
    return cells[((cells >= 0) & (cells < grid.cells)).all(axis=1)]
