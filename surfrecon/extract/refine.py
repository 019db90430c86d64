"""From a marched mesh to a lean, sharp and sound one, with faces where the shape needs them."""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon.extract.creases import FARTHEST, sharpened
from surfrecon.extract.marching import Function
from surfrecon.extract.subdivide import Target, subdivided
from surfrecon.mesh.mesh import Mesh
from surfrecon.mesh.simplify import simplify_within
from surfrecon.mesh.smoothing import relax
from surfrecon.mesh.undo import Simplified
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.triples import dot, face_normal
from surfrecon.spatial.vectors import dots, spread_rows
from surfrecon.surface.blend import Closest

# The error that a collapse may make on a face as large as a sample's area. With these three, the
# mean distance from the true surface rises by a few percent.
_NOISE = 0.5  # of the sample's noise
_SPACING = 0.01  # of its spacing: θ is unsure between the samples even if they are exact
_BENDING = 0.2  # of its spacing, for each radian that the surface turns within it
_MEASURED = 1.5  # spacings from a sample, beyond which the mesh spans a gap and need not follow θ
_GAIN = 0.85  # the middle of a chord sags more than the chord does on average
_DEEPEST = 0.15  # of its length: the sag of a chord across a crease
_SHADES = 24  # of 255: the change in colour that an edge may bridge


def refine(
    field: Function,
    vertices: np.ndarray,
    faces: np.ndarray,
    closest: Closest,
    *,
    locked: np.ndarray | None = None,
    exempt: np.ndarray | None = None,
    tolerance: float | None = None,
    even: bool = False,
    coarseness: float = 1.0,
    colors: np.ndarray | None = None,
) -> Simplified:
    """A mesh of `field` = 0 with as few faces as the tolerance allows, none of which cross.

    closest: the sample nearest to each vertex.
    locked: a mask of the vertices that must stay as they are, such as those of a seam.
    exempt: a mask of the vertices to which the tolerance does not apply, as in a exempt gap.
    tolerance: the most that the result may depart from the surface. By default it follows the
        noise and spacing of the samples.
    even: keep all the faces.
    coarseness: a factor on the default tolerance.
    colors: (n, 3) of the vertices. By default, faces stay small where these vary.
    """
    if not len(faces):
        return Simplified(vertices[:0], faces, np.arange(0))
    locked = np.zeros(len(vertices), bool) if locked is None else locked
    spacings, normals = np.sqrt(closest.areas), Mesh(vertices, faces).normals
    free = ~locked & (closest.gaps < _MEASURED * spacings)
    wanted = vertices - _sags(field, vertices, faces, free)[:, None] * normals
    if tolerance is not None:
        free &= FARTHEST * spacings <= tolerance
    bends = _bends(vertices, faces, normals, spacings)
    wanted, rounded = sharpened(wanted, faces, bends, closest, free), wanted
    if even:
        return simplify_within(
            wanted, faces, spacings, strict=False, locked=True, fallback=vertices
        )
    if tolerance is not None:
        exempt = np.zeros(len(vertices), bool) if exempt is None else exempt
        # The simplifier gets what the marched faces leave of the tolerance. Where they stray too
        # far already, it may err as much again: that removes the slivers, which would fold if
        # they were subdivided.
        used = _departures(field, wanted, faces) * ~exempt
        left = np.maximum(tolerance - used, used)
        lean = simplify_within(wanted, faces, left, strict=True, locked=locked, fallback=vertices)
        return subdivided(
            lean, Target(field, tolerance, _among(vertices, exempt)), spacings, locked
        )
    bends[(wanted != rounded).any(axis=1)] = 0  # A crease is made of planes, and is sure.
    unresolved = (_SPACING**2 + _BENDING**2 * bends) * closest.areas
    errors = coarseness * np.sqrt(_NOISE**2 * closest.variances + unresolved)
    return simplify_within(
        wanted,
        faces,
        errors * np.sqrt(spacings),
        strict=False,
        locked=locked,
        longest=np.inf if colors is None else _even_reach(colors, faces, spacings),
        fallback=vertices,
    )


def _departures(field: Function, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """For each vertex, about how far it or the centre of any of its faces lies from the surface."""
    departures = np.abs(field(vertices))
    a, b, c = (vertices.take(corner, axis=0) for corner in faces.T)
    centres = np.abs(field((a + b + c) / 3))
    np.maximum.at(departures, faces.ravel(), centres.repeat(3))
    return np.nan_to_num(departures)


def _among(vertices: np.ndarray, chosen: np.ndarray) -> Function:
    """The function that tells for any places whether the nearest vertex is a `chosen` one."""
    if not chosen.any():
        return lambda places: np.zeros(len(places), bool)
    tree = build_tree(vertices)
    return lambda places: chosen[tree.order[nearest(tree, places, 1)[0][:, 0]]]


def _bends(
    vertices: np.ndarray, faces: np.ndarray, normals: np.ndarray, spacings: np.ndarray
) -> np.ndarray:
    """The variance of the normals within about a spacing of each vertex."""
    tails, heads = faces[spread_rows(len(faces), 1000), :2].T
    edges = np.linalg.norm(vertices[tails] - vertices[heads], axis=1) / spacings[tails]
    # Smoothing spreads by the square root of its steps.
    means = relax(normals, faces, int(np.clip(1.5 / np.median(edges) ** 2, 2, 16)))
    return np.maximum(1 - dots(means, means), 0)


def _even_reach(colors: np.ndarray, faces: np.ndarray, spacings: np.ndarray) -> np.ndarray:
    """How far from each vertex the colour stays about the same.

    The colour's spread around the vertex is taken for its change over one spacing. Faces that are
    smaller than that show nothing more.
    """
    colors = relax(colors, faces, 2)  # the camera's noise is not worth any faces
    means = relax(np.column_stack([colors, dots(colors, colors)]), faces, 2)
    spread = np.sqrt(np.maximum(means[:, 3] - dots(means[:, :3], means[:, :3]), 1e-9) / 3)
    return spacings * np.maximum(_SHADES / 2 / spread, 1)


def _sags(field: Function, vertices: np.ndarray, faces: np.ndarray, free: np.ndarray) -> np.ndarray:
    """How far each `free` vertex must go inward for its faces to straddle the surface.

    Marching cubes puts corners near the surface, which leaves each face a chord on its inner side.
    """
    # The largest face of each vertex is enough to measure that by, and they are a third of all.
    largest, sizes = np.zeros(len(vertices), np.int64), np.zeros(len(vertices))
    _largest_faces(vertices, faces, largest, sizes)
    rows = np.flatnonzero(np.bincount(largest[free]))
    chosen = faces.take(rows, axis=0)
    a, b, c = (vertices.take(corner, axis=0) for corner in chosen.T)
    values = np.nan_to_num(field((a + b + c) / 3)) if len(rows) else np.zeros(0)
    sums, counts = (
        np.bincount(chosen.ravel(), part, len(vertices)) for part in (values.repeat(3), None)
    )
    moves = _GAIN * sums / np.maximum(counts, 1)
    # No chord sags by a large part of its length. Such a face has left θ to span a gap.
    return moves * free * np.clip(2 - np.abs(moves) / (_DEEPEST * np.sqrt(sizes) + 1e-300), 0, 1)


@uncounted
def _largest_faces(
    vertices: np.ndarray, faces: np.ndarray, largest: np.ndarray, sizes: np.ndarray
) -> None:
    """For each vertex, its largest face and twice that face's area."""
    for face in range(len(faces)):
        normal = face_normal(vertices, faces[face, 0], faces[face, 1], faces[face, 2])
        size = np.sqrt(dot(normal, normal))
        for corner in range(3):
            if size > sizes[faces[face, corner]]:
                largest[faces[face, corner]], sizes[faces[face, corner]] = face, size
