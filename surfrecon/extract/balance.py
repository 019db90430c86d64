"""Take the chord error out of a marched mesh."""

import numpy as np

from surfrecon._support.compiled import jit
from surfrecon._support.parallel import map_blocks
from surfrecon.extract.marching import Field, Grid
from surfrecon.mesh.mesh import Mesh
from surfrecon.spatial.triples import dot, face_normal, row
from surfrecon.spatial.vectors import dots

_GAIN = 0.85  # neighbours share the move, so a whole step would overshoot
_FOLD = 0.5  # the cosine between a face and its corner's normal, on a crease of 120°


def balanced(field: Field, vertices: np.ndarray, faces: np.ndarray, grid: Grid) -> np.ndarray:
    """Vertices moved along their normals so that the faces straddle the surface.

    Marching cubes puts corners near the surface, which leaves each face a chord on its inner side.
    """

    def measure(start: int, stop: int) -> np.ndarray:
        a, b, c = (vertices.take(corner, axis=0) for corner in faces[start:stop].T)
        # The black cells of a chequerboard are enough: two of them meet at every vertex.
        cells = (((a + b + c) / 3 - grid.origin) / grid.voxel_size).astype(np.int32)
        rows = np.flatnonzero((cells[:, 0] + cells[:, 1] + cells[:, 2]) & 1)
        a, b, c = (corner.take(rows, axis=0) for corner in (a, b, c))
        sides, result = np.cross(b - a, c - a), np.zeros((2, stop - start))
        result[:, rows] = np.nan_to_num(field((a + b + c) / 3)), np.sqrt(dots(sides, sides))
        return result

    values, areas = np.concatenate(map_blocks(measure, len(faces), 16384), axis=1)
    rows = np.flatnonzero(areas)
    sums, weights = (
        np.bincount(faces[rows].ravel(), part[rows].repeat(3), len(vertices))
        for part in (values * areas, areas)
    )
    moves = np.clip(_GAIN * sums / (weights + 1e-300), -grid.voxel_size / 3, grid.voxel_size / 3)
    normals = Mesh(vertices, faces).normals
    _hold_folds(vertices, faces, normals, moves)
    return vertices - moves[:, None] * normals


@jit
def _hold_folds(
    vertices: np.ndarray, faces: np.ndarray, normals: np.ndarray, moves: np.ndarray
) -> None:
    """Keep the faces of a sharp fold where they are: a move could take one through another."""
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        side = face_normal(vertices, a, b, c)
        bound = _FOLD * np.sqrt(dot(side, side))
        for vertex in (a, b, c):
            if dot(side, row(normals, vertex)) < bound:
                moves[a] = moves[b] = moves[c] = 0.0
