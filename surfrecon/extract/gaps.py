"""Span the gaps of a scan like a soap film: a harmonic map (Pinkall and Polthier 1993).

Across a gap θ carries on the slope at its rim. That is right for a small hole in a curved surface,
but it puts a dome on a bin and a pit in a lake. So each gap is drawn from θ towards the film on its
rim, the further the higher θ would bulge and the more nearly the rim lies in a plane.
"""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon.mesh.halfedges import link, rim_edges, rim_vertices
from surfrecon.mesh.repair import (
    corners_of,
    grown,
    moved_safely,
    unsound_faces,
    untangled,
)
from surfrecon.mesh.smoothing import relax
from surfrecon.mesh.topology import drop_unused, touching, vertex_groups
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, unit
from surfrecon.surface.blend import Closest

# Lengths here are in local spacings.
_EMPTY = 3.0  # random sampling leaves no place this far from a point
_OVERHANG = 0.6  # by which a surface reaches past its outermost points, on average
_TAUT = 2.6  # the bulge over a plane rim from which a gap is all film
_WARPED = 6.0  # times higher, the same for the most warped rim
_LEAST_RISE = 0.08  # of the radius: θ strays this much over a wide gap, even from a level rim
_IRONING = 12  # steps of smoothing along a rim, which reach over about three edges
_SLACK = 0.02  # a share of the film that is not worth solving for


def span_gaps(
    vertices: np.ndarray, faces: np.ndarray, closest: Closest, locked: np.ndarray | None = None
) -> np.ndarray:
    """The vertices, with those in gaps drawn taut. No face crosses another that did not before.

    `closest` holds the sample nearest to each vertex. The mesh's rim and `locked` vertices stay.
    """
    unseen = _unseen(vertices, faces, closest)
    if not unseen.any():
        return vertices
    nearby, rows = drop_unused(faces[touching(faces, grown(faces, unseen, 2))], len(vertices))
    free = np.ones(len(rows), bool) if locked is None else ~locked[rows]
    free &= ~rim_vertices(nearby, len(rows))
    shares = _tautness(vertices[rows], nearby, free & unseen[rows], closest.select(rows))
    if not (shares > _SLACK).any():
        return vertices
    wanted = vertices.copy()
    wanted[rows] = _drawn_taut(vertices[rows], nearby, free, shares * (shares > _SLACK))
    moved = (wanted != vertices).any(axis=1)
    if not unsound_faces(wanted, faces, moved).any():
        return wanted
    # A film folds where its rim juts in, which smoothing mends. If it meets a wall, it stops short.
    return moved_safely(vertices, faces, untangled(wanted, faces, locked, moved))


def _drawn_taut(
    vertices: np.ndarray, faces: np.ndarray, free: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The vertices, moved their share of the way to the film. Only `free` ones may follow them."""
    inside = shares > 0
    patches = faces[touching(faces, inside)]
    tails, heads = rim_edges(link(patches, len(vertices)))
    # The rim zigzags between the outermost points, which would give the film a saw edge. So it is
    # straightened, and the measured surface just behind it gives way.
    on_rim = corners_of(tails, len(vertices))
    places = relax(vertices, np.column_stack([tails, heads, heads]), _IRONING, on_rim & free)
    loose = grown(faces, inside, 2) & free & ~on_rim
    around, rows = drop_unused(faces[touching(faces, loose)], len(vertices))
    places[rows] = _film(vertices[rows], around, loose[rows], places[rows])
    for _ in range(2):
        np.maximum.at(shares, faces.ravel(), shares[faces].max(axis=1).repeat(3))
    return vertices + shares[:, None] * (places - vertices)


def _unseen(vertices: np.ndarray, faces: np.ndarray, closest: Closest) -> np.ndarray:
    """A mask of the vertices in gaps, right up to the rim: those inside large empty balls."""
    spacings = np.sqrt(closest.areas)
    unseen, radii = closest.gaps > _EMPTY * spacings, closest.gaps - _OVERHANG * spacings
    if unseen.any():
        regions = _regions(faces, radii > 0)
        rows = np.flatnonzero(np.isin(regions, regions[unseen], kind="table") & ~unseen)
        tree = build_tree(vertices[unseen])
        centres, distances = nearest(tree, vertices[rows], 1)
        unseen[rows] = distances < radii[unseen][tree.order[centres[:, 0]]]
    return unseen


def _regions(faces: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Number the connected groups of `chosen` vertices from 1. The others get 0."""
    return chosen * (1 + vertex_groups(faces, chosen))


def _tautness(
    vertices: np.ndarray, faces: np.ndarray, free: np.ndarray, closest: Closest
) -> np.ndarray:
    """For each `free` vertex, the film's share in its gap, from 0 to 1, as the rim suggests."""
    regions = _regions(faces, free)
    gaps, count = regions[faces].max(axis=1), regions.max() + 1
    a, b, c = vertices[faces.T]
    # The sum of the faces' vector areas is that of any surface with the same rim.
    spans = np.column_stack([np.bincount(gaps, part, count) for part in np.cross(b - a, c - a).T])
    radii, facing = np.sqrt(np.linalg.norm(spans, axis=1) / (2 * np.pi)), unit(spans)
    around, corners = np.nonzero(~free[faces] & (gaps > 0)[:, None])
    gaps, rim = gaps[around], faces[around, corners]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(gaps, values, count) / np.maximum(np.bincount(gaps, None, count), 1)

    spacings = mean(np.sqrt(closest.areas[rim])) + 1e-300
    heights = dots(vertices[rim], facing[gaps])
    warps = np.sqrt(mean((heights - mean(heights)[gaps]) ** 2))
    # A ball's cap that leaves its rim at an angle α rises by tan(α/2) of the rim's radius.
    turns = np.arccos(mean(dots(closest.normals[rim], facing[gaps])).clip(-1, 1))
    bulges = radii * np.maximum(np.tan(turns / 2), _LEAST_RISE)
    # A plane rim tells of a floor, a lid or water. A warped one is a shadow on a curved shape.
    taut = _TAUT * np.clip(5 * warps, spacings, _WARPED * spacings)
    return free * (np.minimum(bulges, taut) / taut)[regions] ** 4


def _film(
    vertices: np.ndarray, faces: np.ndarray, free: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """The harmonic map of a mesh that takes all but its `free` vertices to their `places`."""
    tails, heads = np.roll(faces, -1, axis=1).ravel(), np.roll(faces, 1, axis=1).ravel()
    u, v = vertices[tails] - vertices[faces.ravel()], vertices[heads] - vertices[faces.ravel()]
    # Cotangent weights, kept positive: the film then stays within the hull of its rim.
    weights = (dots(u, v) / (np.linalg.norm(np.cross(u, v), axis=1) + 1e-300)).clip(0.1, 3)
    totals = np.bincount(np.r_[tails, heads], np.tile(weights, 2), len(vertices))
    scales = (free / (totals + 1e-300))[:, None].repeat(3, axis=1)

    def pulls(ends: np.ndarray) -> np.ndarray:
        result = np.zeros_like(ends)
        _add_pulls(ends, tails, heads, weights, result)
        return result

    # Conjugate gradients, for the three coordinates at once.
    film, residual = places.copy(), pulls(places)
    step = scales * residual
    size = first = np.einsum("ij,ij", residual, step)
    while size > 1e-10 * first:
        change = pulls(step)
        length = size / -np.einsum("ij,ij", step, change)
        film += length * step
        residual += length * change
        scaled = scales * residual
        size, before = np.einsum("ij,ij", scaled, residual), size
        step = scaled + size / before * step
    return film


@uncounted
def _add_pulls(
    places: np.ndarray, tails: np.ndarray, heads: np.ndarray, weights: np.ndarray, pulls: np.ndarray
) -> None:
    for edge in range(len(tails)):
        for axis in range(3):
            pull = weights[edge] * (places[heads[edge], axis] - places[tails[edge], axis])
            pulls[tails[edge], axis] += pull
            pulls[heads[edge], axis] -= pull
