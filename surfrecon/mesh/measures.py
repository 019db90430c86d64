"""A mesh's vertex normals and volume."""

import numpy as np

from surfrecon._support.compiled import jit
from surfrecon.spatial.triples import dot, face_normal, minus, row


def vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The unit mean, by area, of the faces around each vertex, or zero where that vanishes."""
    normals = np.zeros_like(vertices)
    fill_normals(vertices, faces, normals)
    return normals


@jit
def fill_normals(vertices: np.ndarray, faces: np.ndarray, normals: np.ndarray) -> None:
    """Turn zeroed `normals` into the unit mean, by area, of the faces around each vertex."""
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        x, y, z = face_normal(vertices, a, b, c)
        for vertex in (a, b, c):
            normals[vertex, 0] += x
            normals[vertex, 1] += y
            normals[vertex, 2] += z
    for vertex in range(len(normals)):
        normal = row(normals, vertex)
        length = np.sqrt(dot(normal, normal))
        if length > 0:
            for axis in range(3):
                normals[vertex, axis] /= length


@jit
def signed_volume(vertices: np.ndarray, faces: np.ndarray) -> float:
    """The volume inside a closed mesh, by the divergence theorem."""
    # Tetrahedra on a vertex of the mesh: on a distant origin their sum would cancel to noise.
    apex, total = row(vertices, faces[0, 0]), 0.0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        total += dot(minus(row(vertices, a), apex), face_normal(vertices, a, b, c))
    return total / 6


@jit
def face_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The area of each face."""
    areas = np.empty(len(faces))
    for face in range(len(faces)):
        normal = face_normal(vertices, faces[face, 0], faces[face, 1], faces[face, 2])
        areas[face] = np.sqrt(dot(normal, normal)) / 2
    return areas
