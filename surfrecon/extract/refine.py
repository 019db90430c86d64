"""From a marched mesh to a lean, sharp and sound one, with faces where the shape needs them."""

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon._support.parallel import map_blocks, together
from surfrecon.extract.creases import FARTHEST, Creases, find_creases, sharpened
from surfrecon.extract.detail import allowed_errors, even_reach
from surfrecon.extract.marching import Function
from surfrecon.extract.subdivide import Target, subdivided
from surfrecon.mesh.measures import vertex_normals
from surfrecon.mesh.repair import corners_of
from surfrecon.mesh.simplify import simplify_within
from surfrecon.mesh.smoothing import relax
from surfrecon.mesh.undo import Simplified
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.triples import dot, face_normal
from surfrecon.spatial.vectors import dots, spread_rows
from surfrecon.surface.blend import Closest

_MEASURED = 1.5  # spacings from a sample, beyond which the mesh spans a gap and need not follow θ
_WIDE = 1.3  # spacings, from which a cell is wide
_GAIN = 0.85  # the middle of a chord sags more than the chord does on average
_DEEPEST = 0.15  # of its length: the sag of a chord across a crease


def refine(
    field: Function,
    vertices: np.ndarray,
    faces: np.ndarray,
    closest: Closest,
    sides: np.ndarray,
    *,
    locked: np.ndarray | None = None,
    exempt: np.ndarray | None = None,
    tolerance: float | None = None,
    even: bool = False,
    samples: float = np.inf,
    colors: np.ndarray | None = None,
) -> Simplified:
    """A mesh of `field` = 0 with as few faces as the tolerance allows, none of which cross.

    closest: the sample nearest to each vertex.
    sides: of the cell that each vertex comes from.
    locked: a mask of the vertices that must stay as they are, such as those of a seam.
    exempt: a mask of the vertices to which the tolerance does not apply, as in a spanned gap.
    tolerance: the most that the result may depart from the surface. By default it follows the
        noise and spacing of the samples.
    even: keep all the faces.
    samples: how many the whole surface has.
    colors: (n, 3) of the vertices. By default, faces stay small where these vary.
    """
    if not len(faces):
        return Simplified(vertices[:0], faces, np.arange(0))
    locked = np.zeros(len(vertices), bool) if locked is None else locked
    spacings, normals = np.sqrt(closest.areas), vertex_normals(vertices, faces)
    free = ~locked & (closest.gaps < _MEASURED * spacings)

    def straddling() -> np.ndarray:
        # Far from the samples θ is no true distance, so a wide cell puts its vertices a little off.
        wanted, wide = vertices.copy(), np.flatnonzero(free & (sides > _WIDE * spacings))
        heights = np.nan_to_num(field(vertices.take(wide, axis=0)))
        limits = _DEEPEST * sides[wide]
        wanted[wide] -= np.clip(heights, -limits, limits)[:, None] * normals.take(wide, axis=0)
        wanted -= _sags(field, wanted, faces, free)[:, None] * normals
        return wanted

    def creased() -> tuple[np.ndarray, Creases | None]:
        bends = _bends(faces, normals, spacings / sides)
        near = True if tolerance is None else FARTHEST * spacings <= tolerance
        return bends, find_creases(bends, closest, free & near)

    wanted, (bends, creases) = together(straddling, creased)
    if creases:
        wanted, rounded = sharpened(wanted, faces, creases), wanted
        moved = (wanted[creases.band] != rounded[creases.band]).any(axis=1)
        bends[creases.band[moved]] = 0  # A crease is made of planes, and is sure.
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
    errors = allowed_errors(closest.areas, closest.variances, bends, samples)
    return simplify_within(
        wanted,
        faces,
        errors * np.sqrt(spacings),
        strict=False,
        locked=locked,
        longest=np.inf if colors is None else _even_reach(colors, faces, spacings, sides),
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


def _bends(faces: np.ndarray, normals: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The variance of the normals within about a spacing of each vertex, which is so many cells."""
    # Smoothing spreads by the square root of its steps.
    steps = 2.7 * cells**2
    count = int(np.clip(np.median(steps[spread_rows(len(steps), 1000)]), 2, 16))
    means = relax(normals, faces, count, np.minimum(steps / count, 1))
    return np.maximum(1 - dots(means, means), 0)


def _even_reach(
    colors: np.ndarray, faces: np.ndarray, spacings: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """How far from each vertex the colour stays about the same.

    The colour's spread around the vertex is taken for its change over one spacing. Faces that are
    smaller than that show nothing more.
    """
    colors = relax(colors, faces, 2)  # the camera's noise is not worth any faces
    means = relax(np.column_stack([colors, dots(colors, colors)]), faces, 2)
    reach = even_reach(means[:, 3] - dots(means[:, :3], means[:, :3]))
    return np.maximum(spacings, sides) * np.maximum(reach, 1)


def _sags(field: Function, vertices: np.ndarray, faces: np.ndarray, free: np.ndarray) -> np.ndarray:
    """How far each `free` vertex must go inward for its faces to straddle the surface.

    Marching cubes puts corners near the surface, which leaves each face a chord on its inner side.
    """
    # The largest face of each vertex is enough to measure that by, and they are a third of all.
    largest, sizes = np.zeros(len(vertices), np.int32), np.zeros(len(vertices))
    _largest_faces(vertices, faces, largest, sizes)
    chosen = faces.compress(corners_of(largest[free], len(faces)), axis=0)

    def measure(start: int, stop: int) -> np.ndarray:
        a, b, c = (vertices.take(corner, axis=0) for corner in chosen[start:stop].T)
        return np.nan_to_num(field((a + b + c) / 3)).repeat(3)

    values = np.concatenate([np.empty(0), *map_blocks(measure, len(chosen), 8192)])
    corners = chosen.ravel().astype(np.intp)
    sums, counts = (np.bincount(corners, part, len(vertices)) for part in (values, None))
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
