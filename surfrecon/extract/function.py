"""The mesh of any function of points, in even cells."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats
from surfrecon.errors import InputError
from surfrecon.extract.cells import require_few_cells
from surfrecon.extract.marching import Function, march
from surfrecon.extract.octree import Grid, even_octree
from surfrecon.extract.options import Meshing, require_room
from surfrecon.extract.polygons import STEPS
from surfrecon.mesh.mesh import Mesh
from surfrecon.spatial.boxes import holds

_SEARCH = 128  # the fewest steps along the longest side, in the search for the surface


def mesh_function(
    function: Callable[[np.ndarray], ArrayLike], options: Meshing, seeds: ArrayLike | None
) -> Mesh:
    """See `surfrecon.extract_mesh`."""
    if (options.tolerance, options.trim, options.fill_holes) != (None,) * 3 or options.keep_largest:
        raise InputError(
            "tolerance, trim, fill_holes and keep_largest need a surface from fit_surface"
        )
    if not callable(function) or options.bounds is None:
        raise InputError("extract_mesh needs a fitted surface, or a function and its bounds")
    sides = options.bounds[1] - options.bounds[0]
    size = options.voxel_size or float(sides.max()) / _SEARCH
    require_few_cells(float(sides.max()), size)
    counts = np.floor(sides / size + 1e-9).clip(1)
    grid = Grid(options.bounds[0], size, np.array([np.zeros(3), counts]))

    def capped(points: np.ndarray) -> np.ndarray:
        """The function, with the grid's boundary counted as outside."""
        values = np.asarray(function(points), np.float64)
        if values.shape not in ((len(points),), (len(points), 1)):
            raise InputError(
                f"the function must give one value for each of {len(points)} points, "
                f"but gave shape {values.shape}"
            )
        inner = holds(grid.limits, grid.places(points), -0.5)
        return np.where(inner, values.reshape(-1), np.maximum(values.reshape(-1), 0))

    cells = _search(capped, grid) if seeds is None else _around(grid, floats("seeds", seeds))
    cells = np.column_stack([np.zeros(len(cells)), cells]).astype(np.int32)
    contour = march(capped, grid, even_octree(), cells)
    if not len(contour.faces):
        where = "in the bounds" if seeds is None else "within a voxel of the seeds"
        raise InputError(f"no surface found: the function does not change its sign {where}")
    return Mesh(contour.vertices, contour.faces, report={"voxel_size": size})


def _search(function: Function, grid: Grid) -> np.ndarray:
    """Cells along every edge of a coarse lattice on which the function changes its sign."""
    counts = grid.limits[1].astype(np.int64)
    stride = max(int(counts.max()) // _SEARCH, 1)
    # The lattice skips the boundary's nodes, which count as outside whatever the function says.
    axes = [np.unique([0, *range(1, n, stride), n - 1, n]) for n in counts]
    inside = np.zeros([len(axis) for axis in axes], bool)
    inner = np.stack(np.meshgrid(*(axis[1:-1] for axis in axes), indexing="ij"), axis=-1)
    if inner.size:
        values = function(grid.origin + grid.size * inner.reshape(-1, 3))
        inside[1:-1, 1:-1, 1:-1] = (values < 0).reshape(inner.shape[:3])
    changes = [np.argwhere(np.diff(inside, axis=axis)) for axis in range(3)]
    if not (edges := sum(map(len, changes))):
        return np.empty((0, 3))
    require_room(edges / 1.5 * (stride * grid.size) ** 2, grid.size)
    cells = []
    for along, found in zip(np.eye(3, dtype=int), changes, strict=True):
        starts = np.column_stack([axis[found[:, i]] for i, axis in enumerate(axes)])
        cells += [np.minimum(starts + step * along, counts - 1) for step in range(stride)]
    return np.concatenate(cells)


def _around(grid: Grid, points: np.ndarray) -> np.ndarray:
    """The cells that hold the points, and those that touch them."""
    if points.shape[-1:] != (3,):
        raise InputError(f"seeds must have shape (n, 3), not {points.shape}")
    places = grid.places(points.reshape(-1, 3))
    return (np.floor(places[holds(grid.limits, places)])[:, None] + STEPS - 1).reshape(-1, 3)
