"""The mesh of a fitted surface: march, then keep only what the samples vouch for."""

from typing import NamedTuple

import numpy as np

from surfrecon._parallel import map_blocks, report
from surfrecon.cloud.graph import components
from surfrecon.cloud.neighbours import nearest
from surfrecon.cloud.samples import Samples
from surfrecon.cloud.vectors import dots
from surfrecon.errors import InputError
from surfrecon.mesh.grids import FACES_PER_AREA, default_voxel_size, make_grid, require_room
from surfrecon.mesh.handles import cut_handles
from surfrecon.mesh.marching import Field, march
from surfrecon.mesh.mesh import Mesh
from surfrecon.mesh.smoothing import fair
from surfrecon.mesh.topology import drop_unused
from surfrecon.mesh.trim import pull_in
from surfrecon.mesh.trim import trim as trim_sheet
from surfrecon.surface.implicit import ImplicitSurface

# Lengths here are in local spacings.
TRIM = 1.0
FILL = 3.0  # the widest gap that random sampling leaves among a billion points has this radius
_FILLED = 1.5  # one place in a thousand is this far from a point by chance
_LONGEST_LOOP = 16.0
_MOST_EDGES = 100
_VOUCHED = 0.7  # the mean cosine between a loop's normals and the samples' on a real handle
_FEWEST_SAMPLES = 30  # that a separate part needs
_PADDING = 0.1  # of the diagonal: room for the caps over holes
_GAIN = 0.85  # neighbours share the move, so a whole step would overshoot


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
    points, spacings = samples.tree.points, np.sqrt(samples.areas)
    voxel_size = voxel_size or default_voxel_size(samples.areas)
    # Any less, and the gaps between points would join up with the rim.
    least = np.maximum(TRIM * spacings, voxel_size / 2)
    trims = least if trim is None else np.maximum(least, trim)
    fills = FILL * spacings if fill_holes is None else np.full_like(spacings, fill_holes / 2)
    low, high = samples.tree.boxes[1].reshape(2, 3)
    padding = _PADDING * np.linalg.norm(high - low) + 3 * voxel_size
    reach = None if theta.closed else np.maximum(trims, fills) + 3 * voxel_size
    if reach is not None:
        padding = max(padding, reach.max() + 2 * voxel_size)
    # Offsets of no simple ratio keep the planes of a regular scan off the grid's nodes.
    low = low - padding - voxel_size * np.array([0.318, 0.414, 0.577])
    low, high = (low, high + padding) if bounds is None else bounds
    grid = make_grid(low, high, voxel_size)._replace(capped=theta.closed)
    seeds = grid.cells_at(points)
    area = samples.areas.sum() * len(seeds) / len(points)
    require_room(area, voxel_size)

    def field(places: np.ndarray) -> np.ndarray:
        parts = map_blocks(lambda a, b: theta._values(places[a:b], reach), len(places), 4096)
        return np.concatenate(parts)

    vertices, faces = march(field, grid, seeds, round(FACES_PER_AREA * area / voxel_size**2))
    _require_faces(faces, voxel_size)
    report("Finishing", 0, 0)
    if bounds is None:
        vertices = balanced(field, Mesh(vertices, faces), voxel_size)
    rows, gaps = nearest(samples.tree, vertices, 1)
    draft = Draft(vertices, faces, rows[:, 0], gaps)
    if not theta.closed:
        excess = draft.gaps / trims[draft.samples] - 1
        draft = draft.changed(*trim_sheet(vertices, faces, excess, gaps <= fills[draft.samples]))
        if trim is not None:
            margins = least[draft.samples] - trim
            draft = draft.changed(*pull_in(draft.vertices, draft.faces, margins))
        _require_faces(draft.faces, voxel_size)
    draft = _without_false_handles(_supported_parts(draft, keep_largest), samples, voxel_size)
    gaps = draft.gaps / spacings[draft.samples]
    # Nineteen in twenty places of a randomly sampled surface lie within one spacing of a point.
    beyond = np.maximum(gaps - 1, 0)
    return Mesh(
        draft.vertices if bounds is not None else fair(draft.vertices, draft.faces, gaps > _FILLED),
        draft.faces,
        colors=None if samples.colors is None else samples.colors[draft.samples],
        quality=1 / (1 + beyond**2),
        report=theta.report | {"voxel_size": voxel_size},
    )


def balanced(field: Field, mesh: Mesh, voxel_size: float) -> np.ndarray:
    """Vertices moved along their normals so that the faces straddle the surface.

    Marching cubes puts corners near the surface, which leaves each face a chord on its inner side.
    """
    vertices, faces = mesh.vertices, mesh.faces

    def measure(start: int, stop: int) -> np.ndarray:
        a, b, c = (vertices.take(corner, axis=0) for corner in faces[start:stop].T)
        sides = np.cross(b - a, c - a)
        return np.stack([np.nan_to_num(field((a + b + c) / 3)), np.sqrt(dots(sides, sides))])

    values, areas = np.concatenate(map_blocks(measure, len(faces), 16384), axis=1)
    sums, weights = (
        sum(np.bincount(corner, part, len(vertices)) for corner in faces.T)
        for part in (values * areas, areas)
    )
    moves = np.clip(_GAIN * sums / (weights + 1e-300), -voxel_size / 3, voxel_size / 3)
    return vertices - moves[:, None] * mesh.normals


def _require_faces(faces: np.ndarray, voxel_size: float) -> None:
    if not len(faces):
        raise InputError(
            f"no surface is left at a voxel size of {voxel_size:.3g}; try a smaller voxel size, "
            "or wider bounds or trim"
        )


def _supported_parts(draft: Draft, keep_largest: bool) -> Draft:
    """Drop the parts that few samples lie on, however large. The best supported always stays."""
    faces = draft.faces
    parts = components(len(draft.vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())
    if not parts.any():
        return draft
    least = np.full(draft.samples.max() + 1, np.inf)
    np.minimum.at(least, draft.samples, draft.gaps)
    support = np.bincount(parts, draft.gaps == least[draft.samples])
    kept = support >= (np.inf if keep_largest else _FEWEST_SAMPLES)
    kept[support.argmax()] = True
    return draft.changed(draft.vertices, faces[kept[parts[faces[:, 0]]]], np.arange(len(parts)))


def _without_false_handles(draft: Draft, samples: Samples, voxel_size: float) -> Draft:
    mesh = Mesh(draft.vertices, draft.faces)
    if not mesh.topology.genus:
        return draft

    def spurious(loop: np.ndarray) -> bool:
        return dots(mesh.normals[loop], samples.normals[draft.samples[loop]]).mean() < _VOUCHED

    edges = _LONGEST_LOOP * np.sqrt(samples.areas[draft.samples]) / voxel_size
    longest = edges.clip(4, _MOST_EDGES).astype(np.int32)
    return draft.changed(*cut_handles(draft.vertices, draft.faces, longest, spurious))
