"""Finish a marched block: trim it, drop false parts and handles, span its gaps and make it lean.

No block moves a vertex of its seam on its own, so the next block has it at the same place.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from surfrecon.extract.blocks import Marched, Surface, capped_values
from surfrecon.extract.cells import Cells
from surfrecon.extract.creases import sample_numbers
from surfrecon.extract.field import Field
from surfrecon.extract.gaps import span_gaps
from surfrecon.extract.options import FACES_PER_AREA
from surfrecon.extract.refine import refine
from surfrecon.extract.trim import (
    CELL_STEPS,
    FILL,
    TRIM,
    find_regions,
    smoothed,
)
from surfrecon.mesh.halfedges import link, rim_edges
from surfrecon.mesh.handles import cut_handles
from surfrecon.mesh.measures import face_areas, vertex_normals
from surfrecon.mesh.repair import corners_of, grown
from surfrecon.mesh.topology import touching, vertex_groups
from surfrecon.spatial.boxes import box_distances, holds
from surfrecon.spatial.clusters import label_means
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots
from surfrecon.surface.blend import Closest

FEWEST_SAMPLES = 20  # that a separate part needs: fewer do not even fill one patch
_NOISY = 0.2  # spacings of noise, at which it needs twice as many
_LONGEST_LOOP = 16.0  # in spacings: a longer handle is larger than the patches, so they saw it
_MOST_EDGES = 100  # of a handle's loop, which bounds the search
_DOUBTFUL = 0.7  # 1 - the cosine between the normals, at some vertex of every false handle
_AROUND_DOUBT = 4  # edges from such vertices, within which its loop lies
_REAL_HANDLE = 0.45  # the most that a real handle's normals misfit the samples', over a plane's


class Settled(NamedTuple):
    """What a block cannot tell on its own."""

    unfilled: np.ndarray  # for each vertex of its seam, whether its region is cut away
    rim: np.ndarray  # the points of `find_rim` of all blocks, if the rim is to be pulled in
    rows: np.ndarray  # of its trimmed surface, around the gaps that it shares,
    places: np.ndarray  # and where these go when the gaps are spanned


class Piece(NamedTuple):
    """A block's share of the mesh, before the parts with too few samples are dropped."""

    vertices: np.ndarray
    faces: np.ndarray
    colors: np.ndarray | None
    quality: np.ndarray
    seam: np.ndarray  # a mask
    parts: np.ndarray  # of each vertex
    support: np.ndarray  # for each part, the block's samples that lie on it
    evidence: np.ndarray  # and how many exact samples on all its sides those are worth
    sheets: np.ndarray  # for each part, its area that is on no solid


def find_rim(surface: Surface) -> np.ndarray:
    """The points at which trimming ends a block's surface."""
    tails, heads = rim_edges(link(surface.faces, len(surface.vertices)))
    inner = ~(surface.seam[tails] & surface.seam[heads])
    return surface.vertices[np.union1d(tails[inner], heads[inner])]


def finish_block(
    open_field: Callable[[], Field],
    cells: Cells,
    box: np.ndarray,
    load: Callable[[], Marched],
    settled: Settled,
) -> Piece | None:
    """The piece of a marched block. None if nothing is left of it."""
    field, options, surface = open_field(), cells.options, load().trimmed(settled.unfilled)
    surface.vertices[settled.rows], rim = settled.places, settled.rim
    if len(rim) and len(surface.faces):
        # A trim under one spacing would eat into the sheet, so it is measured from the rim.
        margins = TRIM * cells.spacings(surface.closest.areas) - (options.trim or 0.0)
        margins = smoothed(margins, surface.faces, CELL_STEPS * ~surface.seam)
        surface = surface.clipped(margins - nearest(build_tree(rim), surface.vertices, 1)[1])
    if options.bounds is not None:
        for axis, side in np.ndindex(3, 2):
            outside = (surface.vertices[:, axis] - options.bounds[side, axis]) * (2 * side - 1)
            surface = surface.clipped(np.where(surface.closest.solid, -1.0, outside), exact=True)
    if not len(surface.faces):
        return None
    # Handles go first, since one that was to go on through the next block may be a blob's neck.
    surface = _without_false_handles(surface, cells)
    surface, parts, support, evidence = _likely_parts(surface, cells, box)
    shared = around_seam_gaps(surface, cells)
    vertices = spanned(surface, cells, surface.seam | shared)
    marched, faces, closest, colors, seam, sides = surface
    exempt = None
    if options.tolerance is not None:
        exempt = (vertices != marched).any(axis=1) | shared | _on_bounds(surface, cells)
    closest = closest._replace(areas=cells.spacings(closest.areas) ** 2)
    vertices, faces, sources = refine(
        partial(capped_values, field, cells),
        vertices,
        faces,
        closest,
        sides,
        locked=seam,
        exempt=exempt,
        tolerance=options.tolerance,
        even=bool(options.voxel_size) and options.tolerance is None,
        samples=cells.samples,
        colors=colors,
    )
    closest, colors = field.closest(vertices)
    quality = _quality(cells, closest)
    parts, first = parts[sources], faces[:, 0]
    areas = face_areas(vertices, faces) * ~closest.solid[first]
    sheets = np.bincount(parts[first], areas, len(support))
    return Piece(vertices, faces, colors, quality, seam[sources], parts, support, evidence, sheets)


def spanned(surface: Surface, cells: Cells, locked: np.ndarray) -> np.ndarray:
    """The vertices with the gaps drawn taut, but for those that are `locked` or on the bounds."""
    vertices, closest = surface.vertices, surface.closest
    closest = closest._replace(areas=cells.spacings(closest.areas) ** 2)
    return span_gaps(vertices, surface.faces, closest, locked | _on_bounds(surface, cells))


def _on_bounds(surface: Surface, cells: Cells) -> np.ndarray:
    """A mask of the vertices where the bounds cut or cap the surface."""
    if (bounds := cells.options.bounds) is None:
        return np.zeros(len(surface.vertices), bool)
    sizes = cells.sizes(cells.spacings(surface.closest.areas) ** 2)
    return box_distances(bounds, surface.vertices) > -sizes / 2


def around_seam_gaps(surface: Surface, cells: Cells) -> np.ndarray:
    """A mask of the vertices in the gaps that a seam runs through, and of those around them."""
    gaps, areas = surface.closest.gaps, surface.closest.areas
    depths = gaps - FILL * cells.spacings(surface.closest.areas)
    if not (chosen := surface.seam & (depths > 0)).any():
        return chosen
    regions = find_regions(surface.faces, depths)
    chosen = np.isin(regions, regions[chosen], kind="table")
    # An edge is about two thirds of a cell long, and the film needs three rings of measured ones.
    rings = 1.5 * FILL * np.median(np.sqrt(areas[chosen]) / surface.sides[chosen]) + 3
    return grown(surface.faces, chosen, round(rings))


def _quality(cells: Cells, closest: Closest) -> np.ndarray:
    """From 1 on measured surface to 0 on filled surface."""
    # Nineteen in twenty places of a randomly sampled surface lie within one spacing of a point.
    beyond = np.maximum(closest.gaps / cells.spacings(closest.areas) - 1, 0)
    return (1 / (1 + beyond**2)).astype(np.float32)


def _likely_parts(
    surface: Surface, cells: Cells, box: np.ndarray
) -> tuple[Surface, np.ndarray, np.ndarray, np.ndarray]:
    """The surface without the parts that are sure to go, and the `Piece`'s facts of its parts."""
    faces, count = surface.faces, len(surface.vertices)
    parts = vertex_groups(faces, np.ones(count, bool))
    if not parts.any() and np.isinf(box).all():
        return surface, parts, np.ones(1), np.ones(1)
    shared = corners_of(parts[surface.seam], parts.max() + 1)
    rows = _nearest_to_samples(surface.closest, cells, box)
    areas = surface.closest.areas[rows]
    # In cells wider than the spacing, a vertex stands for more than one sample.
    weights = np.hypot(2 / FACES_PER_AREA * surface.sides[rows] ** 2 / areas, 1)
    support = np.bincount(parts[rows], weights, len(shared))
    # A scrap may lie in the cells of a plain surface beside it, which say nothing for it. And a
    # sheet has but one side to be seen.
    weights = weights.clip(max=2 * np.maximum(2 / cells.faces_of(areas), 1))
    evidence = np.bincount(parts[rows], weights * (2 - surface.closest.solid[rows]), len(shared))
    # Around a few stray samples θ closes a blob, whose back no sample has seen. By the fourth
    # power, a solid that is only half seen needs sixteen times the samples.
    evidence = evidence * _seen_shares(surface, parts, cells) ** 4
    # A clump of false points is a blob with two sides, but nearly as noisy as it is wide.
    noise = label_means(parts, surface.closest.variances / surface.closest.areas, np.ones(count))
    evidence /= 1 + noise / _NOISY**2
    kept = shared | (evidence >= FEWEST_SAMPLES)
    kept[support.argmax()] = True
    if not kept.all():
        faces = faces.compress(touching(faces, kept[parts]), axis=0)
        surface = surface.changed(surface.vertices, faces, np.arange(count))
    return surface, parts[kept[parts]], support, evidence


def _seen_shares(surface: Surface, parts: np.ndarray, cells: Cells) -> np.ndarray:
    """For each part, the share of its vertices on a sheet, or near a sample that faces alike."""
    closest = surface.closest
    if not closest.solid.any():
        return np.ones(1)
    facing = dots(vertex_normals(surface.vertices, surface.faces), closest.normals) > 0
    seen = ~closest.solid | facing & (closest.gaps < cells.spacings(closest.areas))
    return np.bincount(parts, seen) / np.bincount(parts)


def _nearest_to_samples(closest: Closest, cells: Cells, box: np.ndarray) -> np.ndarray:
    """For each of the block's samples that lies on the surface, its nearest vertex.

    Only those that have the sample as their closest are considered.
    """
    rows = sample_numbers(closest)[0]
    rows = rows[closest.gaps[rows] < cells.spacings(closest.areas[rows])]
    return rows[holds(box, cells.grid.places(closest.points.take(rows, axis=0)))]


def _without_false_handles(surface: Surface, cells: Cells) -> Surface:
    """Cut the short handles along which the mesh's normals disagree with the samples'."""
    vertices, faces, closest = surface.vertices, surface.faces, surface.closest
    cosines = dots(vertex_normals(vertices, faces), closest.normals)
    # Noise turns normals every way, so that a few of them can suit a handle by chance.
    misfits = 1 - cosines + closest.variances / closest.areas
    doubted = grown(faces, misfits > _DOUBTFUL, _AROUND_DOUBT)
    # Nor is a handle false if it is as large as the whole of a sparse shape.
    edges = min(_LONGEST_LOOP, np.sqrt(cells.samples) / 2) * np.sqrt(closest.areas)
    longest = (edges / cells.sizes(closest.areas)).clip(4, _MOST_EDGES).astype(np.int32) * doubted

    def is_false(loop: np.ndarray) -> bool:
        # The mean cosine of the plane that suits the samples best.
        plane = np.linalg.norm(closest.normals[loop].mean(axis=0))
        return bool(misfits[loop].mean() > _REAL_HANDLE * (1 - plane))

    cut = cut_handles(vertices, faces, longest, is_false, surface.seam)
    return surface if len(cut[0]) == len(vertices) else surface.changed(*cut)
