"""Mesh one block of the grid. A margin of cells around it makes its edge as the whole mesh has it.

A vertex is known to all blocks by its key: twice the coordinates of the middle of its grid edge.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from surfrecon.extract.balance import balanced
from surfrecon.extract.marching import Grid, march
from surfrecon.extract.surface import (
    surface_field,
)
from surfrecon.extract.trim import SMOOTHING, Reach, find_regions, smoothed_excess
from surfrecon.kernels import Kernel
from surfrecon.mesh.topology import drop_unused
from surfrecon.spatial.boxes import holds, widened
from surfrecon.surface.blend import Closest
from surfrecon.tiles import archive
from surfrecon.tiles.field import Index, TiledSurface

_RINGS = 2  # of cells that a vertex's place depends on


class Meshing(NamedTuple):
    """What all blocks of a run share."""

    folder: Path
    tiles: Index
    kernel: Kernel
    grid: Grid
    reach: Reach | None  # of an open surface
    widest: float  # the largest area of a sample
    most_values: int  # of θ that a block may ask for


class Seam(NamedTuple):
    """The vertices on a block's boundary, each with its group of vertices in the block."""

    rows: np.ndarray
    keys: np.ndarray
    groups: np.ndarray


class Marched(NamedTuple):
    """A block's own faces. The cells are those that the surface crosses."""

    vertices: np.ndarray
    faces: np.ndarray
    keys: np.ndarray
    closest: Closest
    samples: np.ndarray  # a number for each vertex's nearest sample
    colors: np.ndarray | None
    excess: np.ndarray  # over the trimming distance
    regions: np.ndarray  # that lie beyond it
    unfilled: np.ndarray  # for each region
    seam: Seam  # by region
    border: np.ndarray  # its outermost cells
    exits: np.ndarray  # cells of other blocks next to those


class Overflow(NamedTuple):
    """A block that holds too much surface, and where to halve it."""

    axis: int
    cut: float


class _FullError(Exception):
    """Carries an Overflow out of the march."""


def load_block(path: Path) -> Marched | Overflow | None:
    """The result of `march_block`. None stands for no surface."""
    return archive.load(path, Marched, Overflow, Closest, Seam)


def march_block(meshing: Meshing, path: Path, box: np.ndarray, handed: np.ndarray) -> None:
    """Follow the surface through a `box` of cells, from its samples and the cells `handed` on."""
    if not path.exists():
        try:
            archive.save(path, _marched(meshing, box, handed))
        except _FullError as full:
            archive.save(path, full.args[0])


def _marched(meshing: Meshing, box: np.ndarray, handed: np.ndarray) -> Marched | None:
    grid, reach = meshing.grid, meshing.reach
    theta = TiledSurface(meshing.folder, meshing.tiles, meshing.kernel)
    margin = _RINGS + (0 if reach is None else SMOOTHING)
    wider = grid.origin + grid.voxel_size * widened(box, margin)
    seeds = np.concatenate([handed, *map(grid.cells_at, theta.points_in(wider))])
    asked: list[np.ndarray] = []
    count, field = 0, surface_field(theta.blend(), reach)

    def fenced(places: np.ndarray) -> np.ndarray:
        nonlocal count
        values, inside = np.full(len(places), np.nan), holds(wider, places, grid.voxel_size / 2)
        asked.append(grid.cells_at(places[::64]))
        if (count := count + len(places)) > meshing.most_values:
            cells = np.concatenate(asked).clip(box[0], box[1] - 1)
            if np.ptp(cells, axis=0).max() > 4 * margin:
                axis = int(np.ptp(cells, axis=0).argmax())
                cut = np.clip(np.median(cells[:, axis]) // 1, box[0, axis] + 1, box[1, axis] - 1)
                raise _FullError(Overflow(axis, float(cut)))
        values[inside] = field(places[inside])
        return values

    vertices, faces = march(fenced, grid, seeds)
    del seeds
    keys = _keys(grid, vertices)
    cells = (keys[faces[:, 0]] + keys[faces[:, 1]] + keys[faces[:, 2]]) // 6
    if not (own := holds(box, cells)).any():
        return None
    border = np.unique(cells[own & ~holds(box, cells, -1)], axis=0)
    exits = np.unique(cells[~own & holds(box, cells, 1)], axis=0)
    del cells
    vertices = balanced(field, vertices, faces, grid)
    closest, samples, colors = theta.closest(vertices)
    inner, kept = drop_unused(faces[own], len(vertices))
    excess, regions, unfilled = np.empty(0), np.zeros(len(kept), np.int32), np.zeros(1, bool)
    if reach is not None:
        excess, rim = smoothed_excess(faces, reach.excess(closest.gaps, closest.areas))
        excess, fillable = excess[kept], reach.fillable(closest.gaps, closest.areas)[kept]
        regions, unfilled = find_regions(inner, excess, fillable & ~rim[kept])
    keys = keys[kept]
    return Marched(
        vertices[kept],
        inner,
        keys,
        closest.select(kept),
        samples[kept],
        None if colors is None else colors[kept],
        excess,
        regions,
        unfilled,
        find_seam(box, keys[:, None], regions),
        border,
        exits,
    )


def _keys(grid: Grid, vertices: np.ndarray) -> np.ndarray:
    places = (vertices - grid.origin) / grid.voxel_size
    keys = 2 * places.round().astype(np.int32)
    along = np.arange(len(places)), np.abs(places - keys / 2).argmax(axis=1)
    keys[along] = 2 * np.floor(places[along]) + 1
    return keys


def find_seam(box: np.ndarray, keys: np.ndarray, groups: np.ndarray) -> Seam:
    """`keys` is (vertices, k, 3), since a vertex that trimming has made lies between others."""
    bounding = (keys == 2 * box[0]).all(axis=1) | (keys == 2 * box[1]).all(axis=1)
    rows = np.flatnonzero(bounding.any(axis=1))
    return Seam(rows, keys[rows].reshape(-1, keys[0].size), groups[rows])
