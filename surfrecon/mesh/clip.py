"""Cut a mesh to a box, plane by plane, and cap its solids by constrained Delaunay triangulation."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from surfrecon.errors import InputError, InputWarning
from surfrecon.mesh.halfedges import link, rim_edges
from surfrecon.mesh.measures import face_areas
from surfrecon.mesh.repair import unsound_faces
from surfrecon.mesh.topology import drop_unused, topology, touching
from surfrecon.spatial.boxes import longest_side
from surfrecon.spatial.graph import components

# No edge that a cut makes is much shorter than this share of the mesh's size. That is about 200
# steps of single precision, so that rounding to STL leaves every face its area.
_CLEARANCE = 2e-5
_CRUMB = 1e-4  # of the largest part's area, so about a hundredth as wide


class Piece(NamedTuple):
    """What is left of a mesh."""

    table: np.ndarray  # (n, k): positions, then values that vary linearly along edges
    faces: np.ndarray
    rows: np.ndarray  # (n,) the nearest vertex of the uncut mesh
    capped: bool = True  # whether every cut through a solid was closed


class _Limits(NamedTuple):
    clearance: float  # a vertex this near to a plane counts as outside it
    shortest: float  # a shorter edge of a cut is merged into a point


def checked_box(box: ArrayLike) -> np.ndarray:
    """The (2, 3) corners of a box that may be unbounded."""
    try:
        corners = np.array(box, np.float64).reshape(2, 3)
    except (TypeError, ValueError):
        raise InputError(f"clip must be two corners (low, high) of x, y, z, not {box!r}") from None
    if not (corners[0] < corners[1]).all():
        raise InputError(
            "clip must give the low corner and then the high one, with low < high on every axis"
        )
    return corners


def nothing_left(what: str, points: np.ndarray) -> InputError:
    """The error for a box that misses `points`."""
    low, high = (" ".join(f"{x:.7g}" for x in end) for end in (points.min(0), points.max(0)))
    return InputError(
        f"the clip leaves nothing: {what} lies from {low} to {high}; give a box that holds some of "
        "it, in the scan's own coordinates"
    )


def clip(table: np.ndarray, faces: np.ndarray, box: np.ndarray, solid: bool) -> Piece:
    """The part of a mesh inside `box`. The first three columns of `table` are its vertices.

    `solid` tells that the whole mesh is closed and faces outward, as the result then must.
    """
    sides = np.linalg.norm(table[faces[:, 0], :3] - table[faces[:, 1], :3], axis=1)
    if not len(sides):
        raise InputError("the mesh has no faces to clip")
    clearance = min(_CLEARANCE * longest_side(table[:, :3]), np.median(sides) / 20)
    # Where an edge of the box grazes the surface, the cut has details as small as the clearance.
    # Merging their points can then fold a face, and another choice of the two limits does not.
    tries = [_Limits(k * clearance, k * clearance / less) for k in (1, 4, 16) for less in (1, 50)]
    for limits in tries:
        piece = _cut_all(table, faces, box, limits)
        vertices = piece.table[:, :3]
        on_box = (vertices[:, None] == box).any(axis=(1, 2))
        near = piece.faces[touching(piece.faces, on_box)]
        shape = topology(piece.faces, len(vertices))
        whole = piece.capped and (shape.closed if solid else shape.genus is not None)
        if whole and not unsound_faces(vertices, near).any():
            return piece
    message = "the clip leaves a gap or crossing faces; if the mesh had none, move the box a little"
    warnings.warn(message, InputWarning, stacklevel=3)
    return _cut_all(table, faces, box, tries[0])


def _cut_all(table: np.ndarray, faces: np.ndarray, box: np.ndarray, limits: _Limits) -> Piece:
    piece = Piece(table, faces, np.arange(len(table)))
    for (side, axis), level in np.ndenumerate(box):
        if ((1 - 2 * side) * (piece.table[:, axis] - level) < 0).any():
            piece = _cut(piece, box, side, axis, limits)
        if not len(piece.faces):
            raise nothing_left("the mesh", table[:, :3])
    return _without_crumbs(piece, box)


def _without_crumbs(piece: Piece, box: np.ndarray) -> Piece:
    """The piece without the tips of bumps that the cuts have shaved off."""
    vertices, faces = np.ascontiguousarray(piece.table[:, :3]), piece.faces
    parts = components(len(vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())
    cut = np.bincount(parts, (vertices[:, None] == box).any(axis=(1, 2))) > 0
    areas = np.bincount(parts[faces[:, 0]], face_areas(vertices, faces), len(cut))
    if not (crumbs := cut & (areas < _CRUMB * areas.max())).any():
        return piece
    faces, kept = drop_unused(faces[~crumbs[parts[faces[:, 0]]]], len(vertices))
    return Piece(piece.table[kept], faces, piece.rows[kept], piece.capped)


def _cut(piece: Piece, box: np.ndarray, side: int, axis: int, limits: _Limits) -> Piece:
    """Keep what lies behind one side of the box."""
    table, faces, rows, capped = piece
    level, inward = box[side, axis], 1 - 2 * side
    depths = inward * (table[:, axis] - level)
    # A vertex on or near the plane counts as a little outside, so that no cut passes through one.
    inside = depths > limits.clearance
    depths = np.where(inside, depths, np.minimum(depths, -limits.clearance))
    kept = inside[faces].sum(axis=1)
    split, tips = faces[(kept == 1) | (kept == 2)], kept[(kept == 1) | (kept == 2)] == 1
    # Corner a of each split face is the one that is alone on its side.
    first = np.argmax(inside[split] == tips[:, None], axis=1)
    a, b, c = (split[np.arange(len(split)), (first + k) % 3].astype(np.int64) for k in range(3))
    keys = np.r_[np.minimum(a, b), np.minimum(a, c)] * len(table)
    keys, cuts = np.unique(keys + np.r_[np.maximum(a, b), np.maximum(a, c)], return_inverse=True)
    start, end = np.divmod(keys, len(table))
    share = depths[start] / (depths[start] - depths[end])
    new = table[start] + share[:, None] * (table[end] - table[start])
    new[:, axis] = level
    ab, ac = _merge_close(new[:, :3], cuts.reshape(2, -1), limits.shortest, box) + len(table)
    table, rows = np.vstack([table, new]), np.r_[rows, rows[np.where(share < 0.5, start, end)]]
    rim = np.where(tips, [ac, ab], [ab, ac])[:, _in_solids(faces, len(inside))[a] & (ab != ac)]
    parts = [
        faces[kept == 3],
        np.column_stack([a, ab, ac])[tips],
        _halves(table[:, :3], np.column_stack([ab, b, c, ac])[~tips]),
    ]
    # Seen from outside, these two axes run as x and y do.
    for cap in _caps(table[:, [(axis + inward * 2) % 3, (axis + inward) % 3]], *rim):
        parts, capped = parts + ([] if cap is None else [cap]), capped and cap is not None
    faces = np.vstack(parts)
    faces, used = drop_unused(faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)], len(table))
    return Piece(table[used], faces, rows[used], capped)


def _merge_close(
    points: np.ndarray, edges: np.ndarray, shortest: float, box: np.ndarray
) -> np.ndarray:
    """The (2, k) `edges` of a cut, after those that are too short have shrunk to one point."""
    short = np.linalg.norm(points[edges[0]] - points[edges[1]], axis=1) < shortest
    loops = components(len(points), *edges)
    # A loop needs three edges to stay a loop.
    short &= np.bincount(loops[edges[0]], ~short)[loops[edges[0]]] >= 3
    groups = components(len(points), *edges[:, short])
    # The point that stays is the one on the most sides of the box, so that earlier caps stay flat.
    order = np.argsort(-(points[:, None] == box).sum(axis=(1, 2)), kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]][groups[edges]]


def _halves(vertices: np.ndarray, quads: np.ndarray) -> np.ndarray:
    """Two triangles for each convex quadrilateral, along its shorter diagonal."""
    diagonals = np.linalg.norm(vertices[quads[:, :2]] - vertices[quads[:, 2:]], axis=2)
    quads = np.where(diagonals[:, :1] <= diagonals[:, 1:], quads, np.roll(quads, 1, axis=1))
    return np.vstack([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])


def _in_solids(faces: np.ndarray, vertex_count: int) -> np.ndarray:
    """For each vertex, whether its part of the mesh has no rim."""
    parts = components(vertex_count, faces[:, :2].ravel(), faces[:, 1:].ravel())
    return ~np.isin(parts, parts[rim_edges(link(faces, vertex_count))[0]])


def _caps(places: np.ndarray, tails: np.ndarray, heads: np.ndarray) -> Iterator[np.ndarray | None]:
    """Triangles that fill the loops of edges in a plane, which have the solid on their left.

    A loop that runs clockwise is a hole. One that lies in no other is a room, and stays open.
    An outline that crosses itself gives None.
    """
    import shapely

    places = places - places[tails[:1]].sum(axis=0)
    loops = _loops(dict(zip(tails.tolist(), heads.tolist(), strict=True)))
    shapes = [shapely.Polygon(places[loop]) for loop in loops]
    outer = [k for k in np.argsort(shapely.area(shapes)) if shapes[k].exterior.is_ccw]
    holes: dict[int, list[int]] = {k: [] for k in outer}
    smallest_first = shapely.STRtree([shapes[k] for k in outer])
    for k in sorted(set(range(len(loops))) - set(outer)):
        if len(around := smallest_first.query(shapes[k], "within")):
            holes[outer[around.min()]].append(k)
    for k, inner in holes.items():
        outline = shapely.Polygon(places[loops[k]], [places[loops[hole]] for hole in inner])
        if not outline.is_valid:
            yield None
            continue
        triangles = shapely.orient_polygons(shapely.constrained_delaunay_triangles(outline))
        corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
        rows = np.concatenate([loops[ring] for ring in (k, *inner)])
        order = np.argsort(keys := places[rows] @ [1, 1j])
        yield rows[order[np.searchsorted(keys[order], corners @ [1, 1j])]]


def _loops(following: dict[int, int]) -> list[list[int]]:
    """The cycles of a map from each vertex to the next."""
    loops = []
    for start in list(following):
        loop = [start]
        while loop[-1] in following:
            loop.append(following.pop(loop[-1]))
        if len(loop) > 3:
            loops.append(loop[:-1])
    return loops
