"""March one block, and find the regions of it that lie too far from the samples."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import report, together
from surfrecon.extract.cells import Cells
from surfrecon.extract.field import Field
from surfrecon.extract.marching import block_size, march
from surfrecon.extract.octree import make_octree
from surfrecon.extract.trim import (
    CELL_STEPS,
    clip,
    fill_distances,
    find_excess,
    find_regions,
    smoothed,
    smoothing_steps,
    trim_distances,
)
from surfrecon.mesh.halfedges import rim_vertices
from surfrecon.mesh.topology import drop_unused, touching
from surfrecon.spatial.boxes import box_distances, holds, widened
from surfrecon.spatial.vectors import taken
from surfrecon.surface.blend import Closest, in_the_air, surely_seen
from surfrecon.surface.implicit import pointwise

_OUTWARD = 0.25  # the slope of the excess beyond its cap, about what smoothing leaves within it


class Surface(NamedTuple):
    """A marched mesh, with each vertex's closest sample and whether marching ended there."""

    vertices: np.ndarray
    faces: np.ndarray
    closest: Closest
    colors: np.ndarray | None
    seam: np.ndarray
    sides: np.ndarray  # of the cells that the vertices come from

    def changed(self, vertices: np.ndarray, faces: np.ndarray, sources: np.ndarray) -> "Surface":
        """Another mesh, without unused vertices. Each lies between its old `sources`."""
        faces, kept = drop_unused(faces, len(vertices))
        sources = sources.reshape(len(vertices), -1).take(kept, axis=0)
        rows = sources[:, 0].copy()
        closest, vertices, colors, seam, sides = together(
            lambda: self.closest.select(rows),
            lambda: taken(vertices, kept),
            lambda: None if self.colors is None else taken(self.colors, rows),
            lambda: self.seam[rows] & self.seam[sources[:, -1]],
            lambda: self.sides[rows],
        )
        return Surface(vertices, faces, closest, colors, seam, sides)

    def clipped(self, values: np.ndarray, exact: bool = False) -> "Surface":
        """The part where `values` ≤ 0. Unless it must be `exact`, the cut avoids slivers."""
        if not (values > 0).any():
            return self
        near = touching(self.faces, values > 0)
        margin, whole = 0.01 if exact else 0.1, self.faces.compress(~near, axis=0)
        crossed = self.faces.compress(near & touching(self.faces, values <= 0), axis=0)
        vertices, cut, ends = clip(self.vertices, crossed, values, margin)
        return self.changed(vertices, np.concatenate([whole, cut]), ends)


class Marched(NamedTuple):
    """A block before it is trimmed."""

    surface: Surface
    excess: np.ndarray  # of each vertex, over the trimming distance
    regions: np.ndarray  # of each vertex
    unfilled: np.ndarray  # for each region, whether this block has a reason to cut it away
    cells: np.ndarray  # see `Contour`
    exits: np.ndarray

    def trimmed(self, unfilled: np.ndarray) -> Surface:
        """The surface without the regions that this block cuts, or that others do."""
        cut = self.unfilled.copy()
        cut[self.regions[self.surface.seam][unfilled]] = True
        return self.surface.clipped(np.where(cut[self.regions], self.excess, -np.abs(self.excess)))


def march_block(
    open_field: Callable[[], Field], cells: Cells, box: np.ndarray, seeds: np.ndarray | None
) -> Marched | None:
    """Follow the surface through a box of finest cells, from `seeds` or else from its samples."""
    field, grid = open_field(), cells.grid
    around = widened(grid.origin + grid.size * box, cells.margin)
    sites = [cells.sites(samples, around) for samples in field.samples(around)]
    octree, expected = make_octree(*sites, *cells.shared), 0
    if first := seeds is None:
        count = sum(len(group.levels) for group in sites)
        places, _, levels = (column[:count] for column in octree.sites)
        seeds = np.column_stack([levels, places]).astype(np.int32)
        expected = round(cells.faces * holds(box, places).sum() / cells.samples)
    del sites
    assert seeds is not None
    contour = march(
        partial(capped_values, field, cells),
        grid,
        octree,
        seeds,
        box=box,
        wanted=partial(_may_be_kept, field, cells) if cells.sheets else None,
        widen=first,
        expected_faces=expected,
    )
    vertices, faces = contour.vertices, contour.faces
    if not len(faces):
        return None
    report("Finishing", 0, 0)
    seam, (closest, colors) = together(
        partial(rim_vertices, faces, len(vertices)), partial(field.closest, vertices)
    )
    surface = Surface(vertices, faces, closest, colors, seam, contour.sides)
    excess, regions = np.full(len(vertices), -1.0), np.zeros(len(vertices), np.int32)
    unfilled = np.zeros(1, bool)
    if not closest.solid.all():
        # A trim that the user gives is kept to, whatever the sensors saw.
        free = cells.options.trim is None
        empty = in_the_air(beams := field.beams if free else None, vertices, closest)
        excess = _excess(surface, cells, empty, surely_seen(beams, vertices, closest))
        regions = find_regions(faces, excess)
        spacings = cells.spacings(closest.areas)
        fillable = closest.gaps <= fill_distances(spacings, cells.options.fill_holes)
        unfilled = np.bincount(regions, (excess > 0) & (empty | ~fillable)) > 0
    return Marched(surface, excess, regions, unfilled, contour.cells, contour.exits)


def _excess(surface: Surface, cells: Cells, empty: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Positive where a sheet is too far from its samples, or lies where the air is `empty`."""
    faces, closest, trim = surface.faces, surface.closest, cells.options.trim
    spacings, usual = cells.spacings(closest.areas), cells.sizes(closest.areas)
    sides, free = np.maximum(surface.sides, usual), ~(surface.seam | closest.solid)
    steps = smoothing_steps(spacings, np.sqrt(closest.variances), sides) * free
    # A sample is a mean, so its sheet goes on beyond it, as far as beams have `seen` it.
    reach = spacings * (1 + seen)
    excess = find_excess(faces, closest.gaps, reach, trim, steps)
    # That has a cap, by which a long edge would be cut in its middle, however far out it ends.
    beyond = closest.gaps / trim_distances(reach, trim) - 1.5
    excess += _OUTWARD * beyond.clip(0) * (excess > 0)
    if empty.any():
        steps = CELL_STEPS / 5 * (usual / sides) ** 2 * free
        excess = np.maximum(excess, smoothed(empty - 0.5, faces, steps))
    return np.where(closest.solid, -1.0, excess)


def capped_values(field: Field, cells: Cells, points: np.ndarray) -> np.ndarray:
    """θ, with each solid cut down to the walls."""

    def capped(places: np.ndarray) -> np.ndarray:
        values, outside = field.values(places), box_distances(cells.walls, places)
        if (rows := np.flatnonzero(outside > values)).size:
            rows = rows[field.closest(places[rows])[0].solid]
            values[rows] = outside[rows]
        return values

    return pointwise(capped, points, block_size(len(points), 8192)) if len(points) else np.empty(0)


def _may_be_kept(field: Field, cells: Cells, centres: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Whether any surface in each leaf could be on a solid, or near enough to be left untrimmed."""
    closest = field.closest(centres)[0]
    spacings, options = cells.spacings(closest.areas), cells.options
    # Smoothing can move the rim out by a spacing.
    trimmed = trim_distances(spacings, options.trim) + spacings
    reach = np.maximum(trimmed, fill_distances(spacings, options.fill_holes))
    return closest.solid | (closest.gaps <= reach + np.sqrt(3) / 2 * sides)
