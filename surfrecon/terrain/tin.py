"""A lean TIN by greedy insertion (Garland and Heckbert 1995), cut exactly at an outline.

Each round triangulates the vertices so far, and gives every triangle that misses h by more than
the tolerance a vertex at its worst sample. A piece of outline that the Delaunay triangulation
lacks is halved until it has it.

Windows are meshed apart. The vertices on the edge between two depend only on that edge, so the
windows join without cracks.
"""

from functools import partial

import numpy as np
import shapely

from surfrecon.errors import InputError
from surfrecon.mesh.render import z_buffer
from surfrecon.mesh.topology import drop_unused
from surfrecon.terrain.kriging import Kriging
from surfrecon.terrain.windows import Each, Window, window_over

_WELD = 1e-5  # in cells: closer vertices are one
_MOST_HALVINGS = 30


def lean_tin(
    model: Kriging, outline: shapely.Geometry, tolerance: float, step: float, each: Each
) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and upward faces that are within `tolerance` of h on a lattice of this `step`."""
    from scipy.spatial import cKDTree

    work = partial(_mesh_window, model, outline, tolerance)
    # Large windows have few seams, along which a TIN needs vertices that it could do without.
    pieces = list(each("Triangulating", work, window_over(outline, step).parts(2)))
    firsts = np.cumsum([0] + [len(vertices) for vertices, _ in pieces])
    vertices = np.concatenate([vertices for vertices, _ in pieces])
    faces = np.concatenate(
        [faces + first for (_, faces), first in zip(pieces, firsts, strict=False)]
    )
    twins = cKDTree(vertices[:, :2]).query_pairs(_WELD * step, output_type="ndarray")
    names = np.arange(len(vertices), dtype=np.int32)
    np.minimum.at(names, twins[:, 1], twins[:, 0])
    faces = names[faces]
    faces, kept = drop_unused(faces[(faces != faces[:, [1, 2, 0]]).all(axis=1)], len(vertices))
    return vertices[kept], faces


def _mesh_window(
    model: Kriging, outline: shapely.Geometry, tolerance: float, window: Window
) -> list[np.ndarray]:
    from scipy.spatial import Delaunay

    piece, step = window.clip(outline), window.cell_size
    if not piece.area > (_WELD * step) ** 2:
        return [np.empty((0, 3)), np.empty((0, 3), np.int32)]
    vertices, edges = _rim(model, piece, tolerance, step)
    # A sample that hugs the outline would make a sliver. The rim has samples of its own.
    sampled = window.inside(piece.buffer(-0.3 * step, quad_segs=1))
    samples, cells = _on_ground(model, window.centres()[sampled]), np.flatnonzero(sampled)
    heights, origin, halvings = samples[:, 2].copy(), [*window.centres()[0, 0], 0], 0
    while True:
        faces = Delaunay((vertices - origin)[:, :2]).simplices
        if (lacking := ~_has_edges(faces, edges)).any():
            if (halvings := halvings + 1) > _MOST_HALVINGS:
                x, y = vertices[edges[lacking][0, 0], :2]
                raise InputError(f"the outline all but touches itself near ({x:.9g}, {y:.9g})")
            middles = np.arange(lacking.sum()) + len(vertices)
            halves = (np.column_stack([ends, middles]) for ends in edges[lacking].T)
            added = _on_ground(model, vertices[edges[lacking], :2].mean(axis=1))
            vertices, edges = np.vstack([vertices, added]), np.vstack([edges[~lacking], *halves])
            continue
        # In these units the samples lie at whole columns and rows, like the pixels of a picture.
        drawn, holders = z_buffer((vertices - origin) / [step, -step, 1], faces, window.shape)
        misses = np.abs(drawn.take(cells) - heights)
        if not len(worst := _worst(holders.take(cells), misses, tolerance)):
            break
        vertices, halvings = np.vstack([vertices, samples[worst]]), 0
        heights[worst] = np.nan  # A vertex is never added twice, however small the tolerance.
    # Rounding can leave a triangle of no width between three vertices on one straight edge.
    sides = np.diff(vertices[faces[:, [0, 1, 2, 0]], :2] @ [1, 1j])
    widths = (sides[:, 0].conj() * sides[:, 1]).imag / np.abs(sides).max(axis=1)
    inside = shapely.contains_xy(piece, *vertices[faces, :2].mean(axis=1).T)
    return [vertices, faces[inside & (widths > 0.1 * _WELD * step)]]


def _rim(
    model: Kriging, piece: shapely.Geometry, tolerance: float, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """The outline's vertices and edges: its corners, and what its profile needs besides."""
    corners, rings = shapely.get_coordinates(
        shapely.get_rings(shapely.get_parts(piece)), return_index=True
    )
    corners = corners @ [1, 1j]
    # Sorted ends make two windows sample their common edge alike.
    ends = np.sort(np.column_stack([corners[:-1], corners[1:]])[rings[:-1] == rings[1:]], axis=1)
    counts = np.ceil(np.abs(ends[:, 1] - ends[:, 0]) / step + 0.37).astype(int) + 1
    sides, rows = np.arange(len(ends)).repeat(counts), np.arange(counts.sum())
    shares = (rows - (np.cumsum(counts) - counts)[sides]) / (counts - 1)[sides]
    places = np.where(shares < 1, ends[sides, 0] + shares * np.diff(ends)[sides, 0], ends[sides, 1])
    points, kept = _on_ground(model, np.column_stack([places.real, places.imag])), shares % 1 == 0
    while True:
        misses = np.abs(points[:, 2] - np.interp(rows, rows[kept], points[kept, 2]))
        if not len(worst := _worst(np.cumsum(kept), misses, tolerance)):
            break
        kept[worst] = True
    _, firsts, names = np.unique(places[kept], return_index=True, return_inverse=True)
    edges = np.column_stack([names[:-1], names[1:]])[np.diff(sides[kept]) == 0]
    lengths = np.abs(np.diff(places[kept][firsts][edges]))[:, 0]
    return points[kept][firsts], edges[lengths > _WELD * step]


def _worst(groups: np.ndarray, misses: np.ndarray, tolerance: float) -> np.ndarray:
    """The row of the largest miss of each group that has one over the tolerance."""
    rows = np.flatnonzero(misses > tolerance)
    largest = np.zeros(groups.max(initial=0) + 1)
    np.maximum.at(largest, groups[rows], misses[rows])
    rows = rows[misses[rows] == largest[groups[rows]]]
    return rows[np.unique(groups[rows], return_index=True)[1]]


def _has_edges(faces: np.ndarray, edges: np.ndarray) -> np.ndarray:
    sides = np.stack([faces, faces[:, [1, 2, 0]]], axis=-1).reshape(-1, 2)
    return np.isin(np.sort(edges, axis=1) @ [1 << 32, 1], np.sort(sides, axis=1) @ [1 << 32, 1])


def _on_ground(model: Kriging, places: np.ndarray) -> np.ndarray:
    return np.column_stack([places, model.heights(places)])
