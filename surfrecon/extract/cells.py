"""The size of the cells, place by place: about the samples' spacing, or more where it is plain.

Each sample is a site of the octree, so cells also grow with the distance from the samples. A block
knows those in and around it one by one, and all others through coarse sites that every block
shares, so blocks agree on the leaves between them.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.errors import InputError
from surfrecon.extract.detail import plain_sizes, thrift
from surfrecon.extract.field import Field
from surfrecon.extract.octree import MOST_CELLS, REACH, Grid, Sites
from surfrecon.extract.options import FACES_PER_AREA, Meshing
from surfrecon.extract.trim import FILL
from surfrecon.samples.samples import Samples
from surfrecon.spatial.boxes import EVERYWHERE, holds, hull, widened
from surfrecon.spatial.tree import build_tree

_RATIOS = (0.3, 1.0)  # the least and the largest cell, in spacings
# For exact and for noisy samples: the error of coarser cells shows beside θ's own.
_USUAL_RATIOS = (0.7, 1.1)
_USUAL_COUNT = 100_000  # of samples. A smaller cloud gets finer cells, since its faces are cheap
_BEND = 4.0  # in spacings: the tightest radius that θ is taken to have
_ROUNDING = 1.5  # cells come in powers of two, and may be this much larger than is asked for
_RADIUS = 2.5  # in spacings, less two cells: how far the surface may be from a sample by chance
# In spacings, on a small scan and on a large one. Rims and gaps are rounder in finer cells.
_LEAST_RADII = (3.0, 0.3)
_EVEN_RADIUS = 8  # further cells, around each sample, that have the voxel size if one is given
_PADDING = 0.1  # of the diagonal: room for the caps over holes
_SURVEYED = 200_000  # samples that the typical cell is taken from, and coarse sites at most


class Cells(NamedTuple):
    """What all blocks of an extraction share."""

    options: Meshing
    grid: Grid
    ratio: float  # of the cell to the spacing
    spacing: float  # the median one
    samples: int
    sheets: bool  # whether any sample is on no solid
    faces: float  # that marching would make in the usual cells, roughly
    walls: np.ndarray  # the box that caps a solid
    shared: list[Sites]  # that every block has, besides its samples
    margin: float  # around a block, in which it needs the samples themselves

    def levels(self, areas: np.ndarray) -> np.ndarray:
        """The level of the usual cells of samples with these areas."""
        if self.options.voxel_size:
            return np.zeros(len(areas))
        sizes = _wanted_sizes(np.sqrt(areas), self.ratio, self.options.tolerance)
        return np.floor(np.log2(np.maximum(_ROUNDING * sizes / self.grid.size, 1)))

    def sizes(self, areas: np.ndarray) -> np.ndarray:
        """The side of those cells."""
        return self.grid.size * np.exp2(self.levels(areas))

    def spacings(self, areas: np.ndarray) -> np.ndarray:
        """The samples' spacings, or half a voxel if that is more: no finer gap can be told."""
        return np.maximum(np.sqrt(areas), (self.options.voxel_size or 0.0) / 2)

    def sites(self, samples: Samples, box: np.ndarray = EVERYWHERE) -> Sites:
        """The octree's sites for those of the samples that lie in a box."""
        levels, size, options = self.levels(samples.areas), self.grid.size, self.options
        small_holes = options.fill_holes is not None and options.fill_holes < FILL * self.spacing
        # A length that the user gives is kept to as closely as the usual cells can.
        if {options.voxel_size, options.tolerance, options.trim} == {None} and not small_holes:
            sizes = np.maximum(plain_sizes(samples, self.samples) / size, 1)
            levels = np.maximum(levels, np.floor(np.log2(sizes)))
        spacings, sides = np.sqrt(samples.areas) / size, np.exp2(levels)
        least = np.interp(thrift(self.samples), (0.5, 1), _LEAST_RADII)
        radii = np.maximum(_RADIUS * spacings - 2 * sides, least * spacings)
        # Of the next larger cells, a site splits only those that come within this of its sample.
        radii += _EVEN_RADIUS * bool(options.voxel_size) - (2 * REACH - 1) * sides
        sites = Sites(self.grid.places(samples.tree.points), radii, levels)
        inside = holds(box, samples.tree.points)
        return sites if inside.all() else Sites(*(part[inside] for part in sites))

    def faces_of(self, areas: np.ndarray) -> np.ndarray:
        """About how many faces are marched for each of these samples, where it is not plain."""
        return FACES_PER_AREA * areas / self.sizes(areas) ** 2


def cell_ratio(count: int, noise: float) -> float:
    """The side of a cell for a surface of `count` samples with this noise, both in spacings."""
    ratio = np.clip(_chord(1.0, noise / 2), *_USUAL_RATIOS)
    return float(np.clip(ratio * (count / _USUAL_COUNT) ** 0.25, *_RATIOS))


def _chord(spacings: np.ndarray | float, error: float) -> np.ndarray:
    """The longest edge that keeps this close to θ: on a circle of radius r, it strays by h²/8r."""
    return np.sqrt(8 * _BEND * spacings * error)


def _wanted_sizes(spacings: np.ndarray, ratio: float, tolerance: float | None) -> np.ndarray:
    return np.minimum(
        ratio * spacings, np.inf if tolerance is None else _chord(spacings, tolerance)
    )


def choose_cells(field: Field, options: Meshing) -> Cells:
    """The cells for a surface in one block. Refuses lengths that are out of all proportion."""
    summaries = [
        (len(s.areas), s.areas.min(), s.areas.max(), s.tree.boxes[1].reshape(2, 3), s.solid.all())
        for s in field.samples(EVERYWHERE)
    ]
    counts, least, most, boxes, solid = map(np.array, zip(*summaries, strict=True))
    count, box, widest = int(counts.sum()), hull(boxes), float(most.max())
    stride = count // _SURVEYED + 1
    some = [
        [values[::stride].copy() for values in (part.tree.points, part.areas, part.variances)]
        for part in field.samples(EVERYWHERE)
    ]
    points, areas, variances = map(np.concatenate, zip(*some, strict=True))
    spacing = float(np.sqrt(np.median(areas)))
    ratio = cell_ratio(count, float(np.sqrt(np.median(variances / areas))))
    _refuse_extremes(options, spacing, diagonal := float(np.linalg.norm(box[1] - box[0])))

    finest, typical = _wanted_sizes(np.sqrt([least.min(), spacing**2]), ratio, options.tolerance)
    if options.voxel_size:
        finest = typical = options.voxel_size
    walls = widened(box, _PADDING * diagonal + 3 * max(typical, np.sqrt(widest)))
    limits = widened(walls, options.trim or 0.0)
    extent = float(np.ptp(limits, axis=0).max())
    require_few_cells(extent, typical)
    halvings = min(
        np.ceil(np.log2(typical / (_ROUNDING * finest))), np.log2(MOST_CELLS * typical / extent) - 1
    )
    # Offsets of no simple ratio keep the planes of a regular scan off the nodes, at every level.
    origin = limits[0] - typical * np.array([0.318, 0.414, 0.577])
    size = float(typical / 2 ** max(int(halvings), 0))
    edges = []
    if options.bounds is not None:
        # A gap that the bounds cut is filled or not as it would be without them.
        gap = max(options.fill_holes or 0.0, 2 * FILL * spacing) + typical
        limits, walls = widened(options.bounds, gap).clip(*limits), options.bounds.clip(*walls)
        level = np.log2(typical / size).round()
        edges = [_edge_sites((walls - origin) / size, level)]
    grid = Grid(origin, size, (limits - origin) / size)
    cells = Cells(options, grid, ratio, spacing, count, not solid.all(), 0.0, walls, edges, 0.0)
    return cells._replace(faces=stride * float(cells.faces_of(areas[holds(limits, points)]).sum()))


def _refuse_extremes(options: Meshing, spacing: float, diagonal: float) -> None:
    if (options.voxel_size or 0) > diagonal:
        raise InputError(
            f"a voxel size of {options.voxel_size:.3g} is larger than the scan, which is "
            f"{diagonal:.3g} across; try a smaller voxel size"
        )
    if (options.trim or 0) > (most := MOST_CELLS / 8 * spacing):
        raise InputError(f"a trim of {options.trim:.3g} is too far to mesh; use {most:.1g} or less")
    if options.tolerance is not None and options.tolerance < (least := 1e-5 * spacing):
        raise InputError(
            f"a tolerance of {options.tolerance:.3g} is too fine for points that are "
            f"{spacing:.3g} apart; use {1.1 * least:.2g} or more"
        )


def require_few_cells(extent: float, size: float) -> None:
    """Refuse cells of a size that cannot be numbered along this extent."""
    if extent > MOST_CELLS * size:
        raise InputError(
            f"a voxel size of {size:.3g} gives over {MOST_CELLS:,} cells along one side; "
            f"use {1.1 * extent / MOST_CELLS:.2g} or more, or a smaller region"
        )


def _edge_sites(box: np.ndarray, level: float) -> Sites:
    """Small cells along the edges of a box, so that caps deep in a solid meet sharply."""
    count = int(min(np.ptp(box, axis=0).max() / 2**level, 4096)) + 2
    lines = np.tile(np.array(list(np.ndindex(2, 2)), float)[:, None, [0, 0, 1]], (1, count, 1))
    lines[:, :, 0] = np.linspace(0, 1, count)
    shares = np.concatenate([np.roll(lines, axis, axis=2).reshape(-1, 3) for axis in range(3)])
    places = box[0] + shares * (box[1] - box[0])
    return Sites(places, np.zeros(len(places)), np.full(len(places), level))


def for_many_blocks(field: Field, cells: Cells) -> tuple[Cells, np.ndarray, np.ndarray]:
    """The cells with a coarse site for each cube of samples, which is then the last of `shared`.

    Also returns each of these sites' count of samples, and of faces.
    """
    spacings = max(8.0, np.sqrt(cells.samples / _SURVEYED))
    level = max(np.ceil(np.log2(spacings * cells.spacing / cells.grid.size)), 0)
    side, groups = 2**level, []
    for samples in field.samples(EVERYWHERE):
        places, radii, levels = cells.sites(samples)
        faces = cells.faces_of(samples.areas)
        cubes, labels = np.unique(places // side, axis=0, return_inverse=True)
        labels = labels.ravel()
        widest, finest = np.zeros(len(cubes)), np.full(len(cubes), np.inf)
        np.maximum.at(widest, labels, radii)
        np.minimum.at(finest, labels, levels)
        sites = (cubes + 0.5) * side, widest + side / 2, np.maximum(finest, level)
        groups.append((*sites, np.bincount(labels), np.bincount(labels, faces)))
    columns = [np.concatenate(column) for column in zip(*groups, strict=True)]
    order = build_tree(columns[0]).order
    places, radii, levels, counts, faces = (column[order] for column in columns)
    # A leaf of this level can stick out of its block by one side, and asks about cells two beyond.
    margin = ((REACH + 3) * side + radii.max()) * cells.grid.size
    shared = [*cells.shared, Sites(places, radii, levels)]
    return cells._replace(shared=shared, margin=margin), counts, faces
