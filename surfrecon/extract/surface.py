"""The mesh of a fitted surface: march, then keep only what the samples vouch for."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import map_blocks, report, together
from surfrecon.errors import InputError
from surfrecon.extract.balance import balanced
from surfrecon.extract.grids import FACES_PER_AREA, default_voxel_size, make_grid, require_room
from surfrecon.extract.marching import Field, Grid, march
from surfrecon.extract.trim import Reach, pull_in
from surfrecon.extract.trim import trim as trim_sheet
from surfrecon.mesh.handles import cut_handles
from surfrecon.mesh.mesh import Mesh
from surfrecon.mesh.smoothing import fair
from surfrecon.mesh.topology import drop_unused, topology
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.vectors import dots
from surfrecon.spatial.winding import winding_numbers
from surfrecon.surface.blend import Blend
from surfrecon.surface.implicit import ImplicitSurface

# Lengths here are in local spacings.
_FILLED = 1.5  # one place in a thousand is this far from a point by chance
_LONGEST_LOOP = 16.0
_MOST_EDGES = 100
_VOUCHED = 0.8  # the mean cosine between a loop's normals and the samples' on a real handle
_FEWEST_SAMPLES = 30  # that a separate part needs
_FLAKE = 0.18  # the winding number is ½ on a solid, ¼ on half of one, and 0 on a flat sheet
_PADDING = 0.1  # of the diagonal: room for the caps over holes


class Draft(NamedTuple):
    """A mesh with each vertex's nearest sample, and its distance from it."""

    vertices: np.ndarray
    faces: np.ndarray
    samples: np.ndarray
    gaps: np.ndarray

    def changed(self, vertices: np.ndarray, faces: np.ndarray, sources: np.ndarray) -> "Draft":
        """A draft without unused vertices, in which each vertex inherits from its source."""
        faces, kept = drop_unused(faces, len(vertices))
        return Draft(vertices[kept], faces, self.samples[sources[kept]], self.gaps[sources[kept]])

    def quality(self, areas: np.ndarray) -> np.ndarray:
        """From 1 on measured surface to 0 on filled surface, given the samples' areas."""
        # Nineteen in twenty places of a randomly sampled surface lie within one spacing of a point.
        beyond = np.maximum(self.gaps / np.sqrt(areas[self.samples]) - 1, 0)
        return 1 / (1 + beyond**2)

    def filled(self, areas: np.ndarray) -> np.ndarray:
        """A mask of the vertices that lie in a hole of the scan."""
        return self.gaps / np.sqrt(areas[self.samples]) > _FILLED


def mesh_surface(
    theta: ImplicitSurface,
    *,
    voxel_size: float | None,
    bounds: np.ndarray | None,
    trim: float | None,
    fill_holes: float | None,
    keep_largest: bool,
) -> Mesh:
    """See `surfrecon.extract_mesh`."""
    samples = theta._samples
    points, areas = samples.tree.points, samples.areas
    voxel_size = voxel_size or default_voxel_size(areas, len(areas))
    reach = None if theta.closed else Reach(voxel_size, trim, fill_holes)
    if bounds is None:
        grid = surface_grid(samples.tree.boxes[1].reshape(2, 3), voxel_size, reach, areas.max())
    else:
        grid = make_grid(bounds[0], bounds[1], voxel_size)._replace(capped=theta.closed)
    seeds = grid.cells_at(points)
    area = samples.areas.sum() * len(seeds) / len(points)
    require_room(area, voxel_size)
    field = surface_field(theta._blend, reach)
    vertices, faces = march(field, grid, seeds, round(FACES_PER_AREA * area / voxel_size**2))
    require_faces(len(faces), voxel_size)
    report("Finishing", 0, 0)
    if bounds is None:
        vertices = balanced(field, vertices, faces, grid)
    rows, gaps = nearest(samples.tree, vertices, 1)
    draft = Draft(vertices, faces, rows[:, 0], gaps)
    if reach is not None:
        near = gaps, areas[draft.samples]
        draft = draft.changed(
            *trim_sheet(vertices, faces, reach.excess(*near), reach.fillable(*near))
        )
        if trim is not None:
            margins = reach.margins(areas[draft.samples])
            vertices, faces, ends = pull_in(draft.vertices, draft.faces, margins)
            draft = draft.changed(vertices, faces, ends[:, 0])
        require_faces(len(draft.faces), voxel_size)
    draft = _supported_parts(draft, theta, keep_largest)
    draft = without_false_handles(draft, samples.normals, areas, voxel_size)
    filled = draft.filled(areas) & (bounds is None)
    vertices, shape = together(
        lambda: fair(draft.vertices, draft.faces, filled),
        lambda: topology(draft.faces, len(draft.vertices)),
    )
    colors = None if samples.colors is None else samples.colors[draft.samples]
    facts = theta.report | {"voxel_size": voxel_size}
    mesh = Mesh(vertices, draft.faces, colors=colors, quality=draft.quality(areas), report=facts)
    mesh.topology = shape
    return mesh


def surface_grid(box: np.ndarray, voxel_size: float, reach: Reach | None, area: float) -> Grid:
    """The grid for samples in a `box`, the largest of which has this `area`."""
    low, high = box
    padding = _PADDING * np.linalg.norm(high - low) + 3 * voxel_size
    if reach is not None:
        padding = max(padding, reach.marched(np.array([area]))[0] + 2 * voxel_size)
    # Offsets of no simple ratio keep the planes of a regular scan off the grid's nodes.
    low = low - padding - voxel_size * np.array([0.318, 0.414, 0.577])
    return make_grid(low, high + padding, voxel_size)._replace(capped=reach is None)


def surface_field(blend: Blend, reach: Reach | None) -> Field:
    """θ on all threads. For an open surface it is NaN beyond the `reach`."""
    limit = None if reach is None else reach.marched

    def field(places: np.ndarray) -> np.ndarray:
        parts = map_blocks(lambda a, b: blend.values(places[a:b], limit), len(places), 4096)
        return np.concatenate([np.empty(0), *parts])

    return field


def require_faces(count: int, voxel_size: float) -> None:
    """Refuse an empty mesh."""
    if not count:
        raise InputError(
            f"no surface is left at a voxel size of {voxel_size:.3g}; try a smaller voxel size, "
            "or wider bounds or trim"
        )


def part_support(
    parts: np.ndarray, samples: np.ndarray, gaps: np.ndarray, counted: np.ndarray | bool = True
) -> np.ndarray:
    """For each part, the `counted` samples whose nearest vertex it has. Arrays are by vertex."""
    least = np.full(samples.max() + 1, np.inf)
    np.minimum.at(least, samples, gaps)
    return np.bincount(parts, (gaps == least[samples]) & counted)


def kept_parts(support: np.ndarray, keep_largest: bool) -> np.ndarray:
    """A part goes if few samples lie on it, however large it is. The best supported stays."""
    kept = support >= (np.inf if keep_largest else _FEWEST_SAMPLES)
    kept[support.argmax()] = True
    return kept


def _supported_parts(draft: Draft, theta: ImplicitSurface, keep_largest: bool) -> Draft:
    faces = draft.faces
    parts = components(len(draft.vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())
    if not parts.any():
        return draft
    counted = np.ones(len(parts), bool)
    if guard := theta._blend.guard:
        # A loose flake beside a solid encloses nothing, and the blob behind it is invented.
        lesser = parts != np.bincount(parts).argmax()
        rows, which = np.unique(draft.samples[lesser], return_inverse=True)
        windings = winding_numbers(guard.dipoles, theta._samples.tree.points[rows])
        counted[lesser] = windings[which] > _FLAKE
    kept = kept_parts(part_support(parts, draft.samples, draft.gaps, counted), keep_largest)
    return draft.changed(draft.vertices, faces[kept[parts[faces[:, 0]]]], np.arange(len(parts)))


def without_false_handles(
    draft: Draft, normals: np.ndarray, areas: np.ndarray, voxel_size: float
) -> Draft:
    """Cut the short handles that the samples, which have these arrays, do not vouch for."""
    mesh = Mesh(draft.vertices, draft.faces)
    if not mesh.topology.genus:
        return draft

    def spurious(loop: np.ndarray) -> bool:
        return dots(mesh.normals[loop], normals[draft.samples[loop]]).mean() < _VOUCHED

    edges = _LONGEST_LOOP * np.sqrt(areas[draft.samples]) / voxel_size
    longest = edges.clip(4, _MOST_EDGES).astype(np.int32)
    return draft.changed(*cut_handles(draft.vertices, draft.faces, longest, spurious))
